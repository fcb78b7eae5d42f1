#include "coordinators/groups/consumer/records.h"

#include "coordinators/versioned.h"
#include "protocol/consumer_group_records.h"

namespace millrace::coordinators {
namespace {

using EpochKey = protocol::ConsumerGroupMetadataKey;
using EpochValue = protocol::ConsumerGroupMetadataValue;
using ProfileKey = protocol::ConsumerGroupMemberMetadataKey;
using ProfileValue = protocol::ConsumerGroupMemberMetadataValue;
using AssignmentKey = protocol::ConsumerGroupTargetAssignmentMetadataKey;
using AssignmentValue = protocol::ConsumerGroupTargetAssignmentMetadataValue;
using TargetKey = protocol::ConsumerGroupTargetAssignmentMemberKey;
using TargetValue = protocol::ConsumerGroupTargetAssignmentMemberValue;
using ProgressKey = protocol::ConsumerGroupCurrentMemberAssignmentKey;
using ProgressValue = protocol::ConsumerGroupCurrentMemberAssignmentValue;

constexpr int16_t kValueVersion = 0;

// Kafka's numbers for a member's state.
constexpr int8_t kStable = 0;
constexpr int8_t kRevoking = 1;
constexpr int8_t kAwaiting = 2;

template <typename Key>
Record removal_of(const Key& key) {
  return {encode_versioned(key, Key::kMinVersion), std::nullopt};
}

template <typename Key, typename Value>
Record record_of(const Key& key, const Value& value) {
  return {encode_versioned(key, Key::kMinVersion), encode_versioned(value, kValueVersion)};
}

std::vector<ProgressValue::Topic> topics_of(const Holdings& holdings) {
  auto topics = by_topic<ProgressValue::Topic>(partitions_in(holdings));
  auto held = holdings.begin();
  for (ProgressValue::Topic& topic : topics) {
    for (size_t i = 0; i < topic.partitions.size(); ++i) topic.assignment_epochs->push_back((held++)->second);
  }
  return topics;
}

Holdings holdings_of(const std::vector<ProgressValue::Topic>& topics, int32_t member_epoch) {
  Holdings holdings;
  for (const auto& [id, indexes, epochs] : topics) {
    const bool has_epochs = epochs && epochs->size() == indexes.size();
    for (size_t i = 0; i < indexes.size(); ++i)
      holdings[{id, indexes[i]}] = has_epochs ? (*epochs)[i] : member_epoch;
  }
  return holdings;
}

void take(StoredConsumerGroup& group, const std::optional<EpochValue>& value) {
  group.epoch = value ? std::optional(value->epoch) : std::nullopt;
  group.topics_hash = value ? value->metadata_hash : 0;
}

void take(StoredConsumerGroup& group, const std::optional<AssignmentValue>& value) {
  group.assignment_epoch = value ? std::optional(value->assignment_epoch) : std::nullopt;
}

void take(StoredConsumer& member, const std::optional<ProfileValue>& value) {
  if (!value) return member.profile.reset();
  member.profile = {value->instance_id,          value->rack_id,        value->client_id, value->client_host,
                    value->rebalance_timeout_ms, value->server_assignor};
  member.subscription = {value->subscribed_topic_names, value->subscribed_topic_regex.value_or("")};
  make_set(member.subscription.names);
  const auto& classic = value->classic_member_metadata;
  if (!classic || classic->supported_protocols.empty()) return;
  member.profile->classic = ClassicTerms{classic->session_timeout_ms, {}};
  for (const auto& [name, metadata] : classic->supported_protocols)
    member.profile->classic->offers.push_back({name, metadata});
}

void take(StoredConsumer& member, const std::optional<TargetValue>& value) {
  member.target = value ? std::optional(partitions_in(value->topic_partitions)) : std::nullopt;
}

void take(StoredConsumer& member, const std::optional<ProgressValue>& value) {
  if (!value) return member.progress.reset();
  member.progress = {value->member_epoch, value->previous_member_epoch,
                     holdings_of(value->assigned_partitions, value->member_epoch),
                     holdings_of(value->partitions_pending_revocation, value->member_epoch),
                     value->state == kAwaiting};
}

template <typename Key, typename Value>
Result<> replay(StoredConsumerGroups& groups, ByteView key_bytes, std::optional<ByteView> value_bytes) {
  MILLRACE_TRY_VALUE(key, decode_versioned<Key>(key_bytes));
  std::optional<Value> value;
  if (value_bytes) {
    MILLRACE_TRY_VALUE(decoded, decode_versioned<Value>(*value_bytes));
    value = std::move(decoded);
  }
  StoredConsumerGroup& group = groups[key.group_id];
  if constexpr (requires(Key named) { named.member_id; }) {
    StoredConsumer& member = group.members[key.member_id];
    take(member, value);
    if (!member.profile && !member.target && !member.progress) group.members.erase(key.member_id);
  } else {
    take(group, value);
  }
  if (!group.epoch && !group.assignment_epoch && group.members.empty()) groups.erase(key.group_id);
  return {};
}

using Replayer = Result<> (*)(StoredConsumerGroups&, ByteView, std::optional<ByteView>);

Replayer replayer_of(ByteView key) {
  switch (version_of(key).value_or(-1)) {
    case EpochKey::kMinVersion:
      return replay<EpochKey, EpochValue>;
    case ProfileKey::kMinVersion:
      return replay<ProfileKey, ProfileValue>;
    case AssignmentKey::kMinVersion:
      return replay<AssignmentKey, AssignmentValue>;
    case TargetKey::kMinVersion:
      return replay<TargetKey, TargetValue>;
    case ProgressKey::kMinVersion:
      return replay<ProgressKey, ProgressValue>;
    default:
      return nullptr;
  }
}

}  // namespace

bool is_consumer_record(ByteView key) { return replayer_of(key) != nullptr; }

Result<> replay_consumer_record(StoredConsumerGroups& groups, ByteView key, std::optional<ByteView> value) {
  return replayer_of(key)(groups, key, value);
}

Record ConsumerRecords::epoch(int32_t epoch, int64_t topics_hash) const {
  return record_of(EpochKey{group}, EpochValue{epoch, topics_hash});
}

Record ConsumerRecords::assignment_epoch(int32_t epoch, int64_t wall_ms) const {
  return record_of(AssignmentKey{group}, AssignmentValue{epoch, wall_ms});
}

Record ConsumerRecords::profile(const std::string& member, const Profile& profile,
                                const Subscription& subscription) const {
  ProfileValue value{profile.instance_id,          profile.rack_id,    profile.client_id,
                     profile.client_host,          subscription.names, subscription.pattern,
                     profile.rebalance_timeout_ms, profile.assignor,   std::nullopt};
  if (profile.classic) {
    ProfileValue::Classic classic{profile.classic->session_timeout_ms, {}};
    for (const Offer& offer : profile.classic->offers)
      classic.supported_protocols.push_back({offer.name, offer.metadata});
    value.classic_member_metadata = std::move(classic);
  }
  return record_of(ProfileKey{group, member}, value);
}

Record ConsumerRecords::target(const std::string& member, const Partitions& target) const {
  return record_of(TargetKey{group, member}, TargetValue{by_topic<TargetValue::Topic>(target)});
}

Record ConsumerRecords::progress(const std::string& member, const Progress& progress) const {
  int8_t state = progress.awaits ? kAwaiting : kStable;
  if (!progress.revoking.empty()) state = kRevoking;
  return record_of(ProgressKey{group, member},
                   ProgressValue{progress.epoch, progress.previous_epoch, state, topics_of(progress.assigned),
                                 topics_of(progress.revoking)});
}

Write ConsumerRecords::member_removal(const std::string& member) const {
  return {removal_of(ProfileKey{group, member}), removal_of(TargetKey{group, member}),
          removal_of(ProgressKey{group, member})};
}

Write ConsumerRecords::group_removal() const {
  return {removal_of(EpochKey{group}), removal_of(AssignmentKey{group})};
}

// The largest record is the progress, which lists each topic twice during a revocation.
bool ConsumerRecords::fit(const std::string& member, Partitions& target, size_t max_bytes) const {
  constexpr size_t kFixedBytes = 32;
  constexpr size_t kTopicBytes = 64;
  constexpr size_t kPartitionBytes = 8;
  size_t bytes = Record::kFramingBytes + kFixedBytes + group.size() + member.size();
  for (size_t i = 0; i < target.size(); ++i) {
    bytes += kPartitionBytes + (i == 0 || target[i - 1].topic != target[i].topic ? kTopicBytes : 0);
    if (bytes <= max_bytes) continue;
    target.resize(i);
    return false;
  }
  return true;
}

void write_together(Step& step, Write records) {
  size_t size = 0;
  for (const Record& record : records) size += record.size();
  if (size <= step.max_write_bytes) return step.writes.push_back(std::move(records));
  for (Record& record : records) step.writes.emplace_back().push_back(std::move(record));
}

}  // namespace millrace::coordinators
