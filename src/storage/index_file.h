#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace millrace::storage {

// Identifies the first `size` bytes of an index, so that an index file is never trusted unchecked.
struct IndexStamp {
  uint32_t size = 0;
  uint32_t crc = 0;

  IndexStamp extended(ByteView more) const;
  bool operator==(const IndexStamp&) const = default;
};

struct IndexChunk {
  uint32_t position = 0;
  Bytes bytes;
  bool sync = false;
};

// The bytes of one index: a front part that is only in the file, and the rest held in memory, whose
// newest entries are yet to be written. Does no I/O.
class IndexFile {
 public:
  IndexFile() = default;
  explicit IndexFile(IndexStamp stored)
      : front_(stored), written_(stored), synced_size_(stored.size), exists_(true) {}
  // Only for searching.
  static IndexFile holding(ByteView entries);

  template <typename First>
  void add(First first, uint32_t second) {
    append_big_endian(held_, first);
    append_big_endian(held_, second);
  }

  IndexStamp front() const { return front_; }
  ByteView held() const { return held_; }
  IndexStamp stamp() const { return written_.extended(unwritten()); }
  size_t unwritten_size() const { return unwritten().size(); }
  size_t droppable_size() const { return written_.size - front_.size; }

  // What the file lacks, if anything; with `sync`, also what it takes to make the file durable.
  std::optional<IndexChunk> next_chunk(bool sync) const;
  void mark_written(const IndexChunk& chunk);

  // Frees what the file has.
  void drop();
  // Takes the front part back into memory, unless the front has moved since it was read.
  void restore(Bytes front);

 private:
  ByteView unwritten() const { return held().subspan(droppable_size()); }

  IndexStamp front_;
  IndexStamp written_;
  Bytes held_;
  uint32_t synced_size_ = 0;
  bool exists_ = false;
};

// Searches in whole entries. Offsets are relative to the segment's base.
inline constexpr size_t kOffsetEntrySize = 8;
inline constexpr size_t kTimeEntrySize = 12;

// The position of the last indexed batch that ends at or before `offset` and starts at or before `position`.
std::optional<uint32_t> floor_position(ByteView offset_index, int64_t offset, uint64_t position = UINT64_MAX);
// The last offset of the batch at `position`, if that is indexed.
std::optional<uint32_t> indexed_offset_at(ByteView offset_index, uint64_t position);
// The entries from the floor of `offset` to those `bytes` past the batch that holds it.
ByteView offset_entries_around(ByteView offset_index, int64_t offset, uint64_t bytes);
// An offset up to which every timestamp is below `timestamp`.
std::optional<uint32_t> last_offset_before(ByteView time_index, int64_t timestamp);
// The entries whose offsets are below `offset`.
ByteView offset_entries_below(ByteView offset_index, int64_t offset);
ByteView time_entries_below(ByteView time_index, int64_t offset);

}  // namespace millrace::storage
