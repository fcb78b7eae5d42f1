#include "client/consumer/classic_payloads.h"

#include <algorithm>

#include "protocol/consumer_protocol.h"

namespace millrace::client {
namespace {

using protocol::ConsumerProtocolAssignment;
using protocol::ConsumerProtocolSubscription;

template <typename Payload>
Bytes write(const Payload& payload) {
  Bytes bytes;
  append_big_endian(bytes, Payload::kMaxVersion);
  const Bytes body = protocol::to_bytes(payload, Payload::kMaxVersion);
  bytes.insert(bytes.end(), body.begin(), body.end());
  return bytes;
}

// Later versions only add fields, and none of those matters to an eager assignor.
template <typename Payload>
std::optional<Payload> read(ByteView bytes) {
  if (bytes.size() < sizeof(int16_t) || load_big_endian<int16_t>(bytes.data()) < 0) return std::nullopt;
  Result<Payload> payload = protocol::decode<Payload>(bytes.subspan(sizeof(int16_t)), 0);
  if (!payload) return std::nullopt;
  return std::move(*payload);
}

}  // namespace

Bytes write_subscription(const std::set<std::string>& topics, int32_t generation) {
  return write(
      ConsumerProtocolSubscription{.topics = {topics.begin(), topics.end()}, .generation_id = generation});
}

std::optional<std::vector<std::string>> read_subscription(ByteView payload) {
  auto subscription = read<ConsumerProtocolSubscription>(payload);
  if (!subscription) return std::nullopt;
  return std::move(subscription->topics);
}

Bytes write_assignment(std::vector<TopicPartition> partitions) {
  std::ranges::sort(partitions);
  ConsumerProtocolAssignment assignment;
  auto& topics = assignment.assigned_partitions;
  for (const auto& [topic, index] : partitions) {
    if (topics.empty() || topics.back().topic != topic) topics.push_back({.topic = topic});
    topics.back().partitions.push_back(index);
  }
  return write(assignment);
}

std::optional<std::set<TopicPartition>> read_assignment(ByteView payload) {
  std::set<TopicPartition> partitions;
  if (payload.empty()) return partitions;
  const auto assignment = read<ConsumerProtocolAssignment>(payload);
  if (!assignment) return std::nullopt;
  for (const auto& [topic, indexes] : assignment->assigned_partitions) {
    for (const int32_t index : indexes) partitions.insert({topic, index});
  }
  return partitions;
}

}  // namespace millrace::client
