// A connection's first request: its head, the guard, its credentials and its arguments.

#include "base/check.h"
#include "fuzz/targets.h"
#include "http/api/arguments.h"
#include "http/guard.h"

namespace millrace::fuzz {
namespace {

void read_every_way(const http::api::Argument& argument, int depth) {
  constexpr size_t kMost = 4;
  argument.name();
  argument.offset();
  argument.bytes_or_null();
  argument.flag();
  if (depth == 0) return;
  for (const auto& item : argument.items(kMost)) read_every_way(item, depth - 1);
  for (const auto& item : argument.tuple(2)) read_every_way(item, depth - 1);
  for (const auto& [name, member] : argument.members(kMost)) read_every_way(member, depth - 1);
}

void receive(ByteView input) {
  const std::string_view text = as_text(input);
  auto parsed = http::parse_head(text);
  if (!parsed || !*parsed) return;
  http::Request& request = **parsed;
  MILLRACE_CHECK(request.head_size <= text.size() && request.body_size <= http::kLargestBody);
  request.body = text.substr(request.head_size, request.body_size);

  static const http::Guard guard(config::BrokerConfig(), "host");
  MILLRACE_CHECK(!guard.check(request, {}) || request.header("host") != "elsewhere.example");
  http::parse_basic(request.header("authorization").value_or(""));
  http::cookie_of(request, "session");
  const http::api::Arguments arguments(request);
  read_every_way(arguments["a"], 2);
}

std::vector<Bytes> request_seeds() {
  std::vector<Bytes> seeds;
  for (const std::string_view request :
       {"GET /api/topic?a=%41+b&c HTTP/1.1\r\nHost: [::1]:9644\r\nAuthorization: Basic YTpi\r\n\r\n",
        "GET /metrics HTTP/1.0\r\nHost: elsewhere.example\r\nCookie: x=y; session=z\r\n\r\n",
        "POST /api/produce HTTP/1.1\r\nHost: host\r\nOrigin: http://host\r\nSec-Fetch-Site: same-origin\r\n"
        "Content-Type: application/json\r\nContent-Length: "
        "33\r\n\r\n{\"a\":[[\"YQ==\",7],{\"b\":\"1\"},true]}"}) {
    seeds.push_back(to_bytes(as_bytes(request)));
  }
  return seeds;
}

}  // namespace

Target http_target() { return {"http", receive, request_seeds}; }

}  // namespace millrace::fuzz
