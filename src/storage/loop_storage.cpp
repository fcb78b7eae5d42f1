#include "storage/loop_storage.h"

#include "storage/page_budget.h"
#include "storage/segment_cache.h"

namespace millrace::storage {

LoopStorage::LoopStorage(io::Clock& clock, io::Disk& disk, io::Executor& pool, StorageLimits limits)
    : clock(clock),
      disk(disk),
      pool(pool),
      segments(std::make_unique<SegmentCache>(limits.open_files, limits.index_bytes)),
      pages(std::make_unique<PageBudget>(limits.cache_bytes)) {}

LoopStorage::~LoopStorage() = default;

void LoopStorage::set_cache_bytes(int64_t bytes) { pages->set_limit(bytes); }

}  // namespace millrace::storage
