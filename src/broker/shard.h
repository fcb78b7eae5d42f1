#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>
#include <vector>

#include "config/broker_config.h"
#include "io/log_limiter.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "records/validation.h"
#include "replication/scatter.h"

namespace millrace::controller {
class Controller;
}

namespace millrace::coordinators {
class Capacity;
class GroupService;
class Shard;
}  // namespace millrace::coordinators

namespace millrace::security {
class Meters;
}

namespace millrace::broker {

class BatchChecker;
struct Counters;
class RequestMemory;
class Shard;
struct Transactions;

// What all loops of a broker share. Fixed before the first connection is accepted.
struct Node {
  io::Runtime& runtime;
  const config::BrokerConfig config;
  controller::Controller* controller = nullptr;
  std::vector<Shard*> shards;  // By loop index.
  std::vector<replication::Replicas*> replicas;
  std::atomic<int32_t> fetch_sessions = 0;
  std::shared_ptr<security::Meters> meters;
  std::shared_ptr<RequestMemory> memory;
  std::shared_ptr<coordinators::Capacity> capacity;

  const io::Instant started = runtime.clock.now();
  const int64_t started_ms = runtime.clock.wall_ms();

  io::LogLimiter closed_connections{runtime.clock};
  io::LogLimiter refused_logins{runtime.clock};
  io::LogLimiter denials{runtime.clock};

  Shard& owner_of(const PartitionId& id) const {
    return *shards[replication::loop_index_of(id, shards.size())];
  }
};

// What one loop holds of a broker. Other loops may use only loop() and index(), and post the rest there;
// every shard outlives all requests.
class Shard {
 public:
  // Made and destroyed on its loop.
  Shard(Node& node, size_t index, size_t max_open_files);
  ~Shard();

  io::Loop& loop() const { return replicas_.loop(); }
  size_t index() const { return index_; }
  Node& node() const { return node_; }
  replication::Replicas& replicas() { return replicas_; }
  coordinators::GroupService& groups() { return *groups_; }
  Transactions& transactions() { return *transactions_; }
  BatchChecker& batch_checker() { return *batch_checker_; }
  Counters& counters() { return *counters_; }
  // The state that is kept in a partition that this loop leads. Null for any other, and after close().
  coordinators::Shard* coordinator_of(const PartitionId& id);

  // The newest image whose partitions are all open. Copy the pointer to use it across a co_await.
  const metadata::ImagePtr& image() const { return image_; }
  void publish(metadata::ImagePtr image);

  // `topic` is of image().
  const records::ValidationRules& rules_of(const metadata::Topic& topic);

  // Once no request is left on any loop. False if a log could not be closed cleanly.
  io::Task<bool> close();

 private:
  LeaderEpoch led_in(const metadata::TopicPtr& topic, int32_t index) const;
  void start_late_coordinator(const PartitionId& id);
  template <typename Service>
  void update_coordinators(Service& service, const metadata::TopicChange& change);

  Node& node_;
  const size_t index_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::unordered_map<TopicId, records::ValidationRules> rules_;
  replication::Replicas replicas_;
  std::unique_ptr<coordinators::GroupService> groups_;
  std::unique_ptr<Transactions> transactions_;
  std::unique_ptr<BatchChecker> batch_checker_;
  std::unique_ptr<Counters> counters_;
};

}  // namespace millrace::broker
