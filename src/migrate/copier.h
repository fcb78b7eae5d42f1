#pragma once

#include "migrate/imports.h"
#include "migrate/track.h"
#include "protocol/fetch.h"
#include "protocol/import_batches.h"

namespace millrace::migrate {

// Moves batches from the source's leaders to the target's, in the background. Each broker has one request at
// a time, for all of its partitions, and the source is read ahead while the target stores.
class Copier {
 public:
  explicit Copier(Session& session);

  // From now on it copies those of `pairs` that are to be copied, and no others.
  void follow(const Pairs& pairs);
  // Nothing until the target has said.
  std::optional<Span> copied(const TopicPartition& partition) const;
  // Whether the copy holds `span`, and is known to be a copy of the source as it is now.
  bool has_reached(const TopicPartition& partition, Span span) const;
  bool has_stopped(const std::string& topic) const;
  int64_t stopped_topics() const;
  std::optional<int64_t> behind() const;

 private:
  struct Partition {
    std::shared_ptr<const Pair> pair;
    int32_t index = 0;
    Track track;
    std::weak_ptr<client::Channel> read_from;
    bool is_dropped = false;
    bool at_source = false;  // These two: a request about it is under way.
    bool at_target = false;
    uint64_t fetched_turn = 0;
    uint64_t stored_turn = 0;
    int failures = 0;
    io::Instant rests_until;

    TopicPartition name() const { return {pair->name, index}; }
  };

  struct Topic {
    std::shared_ptr<Pair> pair;
    std::vector<std::shared_ptr<Partition>> partitions;
    bool has_stopped = false;
  };

  // A partition, as it was when a request about it was made.
  struct Ticket {
    std::shared_ptr<Partition> partition;
    uint64_t version = 0;
    LeaderEpoch leader_epoch;

    bool is_valid() const { return !partition->is_dropped && partition->track.version() == version; }
  };

  using Tickets = std::vector<Ticket>;
  using Fetched = protocol::FetchResponse::Partition;

  struct Broker {
    bool is_busy = false;
    int frames = 0;  // Of a source: its answers that are not stored yet.
  };

  struct Plan {
    std::map<BrokerId, Tickets> reads;
    std::map<BrokerId, Tickets> writes;
    bool misses_leader = false;
    std::string leaderless;  // Names a partition that is known to have none.
  };

  struct Claim;

  const Track* find(const TopicPartition& partition) const;
  io::Task<> run();
  void plan(const Topic& topic, Plan& plan);

  io::Task<> visit_source(BrokerId broker, Tickets tickets);
  io::Task<Outcome<>> read(BrokerId broker, const Tickets& tickets);
  void take(Partition& partition, const Fetched& answer, const SharedBytes& frame,
            const std::shared_ptr<Claim>& claim);
  io::Task<Outcome<>> find_starts(client::Channel& leader, const Tickets& tickets);

  io::Task<> visit_target(BrokerId broker, Tickets tickets);
  io::Task<Outcome<>> store(client::Channel& leader, const Tickets& tickets);
  void settle(Partition& partition, const protocol::ImportBatchesResponse::Partition& answer,
              std::map<std::string, Order>& raises);
  io::Task<Outcome<>> read_anchors(client::Channel& leader, const Tickets& tickets);

  void rest(Partition& partition);
  void stumble(Partition& partition, const Site& site, ErrorCode code,
               const std::optional<std::string>& message = {});
  void stop(Partition& partition, std::string_view why);
  static void drop(Topic& topic);

  Session& session_;
  // Chunks give their memory back to these two, which must therefore outlive the topics.
  size_t held_bytes_ = 0;
  std::map<BrokerId, Broker> sources_;
  std::map<BrokerId, Broker> targets_;
  std::map<std::string, Topic> topics_;
  uint64_t turn_ = 0;
  io::Signal changed_;
  io::Scope tasks_;
};

}  // namespace millrace::migrate
