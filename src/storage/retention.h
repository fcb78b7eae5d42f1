#pragma once

#include <cstdint>

#include "storage/log_contents.h"

namespace millrace::storage {

// Where the log would start once retention had taken every segment that it may, oldest first. The end
// offset means that the active segment goes too.
Offset retained_start(const LogContents& contents, int64_t now_ms, Offset high_watermark);

}  // namespace millrace::storage
