#pragma once

#include "coordinators/groups/consumer/group.h"
#include "coordinators/groups/payloads.h"
#include "group_rig.h"

namespace millrace::coordinators {

// A member of the consumer protocol as its own process sees it.
struct Beater {
  std::string id;
  std::vector<std::string> topics{"orders"};
  std::optional<std::string> pattern;
  std::optional<std::string> instance_id;
  std::optional<std::string> assignor;
  std::string group = "g";

  int32_t epoch = 0;
  Partitions held;

  // One that says everything.
  Beat request() const {
    return {group,  id,     epoch,   instance_id, std::nullopt,
            60'000, topics, pattern, assignor,    by_topic<Beat::Topic>(held)};
  }
};

struct ConsumerRig : GroupRig {
  explicit ConsumerRig(uint64_t seed = 1) : GroupRig(seed) {
    broker_config.group_consumer_assignment_interval_ms = 0;
  }

  BeatResponse send(const Beat& request) {
    return run([&](Step& step) { return groups->beat(step, {1, "client", "/10.0.0.1"}, request); });
  }

  // The member acts on the answer at once.
  ErrorCode beat(Beater& member) {
    const BeatResponse response = send(member.request());
    if (response.error_code != ErrorCode::none) return response.error_code;
    member.epoch = response.member_epoch;
    member.held = partitions_in(response.assignment.value().topic_partitions);
    return ErrorCode::none;
  }

  ErrorCode quit(const Beater& member, int32_t epoch = -1) {
    return send({member.group, member.id, epoch, member.instance_id}).error_code;
  }

  // To join, to be told, to report, and to take what has come free.
  void settle(const std::vector<Beater*>& members) {
    for (int round = 0; round < 4; ++round) {
      for (Beater* member : members) ASSERT_EQ(beat(*member), ErrorCode::none) << member->id;
    }
    ASSERT_EQ(described().group_state, "Stable");
  }

  protocol::ConsumerGroupDescribeResponse::Group described() const { return groups->describe_consumers("g"); }

  std::string type() const {
    const auto listed = groups->list(GroupFilter({}));
    return listed.empty() ? "none" : listed.front().group_type;
  }

  // Keeps the newest record of each key, unless that is a deletion.
  void compact() {
    std::set<Bytes> seen;
    std::vector<Record> kept;
    for (size_t i = log.size(); i-- > 0;) {
      if (seen.insert(log[i].key).second && log[i].value) kept.push_back(log[i]);
    }
    log.assign(kept.rbegin(), kept.rend());
    write_ends = {log.size()};
  }
};

inline std::string subscription_to(const std::string& topic, std::vector<int32_t> owned = {}) {
  const Bytes bytes = encode_versioned(
      protocol::ConsumerProtocolSubscription{.topics = {topic},
                                             .owned_partitions = {{topic, std::move(owned)}}},
      3);
  return {bytes.begin(), bytes.end()};
}

inline Bytes assignment_of(std::vector<int32_t> partitions, std::optional<Bytes> user_data = std::nullopt) {
  return encode_versioned(
      protocol::ConsumerProtocolAssignment{{{"orders", std::move(partitions)}}, std::move(user_data)}, 3);
}

}  // namespace millrace::coordinators
