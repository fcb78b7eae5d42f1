#pragma once

#include <optional>
#include <string>
#include <vector>

#include "controller/leader_link.h"
#include "controller/requests.h"
#include "io/network.h"
#include "metadata/store.h"
#include "protocol/alter_isr.h"
#include "protocol/challenge_controller.h"
#include "protocol/ensure_topics.h"
#include "protocol/member_heartbeat.h"
#include "protocol/register_member.h"
#include "protocol/reserve_producer_ids.h"

// The controller's types to and from the private APIs.
namespace millrace::controller::wire {

inline constexpr int16_t kVersion = 0;

// For a standing or an outcome.
template <typename Message>
void put_error(Message& message, const Error& error) {
  message.error_code = protocol::to_error_code(error.code);
  message.error_message = error.message;
}

Errc cause_of(protocol::ErrorCode code);

template <typename Message>
Result<> result_of(const Message& message) {
  if (message.error_code == protocol::ErrorCode::none) return {};
  return fail(Error{cause_of(message.error_code), message.error_message});
}

inline metadata::Claim claim_of(const protocol::Standing& standing) {
  return {metadata::ControllerEpoch(standing.controller_epoch), BrokerId(standing.controller_id)};
}

protocol::RegisterMemberRequest pack(const Registration& registration, protocol::Sender sender);
Registration unpack(const protocol::RegisterMemberRequest& request);

std::vector<protocol::TopicPartitions> pack(const std::vector<PartitionId>& partitions);
std::vector<PartitionId> unpack(const std::vector<protocol::TopicPartitions>& topics);  // Sorted.

protocol::LogEntry pack(metadata::Entry entry);
metadata::Entry unpack(protocol::LogEntry entry);

protocol::AlterIsrRequest::Change pack(const IsrChange& change);
IsrChange unpack(const protocol::AlterIsrRequest::Change& change);

protocol::AlterIsrResponse::Outcome pack(PartitionId id, const Result<metadata::Partition>& outcome);
Result<metadata::Partition> unpack(const protocol::AlterIsrResponse::Outcome& outcome);

inline protocol::IdBlock pack(ProducerIdBlock block) { return {block.first.value, block.size}; }
inline ProducerIdBlock unpack(const protocol::IdBlock& block) {
  return {ProducerId(block.first), block.size};
}

// Where other brokers reach this one. Nothing if it is not registered, or only as a single node.
std::optional<io::Address> address_of(const metadata::Broker* broker, const std::string& listener);

}  // namespace millrace::controller::wire
