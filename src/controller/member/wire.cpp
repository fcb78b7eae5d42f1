#include "controller/member/wire.h"

#include <algorithm>

#include "metadata/records.h"

namespace millrace::controller::wire {

Errc cause_of(protocol::ErrorCode code) {
  for (const Errc cause : {Errc::not_controller,      Errc::timed_out,
                           Errc::stale_broker_epoch,  Errc::duplicate_broker,
                           Errc::wrong_cluster,       Errc::unsupported,
                           Errc::invalid_request,     Errc::invalid_config,
                           Errc::policy_violation,    Errc::stale_partition_epoch,
                           Errc::ineligible_replica,  Errc::not_leader,
                           Errc::fenced_leader_epoch, Errc::unknown_leader_epoch,
                           Errc::unknown_topic,       Errc::unknown_topic_id,
                           Errc::invalid_topic,       Errc::topic_exists,
                           Errc::invalid_partitions,  Errc::invalid_replication_factor}) {
    if (protocol::to_error_code(cause) == code) return cause;
  }
  return Errc::io_failure;
}

protocol::RegisterMemberRequest pack(const Registration& registration, protocol::Sender sender) {
  protocol::RegisterMemberRequest request{.sender = std::move(sender),
                                          .incarnation = registration.incarnation,
                                          .data_folder = registration.data_folder,
                                          .clean_epoch = registration.clean_epoch.value,
                                          .rack = registration.rack,
                                          .oldest_level = registration.oldest_level,
                                          .newest_level = registration.newest_level,
                                          .vanished = pack(registration.vanished)};
  for (const auto& [listener, host, port, security] : registration.endpoints) {
    request.endpoints.push_back({listener, host, port, security});
  }
  return request;
}

Registration unpack(const protocol::RegisterMemberRequest& request) {
  Registration registration{.id = BrokerId(request.sender.broker_id),
                            .rack = request.rack,
                            .incarnation = request.incarnation,
                            .data_folder = request.data_folder,
                            .cluster_id = request.sender.cluster_id,
                            .clean_epoch = metadata::BrokerEpoch(request.clean_epoch),
                            .oldest_level = request.oldest_level,
                            .newest_level = request.newest_level,
                            .vanished = unpack(request.vanished)};
  for (const auto& [listener, host, port, security] : request.endpoints) {
    registration.endpoints.push_back({listener, host, port, security});
  }
  return registration;
}

std::vector<protocol::TopicPartitions> pack(const std::vector<PartitionId>& partitions) {
  std::vector<protocol::TopicPartitions> topics;
  for (const auto& [topic, index] : partitions) {
    if (topics.empty() || topics.back().topic_id != topic) topics.push_back({topic});
    topics.back().partitions.push_back(index);
  }
  return topics;
}

std::vector<PartitionId> unpack(const std::vector<protocol::TopicPartitions>& topics) {
  std::vector<PartitionId> partitions;
  for (const auto& [topic, indexes] : topics) {
    for (const int32_t index : indexes) partitions.push_back({topic, index});
  }
  std::ranges::sort(partitions);
  return partitions;
}

protocol::LogEntry pack(metadata::Entry entry) {
  return {entry.index.value, entry.epoch.value, static_cast<int64_t>(entry.chain), std::move(entry.records)};
}

metadata::Entry unpack(protocol::LogEntry entry) {
  return {metadata::LogIndex(entry.index), metadata::ControllerEpoch(entry.controller_epoch),
          std::move(entry.contents), static_cast<uint64_t>(entry.chain)};
}

protocol::AlterIsrRequest::Change pack(const IsrChange& change) {
  protocol::AlterIsrRequest::Change packed{.topic_id = change.partition.topic,
                                           .partition = change.partition.index,
                                           .leader_epoch = change.leader_epoch.value,
                                           .partition_epoch = change.partition_epoch.value,
                                           .hand_over = change.hand_over};
  for (const auto& [id, epoch] : change.isr) packed.isr.push_back({id.value, epoch.value});
  return packed;
}

IsrChange unpack(const protocol::AlterIsrRequest::Change& change) {
  IsrChange unpacked{.partition = {change.topic_id, change.partition},
                     .leader_epoch = LeaderEpoch(change.leader_epoch),
                     .partition_epoch = metadata::PartitionEpoch(change.partition_epoch),
                     .hand_over = change.hand_over};
  for (const auto& [id, epoch] : change.isr)
    unpacked.isr.push_back({BrokerId(id), metadata::BrokerEpoch(epoch)});
  return unpacked;
}

protocol::AlterIsrResponse::Outcome pack(PartitionId id, const Result<metadata::Partition>& outcome) {
  protocol::AlterIsrResponse::Outcome packed;
  if (outcome) {
    const metadata::Record record = metadata::PartitionRecord{id, *outcome};
    metadata::encode_records({&record, 1}, packed.partition_record);
  } else {
    put_error(packed, outcome.error());
  }
  return packed;
}

Result<metadata::Partition> unpack(const protocol::AlterIsrResponse::Outcome& outcome) {
  MILLRACE_TRY(result_of(outcome));
  MILLRACE_TRY_VALUE(records, metadata::decode_records(outcome.partition_record));
  auto* record = records.size() == 1 ? std::get_if<metadata::PartitionRecord>(records.data()) : nullptr;
  if (record == nullptr) return fail(Errc::malformed, "the controller's answer holds no partition");
  return std::move(record->state);
}

std::optional<io::Address> address_of(const metadata::Broker* broker, const std::string& listener) {
  const metadata::Endpoint* endpoint = broker != nullptr ? broker->find_endpoint(listener) : nullptr;
  if (endpoint == nullptr || endpoint->host.empty()) return std::nullopt;
  return io::Address{endpoint->host, endpoint->port};
}

}  // namespace millrace::controller::wire
