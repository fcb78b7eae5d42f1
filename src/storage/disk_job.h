#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "io/disk.h"
#include "storage/segment.h"

namespace millrace::storage {

// One round of a log's background work: planned on the loop, run on the pool, and looked at again on
// the loop. It owns all that it touches. A null `file` is opened by name if need be.
struct DiskJob {
  struct Range {
    Offset base;
    std::shared_ptr<io::File> file;
    uint64_t position = 0;
    uint64_t size = 0;
  };

  struct SegmentWork {
    Offset base;
    std::shared_ptr<io::File> file;
    std::optional<uint32_t> trim_to;
    std::optional<uint64_t> sync_changes;  // Sync it, which settles this many changes.
    std::optional<IndexChunk> offsets;
    std::optional<IndexChunk> times;
    bool indexes_deferred = false;  // Set by run(), which clears a chunk that must wait for a later job.
  };

  // A file that a checkpoint has committed, and the segments whose place it takes.
  struct Swap {
    SegmentSummary segment;
    std::vector<Range> replaced{};
  };

  // After Errc::no_descriptors it may be run again. Other errors stop the log.
  Result<> run(io::Disk& disk);

  std::string folder;
  std::vector<Swap> swaps;
  std::vector<SegmentSummary> discards;  // Swaps that no checkpoint took.
  std::vector<Range> deletions;          // Closing a deleted file frees its blocks, so that happens here too.
  std::optional<Range> preallocation;
  std::vector<Range> write_behind;
  std::vector<SegmentWork> segments;
  bool sync_names = false;
  std::optional<Bytes> checkpoint;
  std::vector<Offset> expired;  // Segments that the checkpoint gives up.
  std::vector<Range> releases;

  std::optional<Error> checkpoint_refused;  // Set by run() on a full disk. The old one still holds.
};

}  // namespace millrace::storage
