#pragma once

#include <expected>
#include <string_view>

#include <fmt/core.h>
#include <millrace/common.h>

#include "base/log.h"
#include "base/result.h"
#include "protocol/errors.h"

// Inside the library errors are values. They are thrown only where a call returns to the program.
namespace millrace::client {

using Kind = ClientError::Kind;
using protocol::ErrorCode;

template <typename T = void>
using Outcome = std::expected<T, ClientError>;

// Names and brokers' messages may hold anything, so the text is made printable.
template <typename... Args>
[[gnu::cold]] std::unexpected<ClientError> failure(Kind kind, fmt::format_string<Args...> format,
                                                   Args&&... args) {
  return std::unexpected(ClientError(kind, log::printable(fmt::format(format, std::forward<Args>(args)...))));
}

inline std::unexpected<ClientError> failure(ClientError error) { return std::unexpected(std::move(error)); }

// A broker's answer about `subject`, such as `topic 'orders'`, with its own message if it sent one.
ClientError refusal(ErrorCode code, std::string_view subject, const std::optional<std::string>& message = {});

// Whether the same request may succeed later, perhaps at another broker.
bool is_retriable(ErrorCode code);
bool is_retriable(const ClientError& error);

// `topic 'orders'`, `group 'billing'` and `partition 3 of topic 'orders'`, for messages.
std::string topic_subject(std::string_view name);
std::string group_subject(std::string_view name);
std::string subject(const TopicPartition& partition);

}  // namespace millrace::client
