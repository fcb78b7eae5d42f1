#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinators/groups/consumer/subscriptions.h"
#include "coordinators/groups/member.h"
#include "coordinators/state_machine.h"

// What the offsets topic holds of groups that use the consumer protocol, in Kafka's records.
namespace millrace::coordinators {

// Of a member that still uses JoinGroup and SyncGroup.
struct ClassicTerms {
  int32_t session_timeout_ms = 0;
  std::vector<Offer> offers;  // Never empty.

  bool operator==(const ClassicTerms&) const = default;
};

// What a member says of itself, but for its subscription.
struct Profile {
  std::optional<std::string> instance_id{};
  std::optional<std::string> rack_id{};
  std::string client_id{};
  std::string client_host{};
  int32_t rebalance_timeout_ms = -1;
  std::optional<std::string> assignor{};
  std::optional<ClassicTerms> classic{};

  bool operator==(const Profile&) const = default;
};

// How far a member has come towards its target.
struct Progress {
  int32_t epoch = 0;
  int32_t previous_epoch = 0;
  Holdings assigned{};
  Holdings revoking{};  // It has been told to give these up, and has not yet said that it has.
  bool awaits = false;  // Some of its target is still another's.

  bool operator==(const Progress&) const = default;
};

// Each part is a record.
struct StoredConsumer {
  std::optional<Profile> profile;
  Subscription subscription;  // With the profile.
  std::optional<Partitions> target;
  std::optional<Progress> progress;
};

// The group exists only if it has an epoch. Without one, the rest is what a crash left of a change of
// protocol.
struct StoredConsumerGroup {
  std::optional<int32_t> epoch;
  int64_t topics_hash = 0;
  std::optional<int32_t> assignment_epoch;
  std::map<std::string, StoredConsumer> members;
};

using StoredConsumerGroups = std::map<std::string, StoredConsumerGroup>;

bool is_consumer_record(ByteView key);
Result<> replay_consumer_record(StoredConsumerGroups& groups, ByteView key, std::optional<ByteView> value);

// Makes the records of one group.
struct ConsumerRecords {
  Record epoch(int32_t epoch, int64_t topics_hash) const;
  Record assignment_epoch(int32_t epoch, int64_t wall_ms) const;
  Record profile(const std::string& member, const Profile& profile, const Subscription& subscription) const;
  Record target(const std::string& member, const Partitions& target) const;
  Record progress(const std::string& member, const Progress& progress) const;
  Write member_removal(const std::string& member) const;
  Write group_removal() const;

  // Shortens `target` to what the member's records can hold. False if it had to.
  bool fit(const std::string& member, Partitions& target, size_t max_bytes) const;

  const std::string& group;
};

// As one write if they fit in a batch, or else one by one in their order.
void write_together(Step& step, Write records);

}  // namespace millrace::coordinators
