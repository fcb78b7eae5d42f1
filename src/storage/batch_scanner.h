#pragma once

#include <array>
#include <cstdint>

#include "base/result.h"
#include "io/disk.h"
#include "records/batch.h"
#include "storage/epoch_history.h"

namespace millrace::storage {

// Large enough that scanning on the pool also prefetches in few calls.
inline constexpr size_t kScanWindow = 256 << 10;
inline constexpr size_t kPageSize = 4096;

// Where a batch starts in a segment's file, and the offset that the batches before it have reached, if that
// is known.
struct Place {
  uint64_t position = 0;
  Offset offset;
};

// Whether an error of a read speaks of the file's bytes, rather than of the process.
inline bool means_damage(const Error& error) {
  return error.code == Errc::corrupt_file || error.code == Errc::io_failure || error.code == Errc::not_found;
}

// Walks the batches of a segment file through a window of fixed size, whatever their lengths claim.
// Errc::corrupt_file says what is wrong at position(); the caller knows the file's name.
//
// The CRC leaves out a batch's offset and epoch. So the offset must go on from the batch before, or have an
// index entry that vouches for it, and the epoch must be the one that the log knows for that offset.
class BatchScanner {
 public:
  struct Extent {
    Offset base;  // Of the segment.
    uint64_t from = 0;
    uint64_t to = 0;
    Offset first_offset = Offset();  // Of the batch at `from`, if known.
    Offset end = Offset();           // The offset at `to`, if known.
    // These two outlive the scanner.
    ByteView index{};
    const EpochHistory* epochs = nullptr;
    bool index_in_doubt = false;  // Its entries count only where they agree.
    bool takes_any_gap = false;
  };

  BatchScanner(io::File& file, MutableBytes window, Extent extent);

  // For a loop: from now on, fail rather than wait for the disk or read more than a few times.
  void never_wait() { cached_reads_left_ = kCachedReads; }

  bool at_end() const { return place_.position >= extent_.to; }
  uint64_t position() const { return place_.position; }
  Place place() const { return place_; }
  void move_to(Place place) { place_ = place; }

  // The header of the batch at position(), valid until the next call of header().
  Result<records::BatchView> header();
  // These follow a header() that succeeded.
  bool vouched() const { return vouched_; }  // The index has its position and its last offset.
  Result<> check_crc();
  // All of the batch, with its CRC checked. It lies in `buffer` or in the window, until the next read.
  Result<records::BatchView> whole(Bytes& buffer);
  void advance();

  // At least `wanted` bytes from `position` on, until the next read.
  Result<ByteView> bytes_at(uint64_t position, size_t wanted);
  // Whether the bytes there begin with that offset.
  bool has_offset_at(Place place);

  // Adds the file's name and the position to an error of this scanner.
  std::unexpected<Error> locate(Error error, const std::string& path) const;

 private:
  static constexpr int kCachedReads = 4;
  static constexpr int kMayWait = -1;

  Result<size_t> read_window(uint64_t position, size_t wanted);
  bool has_sound_offsets(records::BatchView batch);
  bool may_begin_below_base(records::BatchView batch);

  io::File& file_;
  MutableBytes window_;
  Extent extent_;
  Place place_;
  bool vouched_ = false;
  uint64_t window_position_ = 0;
  size_t window_size_ = 0;
  int cached_reads_left_ = kMayWait;
  std::array<uint8_t, records::kBatchHeaderSize> header_{};
};

}  // namespace millrace::storage
