#pragma once

#include <optional>

#include "storage/batch_scanner.h"
#include "storage/segment_source.h"

namespace millrace::storage {

// Reads a segment's batches whole and in order, and checks each: its CRC, offset, length and epoch. It holds
// one window and one batch. Blocks; it may move between pool threads from one call to the next.
class SegmentReader {
 public:
  // Starts with the first batch that ends at or after `from`. Does no I/O.
  SegmentReader(io::Disk& disk, SegmentSource source, Offset from = Offset(0))
      : disk_(disk), source_(std::move(source)), from_(from) {}

  // Nothing at the end. The batch lasts until the next call. Errc::corrupt_file names the file and the
  // position of damage. A batch that stands for lost records is returned like any other.
  Result<std::optional<records::BatchView>> next();

  const SegmentSource& source() const { return source_; }
  // Of the batch that next() returned last.
  uint64_t position() const { return position_; }

 private:
  Result<std::optional<records::BatchView>> read_next();

  io::Disk& disk_;
  SegmentSource source_;
  Offset from_;
  SharedBytes window_;
  std::optional<BatchScanner> scanner_;
  Bytes batch_;
  uint64_t position_ = 0;
};

}  // namespace millrace::storage
