#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "coordinators/groups/coordinator.h"
#include "metadata/records.h"
#include "sim/world.h"

namespace millrace::coordinators {

using namespace std::chrono_literals;
using protocol::ErrorCode;

inline Bytes bytes_of(std::string_view text) { return to_bytes(as_bytes(text)); }

// The place where an answer arrives, sooner or later.
template <typename T>
class Inbox {
 public:
  Reply<T> reply() {
    return Reply<T>([slot = slot_](Outcome<T> outcome) { *slot = std::move(outcome); });
  }

  bool arrived() const { return slot_->has_value(); }
  std::optional<Refusal> refusal() const {
    return arrived() && !**slot_ ? std::optional((*slot_)->error()) : std::nullopt;
  }
  const T& operator*() const { return slot_->value().value(); }
  const T* operator->() const { return &**this; }

 private:
  std::shared_ptr<std::optional<Outcome<T>>> slot_ = std::make_shared<std::optional<Outcome<T>>>();
};

// A group member as its own process sees it. It learns its id and generation from the answers.
struct Client {
  std::string name;
  std::optional<std::string> instance_id;
  std::string group = "g";
  int16_t version = 9;
  std::string protocol_type = "consumer";
  std::vector<std::string> protocols{"range"};
  std::string subscription = "topics";
  io::Millis session_timeout = 10s;
  io::Millis rebalance_timeout = 60s;

  std::string id;
  int32_t generation = -1;
  Inbox<protocol::JoinGroupResponse> joined;
  Inbox<protocol::SyncGroupResponse> synced;
};

// A coordinator whose log is a vector and whose every write is durable at once.
class GroupRig {
 public:
  explicit GroupRig(uint64_t seed = 1);

  // Replaces the coordinator with one that is loaded from `log`, and that has the current `settings`.
  void restart();
  void pass(io::Duration duration);

  TopicId create_topic(const std::string& name, int32_t partitions);
  void grow_topic(const std::string& name, int32_t partitions);
  void configure_group(const std::string& name, const std::string& value);
  void delete_topic(const std::string& name);

  void send_join(Client& client);
  // Joins, and joins again if told to come back with an id.
  void join(Client& client);
  // A leader assigns each member of its list that member's own id.
  void sync(Client& client);
  // Takes the clients, the leader first, through a whole rebalance.
  void stabilise(const std::vector<Client*>& clients);
  ErrorCode heartbeat(const Client& client);
  ErrorCode leave(const Client& client);
  ErrorCode commit(const Client& client, const std::string& topic, int32_t partition, int64_t offset,
                   int16_t version = 9);
  int64_t committed(const std::string& topic, int32_t partition, const std::string& group = "g");
  std::string state(const std::string& group = "g") { return groups->describe(5, group).group_state; }

  // Whether nothing is due but the shard's next look for expired offsets.
  bool is_idle() const {
    return groups->next_deadline().value_or(io::Instant::max()) >= io::Instant() + 10min;
  }

  // Gives `work` a step, and then carries out the step's effects.
  template <typename Work>
  auto run(Work work) {
    struct Finisher {
      GroupRig& rig;
      Step step;
      ~Finisher() { rig.finish(step); }
    } finisher{*this, {now_, wall_ms(), max_write_bytes}};
    return work(finisher.step);
  }

  config::BrokerConfig broker_config;
  GroupSettings settings{.min_session_timeout = 6s,
                         .max_session_timeout = 30min,
                         .initial_rebalance_delay = 0s,
                         .max_size = 100,
                         .max_offset_metadata_bytes = 16,
                         .broker = &broker_config};
  size_t max_write_bytes = 1'000'000;
  sim::SimWorld world;
  metadata::ImagePtr image = std::make_shared<const metadata::Image>();
  std::vector<Record> log;
  std::vector<size_t> write_ends;  // Where a crash may cut `log`.
  std::vector<std::string> notes;
  std::unique_ptr<GroupCoordinator> groups;  // Null while "the broker is down".

 private:
  int64_t wall_ms() const {
    return 1'000 + std::chrono::duration_cast<io::Millis>(now_.time_since_epoch()).count();
  }
  void finish(Step& step);
  void publish(const std::vector<metadata::Record>& changes);

  io::Instant now_;
};

struct GroupTest : testing::Test, GroupRig {
  Client ann{"ann"};
  Client bob{"bob"};
  Client cy{"cy"};
};

}  // namespace millrace::coordinators
