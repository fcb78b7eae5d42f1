#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "records/reader.h"
#include "storage/index_loader.h"
#include "storage/log_types.h"
#include "storage/segment.h"

// Reads that may wait for the disk. Each works on its own copy of what the loop knew, on the pool.
namespace millrace::storage {

// Up to this size, copying costs less than a sendfile call of its own.
inline constexpr size_t kMemoryReadBytes = 16 << 10;

struct SegmentSource {
  std::string path() const;
  Result<> open(io::Disk& disk);
  // Makes one of the open segment's indexes whole in memory.
  Result<> load(io::Disk& disk, IndexKind kind, IndexFile& index) const;

  std::string folder;
  SegmentSummary segment;
  std::shared_ptr<io::File> file;  // Null if it is not open.
};

struct ColdRead {
  struct Found {
    std::shared_ptr<io::File> file;
    Bytes index_front;  // If it had to be loaded.
    Fetched fetched;
    Offset first_offset;
    uint64_t position = 0;
    bool stopped_at_damage = false;
  };

  // Reads the batches, which leaves them in the page cache, and checks their CRCs.
  Result<Found> run(io::Disk& disk);

  SegmentSource source;
  ReadRequest request;
  std::optional<uint32_t> floor;  // Where a batch starts that is not past the wanted one.
  IndexStamp index_front;         // Searched if there is no floor.
};

struct TimeSearch {
  Result<std::optional<records::TimestampedOffset>> run(io::Disk& disk);

  SegmentSource source;
  IndexFile offsets;
  IndexFile times;
  int64_t timestamp = 0;
  Offset from;
  // If no record from `from` on reaches `timestamp`: take the first with the largest, if it reaches this.
  std::optional<int64_t> else_at_least;
};

}  // namespace millrace::storage
