#include "base/crc32c.h"

#include <algorithm>

#include <isa-l/crc.h>

namespace millrace {

uint32_t crc32c(ByteView bytes, uint32_t so_far) {
  constexpr size_t kLongestCall = size_t{1} << 30;  // ISA-L takes an int.
  uint32_t state = ~so_far;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kLongestCall);
    state = crc32_iscsi(const_cast<uint8_t*>(bytes.data()), static_cast<int>(size), state);
    bytes = bytes.subspan(size);
  }
  return ~state;
}

}  // namespace millrace
