#pragma once

#include <millrace/admin.h>

#include "client/cluster.h"

// The admin client's calls about groups. <millrace/admin.h> says what they do.
namespace millrace::client::admin {

io::Task<Outcome<std::vector<GroupInfo>>> list_groups(Cluster& cluster, Attempts& attempts);
io::Task<Outcome<GroupInfo>> describe_group(Cluster& cluster, std::string name, Attempts& attempts);
io::Task<Outcome<>> delete_group(Cluster& cluster, std::string name, Attempts& attempts);

io::Task<Outcome<Offsets>> group_offsets(Cluster& cluster, std::string name, Attempts& attempts);
io::Task<Outcome<>> set_group_offsets(Cluster& cluster, std::string name, Offsets offsets,
                                      Attempts& attempts);
io::Task<Outcome<>> delete_group_offsets(Cluster& cluster, std::string name,
                                         std::vector<TopicPartition> partitions, Attempts& attempts);

}  // namespace millrace::client::admin
