#pragma once

#include "storage/workshop.h"

namespace millrace::storage {

// As Log::needs_trim() and Log::trim().
bool needs_trim(const LogContents& contents, int64_t now_ms, Offset high_watermark);
io::Task<Result<>> trim(Workshop& workshop, Offset high_watermark);

}  // namespace millrace::storage
