#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

// Every number in a record is a zigzag varint: the sign in the lowest bit, then seven bits a byte.
namespace millrace::records {

constexpr uint64_t zigzag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}

constexpr int64_t unzigzag(uint64_t raw) { return static_cast<int64_t>((raw >> 1) ^ (0 - (raw & 1))); }

constexpr size_t varint_size(int64_t value) { return (std::bit_width(zigzag(value) | 1) + 6) / 7; }

inline void append_varint(Bytes& out, int64_t value) {
  uint64_t raw = zigzag(value);
  for (; raw >= 0x80; raw >>= 7) out.push_back(static_cast<uint8_t>(raw | 0x80));
  out.push_back(static_cast<uint8_t>(raw));
}

}  // namespace millrace::records
