#pragma once

// What works on every generated message, and what the generated headers are made of.

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "protocol/api_key.h"
#include "protocol/errors.h"
#include "protocol/reader.h"
#include "protocol/types.h"
#include "protocol/writer.h"

namespace millrace::protocol {

template <typename M>
concept Message = requires { M::kFirstFlexibleVersion; };

template <Message M>
constexpr bool is_flexible(int16_t version) {
  return version >= M::kFirstFlexibleVersion;
}

// Bytes after the end of the message are ignored, as Kafka ignores them.
template <Message M>
Result<M> decode(ByteView bytes, int16_t version, size_t element_budget = Reader::kDefaultElementBudget) {
  Reader reader(bytes, element_budget);
  M message;
  decode(reader, message, version);
  MILLRACE_TRY(reader.status(M::kName));
  return message;
}

// As decode(), for a request. `weight` brings the most that it may weigh, and takes back what it does.
template <Message M>
Result<M> decode_and_weigh(ByteView bytes, int16_t version, size_t& weight) {
  Reader reader(bytes);
  reader.limit_weight(std::exchange(weight, 0));
  M message;
  decode(reader, message, version);
  MILLRACE_TRY(reader.status(M::kName));
  weight = reader.weight();
  return message;
}

// The message must hold no io::FileRange.
template <Message M>
Bytes to_bytes(const M& message, int16_t version) {
  Writer writer;
  encode(writer, message, version);
  return std::move(writer).finish_bytes();
}

}  // namespace millrace::protocol
