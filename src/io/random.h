#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/ids.h"

namespace millrace::io {

// Any thread.
class Random {
 public:
  virtual ~Random() = default;

  virtual uint64_t next() = 0;

  uint64_t below(uint64_t bound) { return next() % bound; }

  // Its text never starts with a dash, which tools would take for an option.
  Uuid uuid() {
    Uuid id;
    store_big_endian(id.bytes.data(), next() >> 1);
    store_big_endian(id.bytes.data() + 8, next() | 2);
    return id;
  }
};

}  // namespace millrace::io
