#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "records/batch.h"
#include "records/record_stream.h"
#include "records/varint.h"

// Checks the structure of every record of a batch while reading none of their keys and values. This
// is the broker's hottest loop. `skim` accepts sound records that lie well inside the bytes at hand,
// and leaves all else, errors included, to RecordStream.
namespace millrace::records {

struct RecordOutline {
  int64_t timestamp_delta;
  int32_t offset_delta;
  bool has_key;
  size_t size;
};

namespace skimming {

// With this much readable past a record's start and end, its varints need no bounds checks: at most
// the attributes and four varints of four bytes are read between two comparisons with its end.
inline constexpr size_t kMargin = 17;
// Stands for a varint of more than four bytes. As a size or a count it is too large for any record.
inline constexpr uint64_t kLongVarint = uint64_t{1} << 40;
inline constexpr uint64_t kNull = zigzag(-1);

// Still in zigzag form, in which an odd number is negative.
[[gnu::always_inline]] inline uint64_t raw_varint(const uint8_t* bytes, size_t& at) {
  uint64_t raw = bytes[at++];
  if (raw < 0x80) return raw;
  raw += (uint64_t{bytes[at++]} << 7) - 0x80;
  if (raw < 0x4000) [[likely]]
    return raw;
  raw += (uint64_t{bytes[at++]} << 14) - 0x4000;
  if (raw < 0x200000) return raw;
  raw += (uint64_t{bytes[at++]} << 21) - 0x200000;
  return raw < 0x10000000 ? raw : kLongVarint;
}

struct IgnoreFields {
  void operator()(Extent /*field*/) const {}
};

// Passes a key or a value. A negative size other than null turns into one too large for any record.
template <typename OnField>
[[gnu::always_inline]] inline bool skip_field(uint64_t raw_size, size_t& at, size_t end, OnField& on_field) {
  on_field(Extent{at, static_cast<int32_t>(unzigzag(raw_size))});
  if (raw_size != kNull) at += std::rotr(raw_size, 1);
  return at <= end;
}

// On success moves `position` past the record. kMargin bytes must be readable at `position`, and
// `limit` is the last place where that holds. `on_field` is told where in `bytes` the key, the value and
// each header's key and value lie, which is true only on success.
template <typename OnField = IgnoreFields>
[[gnu::always_inline]] inline bool skim(const uint8_t* bytes, size_t& position, size_t limit,
                                        RecordOutline& record, OnField on_field = {}) {
  size_t at = position;
  const size_t size = std::rotr(raw_varint(bytes, at), 1);
  const size_t end = at + size;
  if (end > limit) return false;
  ++at;  // Attributes.
  const uint64_t timestamp_delta = raw_varint(bytes, at);
  const uint64_t offset_delta = raw_varint(bytes, at);
  if (timestamp_delta == kLongVarint || offset_delta == kLongVarint) return false;
  const uint64_t key_size = raw_varint(bytes, at);
  if (!skip_field(key_size, at, end, on_field) || !skip_field(raw_varint(bytes, at), at, end, on_field))
    return false;
  for (uint64_t headers = std::rotr(raw_varint(bytes, at), 1); headers > 0; --headers) {
    const uint64_t name_size = raw_varint(bytes, at);
    if (name_size == kNull || !skip_field(name_size, at, end, on_field) ||
        !skip_field(raw_varint(bytes, at), at, end, on_field)) {
      return false;
    }
  }
  if (at != end) return false;
  record = {unzigzag(timestamp_delta), static_cast<int32_t>(unzigzag(offset_delta)), key_size != kNull, size};
  position = end;
  return true;
}

}  // namespace skimming

// Calls `visit(index, outline)` for each record of a complete batch, until it returns false. Inlined
// so that what the visitor gathers stays in registers.
template <typename Visitor>
[[gnu::always_inline]] inline Result<> scan_records(BatchView batch, size_t decompressed_limit,
                                                    Visitor visit) {
  RecordStream stream(batch.codec(), batch.body(), decompressed_limit);
  const int32_t count = batch.record_count();
  for (int32_t index = 0; index < count; ++index) {
    if (const ByteView piece = stream.buffered(); piece.size() > skimming::kMargin) {
      const size_t limit = piece.size() - skimming::kMargin;
      size_t position = 0;
      for (RecordOutline record; index < count && skimming::skim(piece.data(), position, limit, record);
           ++index) {
        if (!visit(index, record)) return {};
      }
      stream.consume(position);
      if (index == count) break;
    }
    const size_t size = stream.read_size();
    const RecordLayout layout = stream.read_fields(size);
    if (stream.failed()) return stream.failure(index);
    if (!visit(index, RecordOutline{layout.timestamp_delta, layout.offset_delta, layout.key.size >= 0, size}))
      return {};
  }
  return stream.finish(count);
}

}  // namespace millrace::records
