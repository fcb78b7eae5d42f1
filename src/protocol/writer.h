#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"
#include "io/payload.h"
#include "protocol/errors.h"
#include "protocol/types.h"

namespace millrace::protocol {

// Builds an io::Outgoing from the protocol's primitives. `compact` selects the varint lengths of
// flexible versions.
class Writer {
 public:
  template <std::integral T>
  void write(T value) {
    store_big_endian(extend(sizeof value), value);
  }

  void write(bool value) { *extend(1) = value ? 1 : 0; }
  void write(ErrorCode code) {
    if (first_error_ == ErrorCode::none) first_error_ = code;
    write(static_cast<int16_t>(code));
  }
  void write(const Uuid& id) { write_raw(id.bytes); }

  void write_raw(ByteView bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }

  void write_varint(uint32_t value) {
    for (; value >= 0x80; value >>= 7) write(static_cast<uint8_t>(value | 0x80));
    write(static_cast<uint8_t>(value));
  }

  // Of an array, bytes or records.
  void write_length(size_t length, bool compact) {
    compact ? write_varint(static_cast<uint32_t>(length + 1)) : write(static_cast<int32_t>(length));
  }

  void write_null_length(bool compact) { compact ? write_varint(0) : write(int32_t{-1}); }
  void write_null_string(bool compact) { compact ? write_varint(0) : write(int16_t{-1}); }

  // Text past kMaxStringSize is cut off, between characters.
  void write_string(std::string_view text, bool compact) {
    if (text.size() > kMaxStringSize) text = clip(text);
    compact ? write_length(text.size(), true) : write(static_cast<int16_t>(text.size()));
    write_raw(as_bytes(text));
  }

  void write_bytes(ByteView bytes, bool compact) {
    write_length(bytes.size(), compact);
    write_raw(bytes);
  }

  void write_records(const Records& records, bool compact);

  // Write the field's value, which cannot hold records, between the two calls.
  size_t begin_tagged(uint32_t tag) {
    write_varint(tag);
    return used_;
  }
  void end_tagged(size_t start);

  io::Outgoing finish() &&;

  // As one buffer. No io::FileRange may have been written.
  Bytes finish_bytes() &&;

  // Of all the error codes written, at any depth of a message.
  ErrorCode first_error() const { return first_error_; }

 private:
  uint8_t* extend(size_t size) {
    if (size > out_.bytes.size() - used_) grow(size);
    used_ += size;
    return out_.bytes.data() + used_ - size;
  }

  void grow(size_t size);
  static std::string_view clip(std::string_view text);

  io::Outgoing out_;
  size_t used_ = 0;  // The rest of out_.bytes is spare room.
  ErrorCode first_error_ = ErrorCode::none;
};

}  // namespace millrace::protocol
