#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "records/reader.h"
#include "storage/log_types.h"
#include "storage/segment_source.h"

// Reads that may wait for the disk. Each works on its own copy of what the loop knew, on the pool.
namespace millrace::storage {

// Up to this size, copying costs less than a sendfile call of its own.
inline constexpr size_t kMemoryReadBytes = 16 << 10;

struct ColdRead {
  struct Found {
    std::shared_ptr<io::File> file;
    Bytes index_front;  // If it had to be loaded.
    Fetched fetched;
    Offset first_offset;
    uint64_t position = 0;
    bool has_records = false;
    bool is_lost = false;  // It is one batch, which stands for lost records.
    bool is_dense = true;  // Every batch has records, and no offset is passed over.
    // Pages from here on may have come from the disk, or damage follows.
    std::optional<uint32_t> disk_from{};
  };

  // Copies only as much of the segment's index as the read can need.
  static ColdRead of(const LogContents& contents, const Segment& segment, const ReadRequest& request);

  // Reads the batches, which leaves them in the page cache, and checks them.
  Result<Found> run(io::Disk& disk);

  SegmentSource source;
  ReadRequest request;
  uint32_t checked_to = 0;                 // As the segment's.
  size_t memory_bytes = kMemoryReadBytes;  // More is given as a range of the file.
};

struct TimeSearch {
  Result<std::optional<records::TimestampedOffset>> run(io::Disk& disk);

  SegmentSource source;
  IndexFile times;
  int64_t timestamp = 0;
  Offset from;
  // If no record from `from` on reaches `timestamp`: take the first with the largest, if it reaches this.
  std::optional<int64_t> else_at_least;
};

}  // namespace millrace::storage
