#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "coordinators/state_machine.h"

// The records of the offsets topic. Their bytes are Kafka's, which lag monitors read.
namespace millrace::coordinators {

struct CommitKey {
  std::string group;
  std::string topic;
  int32_t partition = -1;

  auto operator<=>(const CommitKey&) const = default;
};

struct Commit {
  int64_t offset = -1;
  int32_t leader_epoch = -1;
  std::string metadata;
  int64_t timestamp = -1;
  TopicId topic_id;         // Tells a topic from an earlier one of its name. Old formats have none.
  int64_t expires_at = -1;  // Only if the commit asked for a retention of its own.

  bool operator==(const Commit&) const = default;
};

struct StoredMember {
  std::string id;
  std::optional<std::string> instance_id;
  std::string client_id;
  std::string client_host;
  int32_t rebalance_timeout_ms = 0;
  int32_t session_timeout_ms = 0;
  Bytes subscription;
  Bytes assignment;

  bool operator==(const StoredMember&) const = default;
};

// A classic group as of a finished rebalance.
struct Generation {
  int32_t number = 0;
  std::string protocol_type;
  std::optional<std::string> protocol;
  std::optional<std::string> leader;
  int64_t timestamp = -1;
  std::vector<StoredMember> members;

  bool operator==(const Generation&) const = default;
};

// In both kinds of change, no value means deletion.
struct CommitChange {
  CommitKey key;
  std::optional<Commit> commit;
};

struct GenerationChange {
  std::string group;
  std::optional<Generation> generation;
};

using Change = std::variant<CommitChange, GenerationChange>;

Record encode_change(const CommitChange& change);
Record encode_change(const GenerationChange& change);

// Errc::unsupported for an unknown type or version; else Errc::corrupt_file.
Result<Change> decode_change(ByteView key, std::optional<ByteView> value);

}  // namespace millrace::coordinators
