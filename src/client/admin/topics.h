#pragma once

#include <millrace/admin.h>

#include "client/cluster.h"

// The admin client's calls about the cluster, topics and records. <millrace/admin.h> says what they do.
namespace millrace::client::admin {

io::Task<Outcome<ClusterInfo>> describe_cluster(Cluster& cluster, Attempts& attempts);

io::Task<Outcome<>> create_topic(Cluster& cluster, NewTopic topic, Attempts& attempts);
io::Task<Outcome<>> grow_topic(Cluster& cluster, std::string name, int32_t partitions, Attempts& attempts);
io::Task<Outcome<std::vector<TopicInfo>>> list_topics(Cluster& cluster, Attempts& attempts);
io::Task<Outcome<TopicInfo>> describe_topic(Cluster& cluster, std::string name, Attempts& attempts);
io::Task<Outcome<>> delete_topic(Cluster& cluster, std::string name, Attempts& attempts);

io::Task<Outcome<Offsets>> list_offsets(Cluster& cluster, std::vector<TopicPartition> partitions,
                                        int64_t time, Attempts& attempts);
io::Task<Outcome<Offsets>> delete_records(Cluster& cluster, Offsets before, Attempts& attempts);

}  // namespace millrace::client::admin
