#pragma once

#include <array>
#include <cstdint>

#include "base/result.h"
#include "io/disk.h"
#include "records/batch.h"

namespace millrace::storage {

// Large enough that scanning on the pool also prefetches in few calls.
inline constexpr size_t kScanWindow = 256 << 10;

// Walks the batches of a segment file through a window of fixed size, whatever their lengths claim.
// Errc::corrupt_file says what is wrong at position(); the caller knows the file's name.
class BatchScanner {
 public:
  struct Extent {
    Offset base;  // Of the segment.
    uint64_t from = 0;
    uint64_t to = 0;
    Offset first_offset = Offset();  // Of the batch at `from`, if known.
  };

  BatchScanner(io::File& file, MutableBytes window, Extent extent);

  // For a loop: from now on, fail rather than wait for the disk or read more than a few times.
  void never_wait() { cached_reads_left_ = kCachedReads; }

  bool at_end() const { return position_ >= extent_.to; }
  uint64_t position() const { return position_; }

  // The header of the batch at position(), valid until the next call of header().
  Result<records::BatchView> header();
  // These follow a header() that succeeded.
  Result<> check_crc();
  void advance();

  // Adds the file's name and the position to an error of this scanner.
  std::unexpected<Error> locate(Error error, const std::string& path) const;

 private:
  static constexpr int kCachedReads = 4;
  static constexpr int kMayWait = -1;

  // At least `wanted` bytes from `position` on.
  Result<ByteView> bytes_at(uint64_t position, size_t wanted);

  io::File& file_;
  MutableBytes window_;
  Extent extent_;
  uint64_t position_;
  Offset expected_offset_;
  uint64_t window_position_ = 0;
  size_t window_size_ = 0;
  int cached_reads_left_ = kMayWait;
  std::array<uint8_t, records::kBatchHeaderSize> header_{};
};

}  // namespace millrace::storage
