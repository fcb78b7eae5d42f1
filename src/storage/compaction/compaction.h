#pragma once

#include "storage/workshop.h"

namespace millrace::storage {

// As Log::compaction_need() and Log::compact().
double compaction_need(const LogContents& contents, const CompactionBounds& bounds, int64_t now_ms);
io::Task<Result<CompactionReport>> compact(Workshop& workshop, CompactionBounds bounds);

}  // namespace millrace::storage
