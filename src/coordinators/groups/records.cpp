#include "coordinators/groups/records.h"

#include <algorithm>

#include "coordinators/versioned.h"
#include "protocol/consumer_offsets.h"

namespace millrace::coordinators {
namespace {

// The versions that Kafka 4 writes. That of a key also says which kind of record it is.
constexpr int16_t kOldCommitKey = 0;
constexpr int16_t kCommitKey = 1;
constexpr int16_t kGenerationKey = 2;
constexpr int16_t kCommitValue = 4;
constexpr int16_t kGenerationValue = 3;

Result<Change> decode_commit(ByteView key_bytes, std::optional<ByteView> value_bytes) {
  MILLRACE_TRY_VALUE(key, decode_versioned<protocol::OffsetCommitKey>(key_bytes));
  CommitChange change{{std::move(key.group), std::move(key.topic), key.partition}, std::nullopt};
  if (!value_bytes) return change;
  MILLRACE_TRY_VALUE(value, decode_versioned<protocol::OffsetCommitValue>(*value_bytes));
  change.commit = {value.offset,
                   value.leader_epoch,
                   std::move(value.metadata),
                   value.commit_timestamp,
                   value.topic_id,
                   std::max(value.expire_timestamp, value.own_expire_timestamp)};
  return change;
}

Result<Change> decode_generation(ByteView key_bytes, std::optional<ByteView> value_bytes) {
  MILLRACE_TRY_VALUE(key, decode_versioned<protocol::GroupMetadataKey>(key_bytes));
  GenerationChange change{std::move(key.group), std::nullopt};
  if (!value_bytes) return change;
  MILLRACE_TRY_VALUE(value, decode_versioned<protocol::GroupMetadataValue>(*value_bytes));
  change.generation = {value.generation,        std::move(value.protocol_type), std::move(value.protocol),
                       std::move(value.leader), value.current_state_timestamp,  {}};
  for (auto& member : value.members) {
    change.generation->members.push_back(
        {std::move(member.member_id), std::move(member.group_instance_id), std::move(member.client_id),
         std::move(member.client_host),
         member.rebalance_timeout < 0 ? member.session_timeout : member.rebalance_timeout,
         member.session_timeout, std::move(member.subscription), std::move(member.assignment)});
  }
  return change;
}

}  // namespace

Record encode_change(const CommitChange& change) {
  const protocol::OffsetCommitKey key{
      .group = change.key.group, .topic = change.key.topic, .partition = change.key.partition};
  Record record{encode_versioned(key, kCommitKey), std::nullopt};
  if (!change.commit) return record;

  protocol::OffsetCommitValue value;
  value.offset = change.commit->offset;
  value.leader_epoch = change.commit->leader_epoch;
  value.metadata = change.commit->metadata;
  value.commit_timestamp = change.commit->timestamp;
  value.topic_id = change.commit->topic_id;
  value.own_expire_timestamp = change.commit->expires_at;
  record.value = encode_versioned(value, kCommitValue);
  return record;
}

Record encode_change(const GenerationChange& change) {
  Record record{encode_versioned(protocol::GroupMetadataKey{.group = change.group}, kGenerationKey),
                std::nullopt};
  if (!change.generation) return record;

  const Generation& generation = *change.generation;
  protocol::GroupMetadataValue value;
  value.protocol_type = generation.protocol_type;
  value.generation = generation.number;
  value.protocol = generation.protocol;
  value.leader = generation.leader;
  value.current_state_timestamp = generation.timestamp;
  for (const StoredMember& member : generation.members) {
    value.members.push_back({.member_id = member.id,
                             .group_instance_id = member.instance_id,
                             .client_id = member.client_id,
                             .client_host = member.client_host,
                             .rebalance_timeout = member.rebalance_timeout_ms,
                             .session_timeout = member.session_timeout_ms,
                             .subscription = member.subscription,
                             .assignment = member.assignment});
  }
  record.value = encode_versioned(value, kGenerationValue);
  return record;
}

Result<Change> decode_change(ByteView key, std::optional<ByteView> value) {
  MILLRACE_TRY_VALUE(type, version_of(key));
  if (type == kCommitKey || type == kOldCommitKey) return decode_commit(key, value);
  if (type == kGenerationKey) return decode_generation(key, value);
  return fail(Errc::unsupported, "a record has type {}, which this version of Millrace does not know", type);
}

}  // namespace millrace::coordinators
