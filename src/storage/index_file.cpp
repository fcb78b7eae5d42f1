#include "storage/index_file.h"

#include <algorithm>

#include "base/crc32c.h"

namespace millrace::storage {
namespace {

// The last entry that `accepts`, which holds for a leading run of them; or null.
template <typename Predicate>
const uint8_t* last_entry(ByteView index, size_t entry_size, Predicate accepts) {
  size_t low = 0;
  size_t high = index.size() / entry_size;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (accepts(index.data() + middle * entry_size)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 ? nullptr : index.data() + (low - 1) * entry_size;
}

ByteView entries_below(ByteView index, size_t entry_size, size_t offset_field, int64_t offset) {
  const uint8_t* last = last_entry(index, entry_size, [&](const uint8_t* entry) {
    return load_big_endian<uint32_t>(entry + offset_field) < offset;
  });
  return last == nullptr ? ByteView() : ByteView(index.data(), last + entry_size);
}

}  // namespace

IndexStamp IndexStamp::extended(ByteView more) const {
  if (more.empty()) return *this;
  return {size + static_cast<uint32_t>(more.size()), crc32c(more, crc)};
}

IndexFile IndexFile::holding(ByteView entries) {
  IndexFile index;
  index.held_ = to_bytes(entries);
  return index;
}

std::optional<IndexChunk> IndexFile::next_chunk(bool sync) const {
  sync = sync && synced_size_ < front_.size + held_.size();
  if (exists_ && unwritten().empty() && !sync) return {};
  return IndexChunk{written_.size, to_bytes(unwritten()), sync};
}

void IndexFile::mark_written(const IndexChunk& chunk) {
  written_ = written_.extended(chunk.bytes);
  if (chunk.sync) synced_size_ = written_.size;
  exists_ = true;
}

void IndexFile::drop() {
  held_ = to_bytes(unwritten());
  front_ = written_;
}

void IndexFile::restore(Bytes front) {
  if (front.empty() || front.size() != front_.size) return;
  front.insert(front.end(), held_.begin(), held_.end());
  held_ = std::move(front);
  front_ = {};
}

std::optional<uint32_t> floor_position(ByteView offset_index, int64_t offset, uint64_t position) {
  const uint8_t* found = last_entry(offset_index, kOffsetEntrySize, [&](const uint8_t* entry) {
    return load_big_endian<uint32_t>(entry) <= offset && load_big_endian<uint32_t>(entry + 4) <= position;
  });
  if (found == nullptr) return {};
  return load_big_endian<uint32_t>(found + 4);
}

std::optional<uint32_t> indexed_offset_at(ByteView offset_index, uint64_t position) {
  const uint8_t* found = last_entry(offset_index, kOffsetEntrySize, [&](const uint8_t* entry) {
    return load_big_endian<uint32_t>(entry + 4) <= position;
  });
  if (found == nullptr || load_big_endian<uint32_t>(found + 4) != position) return {};
  return load_big_endian<uint32_t>(found);
}

ByteView offset_entries_around(ByteView offset_index, int64_t offset, uint64_t bytes) {
  const size_t below = offset_entries_below(offset_index, offset + 1).size();
  const ByteView rest = offset_index.subspan(below - std::min(below, kOffsetEntrySize));
  if (below == offset_index.size()) return rest;
  const uint64_t reach =
      load_big_endian<uint32_t>(offset_index.data() + below + 4) + std::min<uint64_t>(bytes, UINT32_MAX);
  return entries_below(rest, kOffsetEntrySize, 4, static_cast<int64_t>(reach) + 1);
}

std::optional<uint32_t> last_offset_before(ByteView time_index, int64_t timestamp) {
  const uint8_t* found = last_entry(time_index, kTimeEntrySize, [&](const uint8_t* entry) {
    return load_big_endian<int64_t>(entry) < timestamp;
  });
  if (found == nullptr) return {};
  return load_big_endian<uint32_t>(found + 8);
}

ByteView offset_entries_below(ByteView offset_index, int64_t offset) {
  return entries_below(offset_index, kOffsetEntrySize, 0, offset);
}

ByteView time_entries_below(ByteView time_index, int64_t offset) {
  return entries_below(time_index, kTimeEntrySize, 8, offset);
}

}  // namespace millrace::storage
