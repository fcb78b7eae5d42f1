#include "protocol/errors.h"

namespace millrace::protocol {

std::string_view name(ErrorCode code) {
  switch (code) {
#define MILLRACE_CASE(name, code) \
  case ErrorCode::name:           \
    return #name;
    MILLRACE_ERROR_CODES(MILLRACE_CASE)
#undef MILLRACE_CASE
  }
  return "unknown";
}

ErrorCode to_error_code(Errc cause) {
  // clang-format off
  switch (cause) {
    case Errc::not_found:
    case Errc::already_exists:
    case Errc::in_use:
    case Errc::no_space:
    case Errc::no_descriptors:
    case Errc::io_failure:
    case Errc::corrupt_file: return ErrorCode::kafka_storage_error;
    case Errc::tls_failure:
    case Errc::connection_refused:
    case Errc::connection_closed: return ErrorCode::network_exception;
    case Errc::malformed:
    case Errc::invalid_request: return ErrorCode::invalid_request;
    case Errc::invalid_config: return ErrorCode::invalid_config;
    case Errc::unsupported: return ErrorCode::unsupported_version;
    case Errc::timed_out: return ErrorCode::request_timed_out;
    case Errc::policy_violation: return ErrorCode::policy_violation;
    case Errc::corrupt_batch: return ErrorCode::corrupt_message;
    case Errc::invalid_record: return ErrorCode::invalid_record;
    case Errc::batch_too_large: return ErrorCode::message_too_large;
    case Errc::batch_exceeds_segment: return ErrorCode::record_list_too_large;
    case Errc::invalid_timestamp: return ErrorCode::invalid_timestamp;
    case Errc::unsupported_compression: return ErrorCode::unsupported_compression_type;
    case Errc::unsupported_format: return ErrorCode::unsupported_for_message_format;
    case Errc::out_of_order_sequence: return ErrorCode::out_of_order_sequence_number;
    case Errc::stale_producer_epoch: return ErrorCode::invalid_producer_epoch;
    case Errc::invalid_txn_state: return ErrorCode::invalid_txn_state;
    case Errc::coordinator_fenced: return ErrorCode::transaction_coordinator_fenced;
    case Errc::offset_out_of_range: return ErrorCode::offset_out_of_range;
    case Errc::unknown_topic: return ErrorCode::unknown_topic_or_partition;
    case Errc::unknown_topic_id: return ErrorCode::unknown_topic_id;
    case Errc::not_leader: return ErrorCode::not_leader_or_follower;
    case Errc::fenced_leader_epoch: return ErrorCode::fenced_leader_epoch;
    case Errc::unknown_leader_epoch: return ErrorCode::unknown_leader_epoch;
    case Errc::not_enough_replicas: return ErrorCode::not_enough_replicas;
    case Errc::invalid_acks: return ErrorCode::invalid_required_acks;
    case Errc::not_controller: return ErrorCode::not_controller;
    case Errc::not_enough_replicas_after_append: return ErrorCode::not_enough_replicas_after_append;
    case Errc::offset_not_available: return ErrorCode::offset_not_available;
    case Errc::stale_broker_epoch: return ErrorCode::stale_broker_epoch;
    case Errc::duplicate_broker: return ErrorCode::duplicate_broker_registration;
    case Errc::wrong_cluster: return ErrorCode::inconsistent_cluster_id;
    case Errc::stale_partition_epoch: return ErrorCode::invalid_update_version;
    case Errc::ineligible_replica: return ErrorCode::ineligible_replica;
    case Errc::election_not_needed: return ErrorCode::election_not_needed;
    case Errc::preferred_leader_unavailable: return ErrorCode::preferred_leader_not_available;
    case Errc::eligible_leaders_unavailable: return ErrorCode::eligible_leaders_not_available;
    case Errc::no_reassignment: return ErrorCode::no_reassignment_in_progress;
    case Errc::reassignment_in_progress: return ErrorCode::reassignment_in_progress;
    case Errc::unauthorized: return ErrorCode::cluster_authorization_failed;
    case Errc::invalid_topic: return ErrorCode::invalid_topic_exception;
    case Errc::topic_exists: return ErrorCode::topic_already_exists;
    case Errc::invalid_partitions: return ErrorCode::invalid_partitions;
    case Errc::invalid_replication_factor: return ErrorCode::invalid_replication_factor;
    case Errc::invalid_replica_assignment: return ErrorCode::invalid_replica_assignment;
    case Errc::topic_deletion_disabled: return ErrorCode::topic_deletion_disabled;
    case Errc::authentication_failed: return ErrorCode::sasl_authentication_failed;
  }
  // clang-format on
  return ErrorCode::unknown_server_error;
}

}  // namespace millrace::protocol
