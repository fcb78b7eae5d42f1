#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>

namespace millrace {

// An integer that mixes with no other kind. It starts as -1, the protocol's "none".
template <typename Rep, typename Tag>
struct Id {
  Rep value = -1;

  constexpr Id() = default;
  constexpr explicit Id(Rep number) : value(number) {}

  constexpr bool valid() const { return value >= 0; }
  constexpr auto operator<=>(const Id&) const = default;
  constexpr Id operator+(Rep distance) const { return Id(value + distance); }
  constexpr Id operator-(Rep distance) const { return Id(value - distance); }
  constexpr Rep operator-(Id other) const { return value - other.value; }
};

using Offset = Id<int64_t, struct OffsetTag>;
using LeaderEpoch = Id<int32_t, struct LeaderEpochTag>;
using BrokerId = Id<int32_t, struct BrokerIdTag>;
using ProducerId = Id<int64_t, struct ProducerIdTag>;

// All zeros means "none".
struct Uuid {
  std::array<uint8_t, 16> bytes{};

  bool valid() const { return *this != Uuid{}; }
  auto operator<=>(const Uuid&) const = default;

  // Kafka's spelling: 22 characters of URL-safe base64.
  std::string to_string() const;
  static std::optional<Uuid> parse(std::string_view text);
};

using TopicId = Uuid;

// Names a partition for good: a topic that is deleted and made again has another id.
struct PartitionId {
  TopicId topic;
  int32_t index = -1;

  auto operator<=>(const PartitionId&) const = default;
};

}  // namespace millrace

template <typename Rep, typename Tag>
struct fmt::formatter<millrace::Id<Rep, Tag>> : fmt::formatter<Rep> {
  auto format(millrace::Id<Rep, Tag> id, fmt::format_context& context) const {
    return fmt::formatter<Rep>::format(id.value, context);
  }
};

template <typename Rep, typename Tag>
struct std::hash<millrace::Id<Rep, Tag>> {
  size_t operator()(millrace::Id<Rep, Tag> id) const { return std::hash<Rep>{}(id.value); }
};

template <>
struct std::hash<millrace::Uuid> {
  size_t operator()(const millrace::Uuid& id) const {
    uint64_t halves[2];
    __builtin_memcpy(halves, id.bytes.data(), sizeof halves);
    return halves[0] ^ halves[1];
  }
};

template <>
struct std::hash<millrace::PartitionId> {
  size_t operator()(const millrace::PartitionId& id) const {
    return std::hash<millrace::Uuid>{}(id.topic) + static_cast<size_t>(id.index) * 0x9e3779b97f4a7c15;
  }
};
