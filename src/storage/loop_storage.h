#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "io/clock.h"
#include "io/disk.h"
#include "io/loop.h"

namespace millrace::storage {

class SegmentCache;
class PageBudget;

// For one loop.
struct StorageLimits {
  size_t open_files = 1024;       // Best above the number of partitions that are written at once.
  size_t index_bytes = 32 << 20;  // Offset indexes held in memory.
  int64_t cache_bytes = -1;       // Written data left in the page cache; -1: never release any.
};

// What the logs of one loop share. Made anywhere, then used on that loop alone; it outlives its logs.
// The disk must outlive the pool's work.
struct LoopStorage {
  LoopStorage(io::Clock& clock, io::Disk& disk, io::Executor& pool, StorageLimits limits = {});
  ~LoopStorage();

  void set_cache_bytes(int64_t bytes);

  io::Clock& clock;
  io::Disk& disk;
  io::Executor& pool;
  const std::unique_ptr<SegmentCache> segments;
  const std::unique_ptr<PageBudget> pages;
  // Whether the disk that holds a log's folder has room to spare. Unset: always.
  std::function<bool(const std::string& folder)> may_preallocate;
  // How many bytes of that disk are kept free. Rewriting a segment may use half of them.
  std::function<int64_t(const std::string& folder)> reserve_of;
};

}  // namespace millrace::storage
