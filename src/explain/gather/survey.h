#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cluster.h"
#include "explain/facts.h"

namespace millrace::explain {

using client::ErrorCode;
using client::Outcome;

// One look at a cluster that may be in trouble. Nothing is tried twice, since a failure is itself a fact.
class Survey {
 public:
  explicit Survey(client::Cluster& cluster) : cluster_(cluster) {}

  // A broker that was silent once is not waited for again.
  template <typename Request>
  io::Task<Outcome<client::Reply<typename Request::Response>>> ask(BrokerId broker, Request request,
                                                                   client::Versions versions = {}) {
    if (const auto known = silent_.find(broker); known != silent_.end())
      co_return client::failure(known->second);
    client::Attempts attempts(cluster_.context());
    auto reply = co_await attempts.bound(call(broker, std::move(request), versions), client::subject(broker));
    if (!reply && reply.error().broker_code() == 0) silent_.emplace(broker, reply.error());
    co_return reply;
  }

  // `what` could not be seen. Only its first cause is kept.
  void miss(std::string what, const ClientError& why) { missed_.emplace(std::move(what), why.what()); }
  std::vector<std::string> unseen() const;

  client::Cluster& cluster() { return cluster_; }
  int64_t now_ms() const { return cluster_.context().clock.wall_ms(); }

 private:
  template <typename Request>
  io::Task<Outcome<client::Reply<typename Request::Response>>> call(BrokerId broker, Request request,
                                                                    client::Versions versions) {
    const auto channel = co_await cluster_.channel(broker);
    if (!channel) co_return client::failure(channel.error());
    co_return co_await (*channel)->call(request, versions);
  }

  client::Cluster& cluster_;
  std::map<BrokerId, ClientError> silent_;
  std::map<std::string, std::string> missed_;
};

// Runs them side by side.
io::Task<> all_of(std::vector<io::Task<>> tasks);

// Partitions in order, by their leader.
using Leaders = std::map<BrokerId, std::vector<TopicPartition>>;

// logs.cpp. Each leaves out the partitions that it could not learn about.
inline constexpr int64_t kHighestTimestamp = -3;
// The first record at or after `time`, which may also be kHighestTimestamp. Its offset is -1 if there is
// none.
io::Task<std::map<TopicPartition, TimedOffset>> records_at(Survey& survey, const Leaders& leaders,
                                                           int64_t time);
io::Task<std::map<TopicPartition, Extent>> extents_of(Survey& survey, const Leaders& leaders);
// One fetch from each leader, of about `bytes` for each of `sightings`, from its `read_to`. Without
// `committed_only` it goes past open transactions, and cannot tell which records were aborted.
io::Task<> read_on(Survey& survey, const Leaders& leaders, std::map<TopicPartition, Sighting>& sightings,
                   int32_t bytes, bool committed_only);

// open_transactions.cpp
io::Task<std::vector<OpenTransaction>> open_transactions(Survey& survey, Leaders leaders);

}  // namespace millrace::explain
