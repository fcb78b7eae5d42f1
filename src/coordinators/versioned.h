#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/result.h"
#include "protocol/framing.h"

// Each key and value in a coordinator's topic is a message after its version, an int16.
namespace millrace::coordinators {

template <typename Message>
Bytes encode_versioned(const Message& message, int16_t version) {
  const Bytes body = protocol::to_bytes(message, version);
  Bytes bytes;
  bytes.reserve(sizeof version + body.size());
  append_big_endian(bytes, version);
  bytes.insert(bytes.end(), body.begin(), body.end());
  return bytes;
}

inline Result<int16_t> version_of(ByteView bytes) {
  if (bytes.size() < sizeof(int16_t)) return fail(Errc::corrupt_file, "a record has no version");
  return load_big_endian<int16_t>(bytes.data());
}

template <typename Message>
Result<Message> decode_versioned(ByteView bytes) {
  MILLRACE_TRY_VALUE(version, version_of(bytes));
  // Every element takes a byte, so this budget refuses nothing that was written.
  auto message = protocol::decode<Message>(bytes.subspan(sizeof version), version, bytes.size());
  if (!message && message.error().code != Errc::unsupported) message.error().code = Errc::corrupt_file;
  return message;
}

}  // namespace millrace::coordinators
