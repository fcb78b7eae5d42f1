// The only file that includes Beast.
#include "http/message.h"

#include <charconv>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "config/text.h"

namespace millrace::http {
namespace {

namespace beast = boost::beast;

constexpr std::string_view kProtections =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "X-Frame-Options: DENY\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: same-origin\r\n";

std::unexpected<Failure> malformed(std::string_view why) {
  return refuse(Status::bad_request, "MALFORMED", "the request is not HTTP/1.1: {}", why);
}

std::optional<std::string> unescape(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at] == '+' ? ' ' : text[at];
      continue;
    }
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    if (at + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
      return std::nullopt;
    plain += static_cast<char>(byte);
    at += 2;
  }
  return plain;
}

Expected<> read_target(std::string_view target, Request& request) {
  if (!target.starts_with('/')) return malformed("its target is not a path");
  const size_t mark = target.find('?');
  request.path = target.substr(0, mark);
  if (mark == std::string_view::npos) return {};
  for (const std::string_view pair : config::split_list(target.substr(mark + 1), '&')) {
    const size_t equals = pair.find('=');
    auto name = unescape(pair.substr(0, equals));
    auto value = unescape(equals == std::string_view::npos ? "" : pair.substr(equals + 1));
    if (!name || !value) return malformed("a % in its query is not followed by two hexadecimal digits");
    request.query[std::move(*name)] = std::move(*value);
  }
  return {};
}

}  // namespace

Expected<std::optional<Request>> parse_head(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  // Neither a TLS client nor a Kafka client would ever send the empty line.
  if (bytes[0] < 'A' || bytes[0] > 'Z') return malformed("it does not begin with a method");
  const size_t end = bytes.substr(0, kLargestHead).find("\r\n\r\n");
  if (end == std::string_view::npos) {
    if (bytes.size() < kLargestHead) return std::nullopt;
    return refuse(Status::head_too_large, "TOO_LARGE", "the request's head is over {} bytes", kLargestHead);
  }
  Request request{.head_size = end + 4};
  beast::http::request_parser<beast::http::empty_body> parser;
  parser.header_limit(2 * kLargestHead);
  parser.body_limit(kLargestBody);
  beast::error_code error;
  parser.put(boost::asio::const_buffer(bytes.data(), request.head_size), error);
  if (error == beast::http::error::body_limit)
    return refuse(Status::too_large, "TOO_LARGE", "the request's body is over {} bytes", kLargestBody);
  if (error) return malformed(error.message());

  const auto& head = parser.get();
  request.method = head.method_string();
  request.keep_alive = head.version() == 11 && parser.keep_alive();
  request.body_size = parser.content_length().value_or(0);
  if (const Expected<> read = read_target(head.target(), request); !read) return refuse(read.error());
  for (const auto& field : head) {
    const auto [kept, added] =
        request.headers.try_emplace(config::lowercase(field.name_string()), field.value());
    if (!added) kept->second.append(kept->first == "cookie" ? "; " : ", ").append(field.value());
  }
  if (request.header("transfer-encoding"))
    return refuse(Status::length_required, "LENGTH_REQUIRED", "send Content-Length, not Transfer-Encoding");
  if (head.version() == 11 && !request.header("host")) return malformed("it has no Host");
  return request;
}

std::string head_of(const Response& response, bool keep_alive) {
  const int code = std::to_underlying(response.status);
  const std::string_view reason = beast::http::obsolete_reason(static_cast<beast::http::status>(code));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n{}Cache-Control: {}\r\n", code, reason, kProtections,
                                 response.cache_control);
  if (response.status != Status::not_modified)
    head += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", response.content_type,
                        response.body.size());
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + (keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
}

}  // namespace millrace::http
