#pragma once

#include "client/cluster.h"
#include "explain/facts.h"

// Asks brokers for facts, on the cluster's loop, and changes nothing. A broker that does not answer costs one
// default.api.timeout.ms and an entry in `unseen`. A call fails only if its subject cannot be found at all.
namespace millrace::explain {

// A group that lags is watched for up to `watch`, to see whether it moves.
io::Task<client::Outcome<GroupFacts>> gather_group(client::Cluster& cluster, std::string name,
                                                   io::Millis watch);
io::Task<client::Outcome<TopicFacts>> gather_topic(client::Cluster& cluster, TopicQuestion question);
// Tries the context's bootstrap addresses, and those that they lead to.
io::Task<ConnectionFacts> gather_connection(const client::Context& context);

}  // namespace millrace::explain
