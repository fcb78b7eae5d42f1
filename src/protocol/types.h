#pragma once

#include <cstddef>
#include <variant>

#include "base/bytes.h"
#include "io/payload.h"

namespace millrace::protocol {

// Kafka's limit on a string, in flexible versions too.
inline constexpr size_t kMaxStringSize = 0x7fff;

// Record batches. Decoding gives a ByteView into the frame, which must outlive the message.
// Encoding copies a ByteView and passes the other two on by reference.
using Records = std::variant<ByteView, SharedBytes, io::FileRange>;

inline size_t size_of(const Records& records) {
  if (const auto* view = std::get_if<ByteView>(&records)) return view->size();
  if (const auto* shared = std::get_if<SharedBytes>(&records)) return shared->size();
  return std::get<io::FileRange>(records).size;
}

}  // namespace millrace::protocol
