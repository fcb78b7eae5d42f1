#pragma once

// What the producer, the consumer and the admin client share.

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace millrace {

// By the names of Kafka's client properties, such as {{"bootstrap.servers", "127.0.0.1:9092"}}.
using Settings = std::map<std::string, std::string>;

// Reads a file of Java properties.
Settings read_settings(const std::string& path);

// What every call throws. what() is one line that names the cause.
class ClientError : public std::runtime_error {
 public:
  // More kinds may be added.
  enum class Kind {
    invalid,      // A setting, an argument, or a call that is out of turn.
    unreachable,  // The time ran out while a broker could not be reached. A write may have happened.
    timed_out,    // The time ran out for another reason. A write may have happened.
    not_found,    // No such topic, partition or group.
    already_exists,
    refused,       // By a broker, for the reason in broker_code().
    out_of_range,  // A position is not in the log, or there is none to start from.
    corrupt,       // Records that cannot be read.
    rebalanced,    // A commit came after the group had moved on.
    must_abort,    // The transaction cannot commit. Abort it and go on.
    fenced,        // Another client has taken this one's identity. Close it.
    closed,
  };

  ClientError(Kind kind, const std::string& message, int broker_code = 0)
      : std::runtime_error(message), kind_(kind), broker_code_(broker_code) {}

  Kind kind() const { return kind_; }
  // The protocol's error code, or 0 if no broker gave one.
  int broker_code() const { return broker_code_; }

 private:
  Kind kind_;
  int broker_code_;
};

struct TopicPartition {
  std::string topic;
  int32_t partition = 0;

  auto operator<=>(const TopicPartition&) const = default;
};

// For each partition, the offset of the next record to read.
using Offsets = std::map<TopicPartition, int64_t>;

// Where a time is asked for, these stand for the two ends of a partition. Times are milliseconds since 1970.
inline constexpr int64_t kBeginning = -2;
inline constexpr int64_t kEnd = -1;

struct Header {
  std::string_view key;
  std::optional<std::string_view> value = std::nullopt;
};

// A consumer's place in its group, by which a transaction proves that it may commit for that consumer.
struct GroupMembership {
  std::string group;
  std::string member_id = {};
  int32_t generation = -1;
  std::optional<std::string> instance_id = std::nullopt;
};

// Each client comes in two forms with the same calls. In this one they wait for their result. The other is in
// <millrace/coroutines.h>.
struct Blocking {
  template <typename T>
  using Returns = T;
};

}  // namespace millrace
