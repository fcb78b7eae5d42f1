#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace millrace {

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

inline ByteView as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes to_bytes(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

template <std::integral T>
T load_big_endian(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return std::endian::native == std::endian::big ? value : std::byteswap(value);
}

template <std::integral T>
void store_big_endian(uint8_t* to, T value) {
  if constexpr (std::endian::native != std::endian::big) value = std::byteswap(value);
  std::memcpy(to, &value, sizeof value);
}

template <std::integral T>
void append_big_endian(Bytes& out, T value) {
  out.resize(out.size() + sizeof value);
  store_big_endian(out.data() + out.size() - sizeof value, value);
}

// Part of a reference-counted block. Copies share the bytes and may go to other threads; only one
// holder at a time writes to a given part.
class SharedBytes {
 public:
  SharedBytes() = default;

  // The contents are not initialised.
  static SharedBytes allocate(size_t size) {
    SharedBytes bytes;
    bytes.block_ = std::make_shared_for_overwrite<uint8_t[]>(size);
    bytes.span_ = {bytes.block_.get(), size};
    return bytes;
  }

  static SharedBytes copy_of(ByteView source) {
    SharedBytes bytes = allocate(source.size());
    if (!source.empty()) std::memcpy(bytes.data(), source.data(), source.size());
    return bytes;
  }

  SharedBytes slice(size_t position, size_t size) const {
    SharedBytes part = *this;
    part.span_ = span_.subspan(position, size);
    return part;
  }

  // The slice that `inner`, a view of these bytes, covers.
  SharedBytes slice(ByteView inner) const {
    return inner.empty() ? SharedBytes() : slice(static_cast<size_t>(inner.data() - data()), inner.size());
  }

  // True when no other holder is left, so the whole block may be written again.
  bool unique() const {
    // Dropping a copy is an acquire, which use_count() alone is not.
    return block_.use_count() == 1 && std::shared_ptr<uint8_t[]>(block_) != nullptr;
  }

  uint8_t* data() const { return span_.data(); }
  size_t size() const { return span_.size(); }
  bool empty() const { return span_.empty(); }
  MutableBytes span() const { return span_; }
  ByteView view() const { return span_; }

 private:
  std::shared_ptr<uint8_t[]> block_;
  MutableBytes span_;
};

}  // namespace millrace
