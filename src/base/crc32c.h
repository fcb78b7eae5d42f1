#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace millrace {

// Pass an earlier result as `so_far` to continue it.
uint32_t crc32c(ByteView bytes, uint32_t so_far = 0);

}  // namespace millrace
