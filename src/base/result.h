#pragma once

#include <expected>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace millrace {

// Why something failed. protocol/errors.h maps each cause to Kafka's code.
enum class Errc {
  // The operating system and stored files.
  not_found,
  already_exists,
  in_use,
  no_space,
  no_descriptors,
  io_failure,
  connection_closed,
  connection_refused,
  corrupt_file,
  // Requests and settings.
  malformed,
  invalid_request,
  invalid_config,
  unsupported,
  timed_out,
  policy_violation,
  // Record batches.
  corrupt_batch,
  invalid_record,
  batch_too_large,
  batch_exceeds_segment,
  invalid_timestamp,
  unsupported_compression,
  unsupported_format,
  // Producers.
  out_of_order_sequence,
  stale_producer_epoch,
  invalid_txn_state,
  coordinator_fenced,
  // Partitions.
  offset_out_of_range,
  unknown_topic,
  unknown_topic_id,
  not_leader,
  fenced_leader_epoch,
  unknown_leader_epoch,
  not_enough_replicas,
  invalid_acks,
  not_enough_replicas_after_append,
  offset_not_available,
  // The controller.
  not_controller,
  stale_broker_epoch,
  duplicate_broker,
  wrong_cluster,
  stale_partition_epoch,
  ineligible_replica,
  election_not_needed,
  preferred_leader_unavailable,
  eligible_leaders_unavailable,
  no_reassignment,
  reassignment_in_progress,
  unauthorized,
  invalid_topic,
  topic_exists,
  invalid_partitions,
  invalid_replication_factor,
  invalid_replica_assignment,
  topic_deletion_disabled,
  // Security.
  tls_failure,
  authentication_failed,
};

struct Error {
  Errc code;
  std::string message;  // For a person: names the cause, and the remedy where there is one.
  int element = -1;     // Which element of the input is at fault, where that is known.
};

template <typename T = void>
using Result = std::expected<T, Error>;

template <typename... Args>
[[gnu::cold]] std::unexpected<Error> fail(Errc code, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

inline std::unexpected<Error> fail(Error error) { return std::unexpected(std::move(error)); }

}  // namespace millrace

// Returns the error of a failed Result from the enclosing function, which must not be a coroutine.
#define MILLRACE_TRY(expression)                                                     \
  do {                                                                               \
    if (auto&& tried = (expression); !tried) return ::millrace::fail(tried.error()); \
  } while (false)

// Declares `name` as the value of a Result, or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
#define MILLRACE_TRY_VALUE(name, expression)                                     \
  auto name##_result = (expression);                                             \
  if (!name##_result) return ::millrace::fail(std::move(name##_result.error())); \
  auto& name = *name##_result
// NOLINTEND(bugprone-macro-parentheses)
