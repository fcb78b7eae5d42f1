#pragma once

// A frame is an int32 size, a header and a body. The functions that make a frame include the size;
// those that parse one take the bytes after it.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "io/payload.h"
#include "protocol/headers.h"
#include "protocol/message.h"

namespace millrace::protocol {

// The start of a request header, alike in every version: enough to find out whether the rest is flexible.
struct RequestPrefix {
  ApiKey api_key;
  int16_t version;
  int32_t correlation_id;
};

Result<RequestPrefix> peek_request(ByteView frame);

// Leaves `reader` at the body.
Result<RequestHeader> parse_request_header(Reader& reader, bool flexible);

template <typename Response>
struct ParsedResponse {
  int32_t correlation_id = 0;
  Response body;
};

namespace detail {

Writer begin_frame();
io::Outgoing finish_frame(Writer writer);

// A client reads the reply to ApiVersions before it knows the broker's versions, so that header never
// changes.
template <Message Response>
constexpr int16_t response_header_version(int16_t version) {
  return Response::kApiKey != ApiKey::api_versions && is_flexible<Response>(version) ? 1 : 0;
}

constexpr int16_t request_header_version(bool flexible) { return flexible ? 2 : 1; }

}  // namespace detail

template <Message Response>
io::Outgoing frame_response(int32_t correlation_id, const Response& response, int16_t version,
                            ErrorCode* first_error = nullptr) {
  Writer writer = detail::begin_frame();
  encode(writer, ResponseHeader{correlation_id}, detail::response_header_version<Response>(version));
  encode(writer, response, version);
  if (first_error != nullptr) *first_error = writer.first_error();
  return detail::finish_frame(std::move(writer));
}

template <Message Request>
io::Outgoing frame_request(int32_t correlation_id, std::optional<std::string> client_id,
                           const Request& request, int16_t version) {
  const RequestHeader header{std::to_underlying(Request::kApiKey), version, correlation_id,
                             std::move(client_id)};
  Writer writer = detail::begin_frame();
  encode(writer, header, detail::request_header_version(is_flexible<Request>(version)));
  encode(writer, request, version);
  return detail::finish_frame(std::move(writer));
}

// `version` is that of the request.
template <Message Response>
Result<ParsedResponse<Response>> parse_response(ByteView frame, int16_t version) {
  Reader reader(frame);
  ResponseHeader header;
  decode(reader, header, detail::response_header_version<Response>(version));
  if constexpr (Response::kApiKey == ApiKey::api_versions) {
    // A broker that does not know the version says so in version 0.
    if (ErrorCode{Reader(reader.rest()).read<int16_t>()} == ErrorCode::unsupported_version) version = 0;
  }
  ParsedResponse<Response> parsed{.correlation_id = header.correlation_id};
  decode(reader, parsed.body, version);
  MILLRACE_TRY(reader.status(Response::kName));
  return parsed;
}

}  // namespace millrace::protocol
