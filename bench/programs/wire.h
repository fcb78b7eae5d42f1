// As much of Kafka's wire format as bench_requests needs.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "support.h"

namespace millrace::bench {

class Writer {
 public:
  template <std::integral T>
  Writer& fixed(T value) {
    const T big = std::byteswap(value);
    return raw({reinterpret_cast<const char*>(&big), sizeof big});
  }
  Writer& i8(std::int8_t value) { return fixed(value); }
  Writer& i16(std::int16_t value) { return fixed(value); }
  Writer& i32(std::int32_t value) { return fixed(value); }
  Writer& i64(std::int64_t value) { return fixed(value); }

  Writer& varint(std::size_t value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<char>(value | 0x80));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  Writer& raw(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  // These three are the forms of the flexible versions.
  Writer& count(std::size_t elements) { return varint(elements + 1); }
  Writer& text(std::string_view bytes) { return count(bytes.size()).raw(bytes); }
  Writer& no_tags() { return varint(0); }

  std::string_view bytes() const { return bytes_; }
  std::int32_t size() const { return static_cast<std::int32_t>(bytes_.size()); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <std::integral T>
  T fixed() {
    T big{};
    take(sizeof big).copy(reinterpret_cast<char*>(&big), sizeof big);
    return std::byteswap(big);
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) fail("a reply ends early");
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // Passes the heads of a list of one topic and of its list of one partition. The name is under 127 bytes.
  void enter_only_partition() {
    if (fixed<std::uint8_t>() != 2) fail("a reply does not have one topic");
    take(fixed<std::uint8_t>() - 1U);
    if (fixed<std::uint8_t>() != 2) fail("a reply does not have one partition");
    fixed<std::int32_t>();
  }

 private:
  std::string_view rest_;
};

}  // namespace millrace::bench
