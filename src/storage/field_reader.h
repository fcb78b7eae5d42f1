#pragma once

#include <concepts>

#include "base/bytes.h"

namespace millrace::storage {

// Big-endian integers, one after another. Past the end it gives zeros and ok() turns false.
class FieldReader {
 public:
  explicit FieldReader(ByteView bytes) : rest_(bytes) {}

  template <std::integral T>
  void read(T& field) {
    ok_ = ok_ && rest_.size() >= sizeof field;
    field = ok_ ? load_big_endian<T>(rest_.data()) : 0;
    if (ok_) rest_ = rest_.subspan(sizeof field);
  }

  template <std::integral... T>
  void read_all(T&... fields) {
    (read(fields), ...);
  }

  // The number of items that follow, each at least a byte long.
  uint32_t read_count() {
    uint32_t count = 0;
    read(count);
    require(count <= rest_.size());
    return ok_ ? count : 0;
  }

  void require(bool condition) { ok_ = ok_ && condition; }
  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

 private:
  ByteView rest_;
  bool ok_ = true;
};

template <std::integral... T>
void append_fields(Bytes& out, T... fields) {
  (append_big_endian(out, fields), ...);
}

}  // namespace millrace::storage
