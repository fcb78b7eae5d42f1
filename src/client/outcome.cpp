#include "client/outcome.h"

#include <algorithm>

#include "config/text.h"

namespace millrace::client {
namespace {

Kind kind_of(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case unknown_topic_or_partition:
    case unknown_topic_id:
    case group_id_not_found:
    case transactional_id_not_found:
    case resource_not_found:
      return Kind::not_found;
    case topic_already_exists:
      return Kind::already_exists;
    case offset_out_of_range:
      return Kind::out_of_range;
    case illegal_generation:
    case unknown_member_id:
    case rebalance_in_progress:
    case stale_member_epoch:
    case fenced_member_epoch:
      return Kind::rebalanced;
    case producer_fenced:
    case fenced_instance_id:
    case unreleased_instance_id:
      return Kind::fenced;
    case transaction_abortable:
      return Kind::must_abort;
    default:
      return Kind::refused;
  }
}

std::string in_words(ErrorCode code) {
  if (kind_of(code) == Kind::not_found) return "does not exist";
  std::string words(protocol::name(code));
  if (words == "unknown") return fmt::format("error {}", std::to_underlying(code));
  std::ranges::replace(words, '_', ' ');
  return words;
}

// These replace a broker's own message, which says less, or in Kafka's case may quote the whole request.
std::string_view about_access(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case topic_authorization_failed:
      return "not authorized: the ACLs on the topic do not let this user do that";
    case group_authorization_failed:
      return "not authorized: the ACLs on the group do not let this user do that";
    case cluster_authorization_failed:
      return "not authorized: the ACLs on the cluster do not let this user do that";
    case transactional_id_authorization_failed:
      return "not authorized: the ACLs on the transactional id do not let this user do that";
    case security_disabled:
      return "the brokers have no authorizer; set authorizer.class.name on each";
    default:
      return "";
  }
}

}  // namespace

ClientError refusal(ErrorCode code, std::string_view subject, const std::optional<std::string>& message) {
  std::string cause(about_access(code));
  if (cause.empty()) cause = message && !message->empty() ? *message : in_words(code);
  return {kind_of(code), log::printable(fmt::format("{}: {}", subject, cause)), std::to_underlying(code)};
}

bool is_retriable(ErrorCode code) {
  using enum ErrorCode;
  switch (code) {
    case leader_not_available:
    case not_leader_or_follower:
    case request_timed_out:
    case broker_not_available:
    case replica_not_available:
    case network_exception:
    case coordinator_load_in_progress:
    case coordinator_not_available:
    case not_coordinator:
    case not_enough_replicas:
    case not_enough_replicas_after_append:
    case not_controller:
    case concurrent_transactions:
    case kafka_storage_error:
    case listener_not_found:
    case fenced_leader_epoch:
    case unknown_leader_epoch:
    case offset_not_available:
    case unstable_offset_commit:
    case throttling_quota_exceeded:
    case inconsistent_topic_id:
    case rebootstrap_required:
      return true;
    default:
      return false;
  }
}

bool is_retriable(const ClientError& error) {
  return error.kind() == Kind::unreachable || is_retriable(static_cast<ErrorCode>(error.broker_code()));
}

std::string topic_subject(std::string_view name) { return "topic " + config::in_quotes(name); }

std::string group_subject(std::string_view name) { return "group " + config::in_quotes(name); }

std::string subject(const TopicPartition& partition) {
  return fmt::format("partition {} of {}", partition.partition, topic_subject(partition.topic));
}

}  // namespace millrace::client
