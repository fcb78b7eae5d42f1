#pragma once

#include <expected>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

// Requests and responses, and their bytes. No I/O.
namespace millrace::http {

inline constexpr size_t kLargestHead = 32 << 10;
inline constexpr size_t kLargestBody = 2 << 20;

enum class Status {
  ok = 200,
  not_modified = 304,
  bad_request = 400,
  unauthorized = 401,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  request_timeout = 408,
  conflict = 409,
  length_required = 411,
  too_large = 413,
  unsupported_media_type = 415,
  too_many_requests = 429,
  head_too_large = 431,
  unavailable = 503,
};

// Why a request is refused.
struct Failure {
  Status status;
  std::string code;     // For programs: Kafka's name for the error, or one of our own.
  std::string message;  // For a person.
};

template <typename T = void>
using Expected = std::expected<T, Failure>;

template <typename... Args>
[[gnu::cold]] std::unexpected<Failure> refuse(Status status, std::string code,
                                              fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Failure{status, std::move(code), fmt::format(format, std::forward<Args>(args)...)});
}

inline std::unexpected<Failure> refuse(Failure failure) { return std::unexpected(std::move(failure)); }

using Pairs = std::map<std::string, std::string, std::less<>>;

struct Request {
  std::string method;
  std::string path;  // As it was sent: nothing that is served needs escapes.
  Pairs query;       // Decoded.
  Pairs headers;     // By name in lower case. One that is repeated holds a list.
  bool keep_alive = false;
  size_t head_size = 0;
  size_t body_size = 0;
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }
};

struct Response {
  Status status = Status::ok;
  std::string_view content_type;  // A static string.
  std::string body;
  std::vector<std::pair<std::string_view, std::string>> headers;  // Never a peer's text.
  std::string_view cache_control = "no-store";
};

// The request whose head is at the front of `bytes`, without its body. Nothing if more must come first.
Expected<std::optional<Request>> parse_head(std::string_view bytes);

// With the headers that keep a browser from running, sniffing or framing what it should not.
std::string head_of(const Response& response, bool keep_alive);

}  // namespace millrace::http
