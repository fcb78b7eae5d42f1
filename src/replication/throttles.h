#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "config/broker_config.h"
#include "io/clock.h"
#include "metadata/image.h"

namespace millrace::replication {

class Partition;

// Holds a flow of bytes to a rate: each transfer is paid for by a wait before the next. Any thread.
class ByteMeter {
 public:
  static constexpr int64_t kNoLimit = INT64_MAX;

  // In bytes a second. What was owed at another rate is forgiven.
  void set_rate(int64_t rate);
  int64_t rate() const { return rate_; }
  bool limits() const { return rate_ != kNoLimit; }

  // Zero if a transfer may start. It is at most half a second, so that a new rate is soon obeyed: ask again.
  io::Duration wait(io::Instant now) const;
  void charge(io::Instant now, uint64_t bytes) { add(now, bytes, io::Instant::max()); }
  // For traffic that never waits. It holds up the rest, but not for long after it has ended.
  void charge_exempt(io::Instant now, uint64_t bytes);
  uint64_t total_bytes() const { return total_bytes_; }

 private:
  void add(io::Instant now, uint64_t bytes, io::Instant latest);

  std::atomic<int64_t> rate_ = kNoLimit;
  std::atomic<io::Instant> paid_at_ = io::Instant::min();
  std::atomic<uint64_t> total_bytes_ = 0;
};

// What all loops of a broker share.
struct CopyMeters {
  ByteMeter leader, follower;         // Kafka's throttles, for the replicas that topics list.
  ByteMeter move_sent, move_fetched;  // replica.move.max.bytes.per.second
  ByteMeter between_disks;
};

// Which of one loop's replicas are throttled, and by which meter. A replica in sync never waits.
class Throttles {
 public:
  // Batches that went from a leader to a follower.
  struct Transfer {
    uint64_t bytes = 0;
    Offset from, to;
    Offset goal;  // Where the follower would have caught up.
  };

  Throttles(const io::Clock& clock, const config::BrokerConfig& config) : clock_(clock), config_(config) {}

  void use_meters(std::shared_ptr<CopyMeters> meters) { meters_ = std::move(meters); }
  CopyMeters& meters() const { return *meters_; }
  void on_image(const metadata::Image& before, const metadata::Image& after,
                const std::function<bool(const metadata::Topic&, int32_t)>& holds);
  // Otherwise none of the following does anything.
  bool any() const { return !rules_.empty(); }

  // As leader.
  io::Duration wait_to_send(const Partition& partition, BrokerId follower) const;
  void note_sent(const Partition& partition, BrokerId follower, const Transfer& transfer);

  // As follower. `is_level` if its last fetch reached the leader's high watermark.
  io::Duration wait_to_fetch(const PartitionId& id, bool is_level) const;
  void note_fetched(const PartitionId& id, const Transfer& transfer);

 private:
  struct Rule {
    bool listed_as_leader = false, listed_as_follower = false;
    bool in_isr = false;
    // For each replica that is being added: the fewest offsets that it has been behind by.
    std::map<BrokerId, int64_t> least_lag;
  };

  void set_rates(const metadata::Image& image);
  void set_rules(const metadata::Topic& topic,
                 const std::function<bool(const metadata::Topic&, int32_t)>& holds);
  // Null if nothing limits them.
  ByteMeter* meter_for_sending(const Rule& rule, BrokerId follower) const;
  ByteMeter* meter_for_fetching(const Rule& rule) const;

  const io::Clock& clock_;
  const config::BrokerConfig& config_;
  std::shared_ptr<CopyMeters> meters_ = std::make_shared<CopyMeters>();
  std::map<PartitionId, Rule> rules_;
  bool has_rates_ = false;
};

}  // namespace millrace::replication
