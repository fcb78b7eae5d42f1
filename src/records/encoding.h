#pragma once

#include <cstring>

#include "records/builder.h"
#include "records/varint.h"

// Writes records and batch headers into memory that the caller has sized. A key or a value is an optional of
// anything with data() and size(), and a header is anything with such a `value` and a `key`.
namespace millrace::records {

// The most that a record takes beyond its content: length, attributes, timestamp delta and offset delta.
inline constexpr size_t kMaxRecordOverhead = 5 + 1 + 10 + 5;

namespace detail {

inline size_t size_with_length(size_t size) { return varint_size(static_cast<int64_t>(size)) + size; }

template <typename Field>
size_t field_size(const Field& field) {
  return field ? size_with_length(field->size()) : 1;
}

inline uint8_t* write_varint(uint8_t* out, int64_t value) {
  uint64_t raw = zigzag(value);
  for (; raw >= 0x80; raw >>= 7) *out++ = static_cast<uint8_t>(raw | 0x80);
  *out++ = static_cast<uint8_t>(raw);
  return out;
}

template <typename Span>
uint8_t* write_with_length(uint8_t* out, Span bytes) {
  out = write_varint(out, static_cast<int64_t>(bytes.size()));
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

template <typename Field>
uint8_t* write_field(uint8_t* out, const Field& field) {
  return field ? write_with_length(out, *field) : write_varint(out, -1);
}

}  // namespace detail

// The bytes of a record that do not depend on its place in a batch.
template <typename AnyRecord>
size_t content_size(const AnyRecord& record) {
  size_t size = detail::field_size(record.key) + detail::field_size(record.value) +
                varint_size(static_cast<int64_t>(record.headers.size()));
  for (const auto& header : record.headers) {
    size += detail::size_with_length(header.key.size()) + detail::field_size(header.value);
  }
  return size;
}

// `content` is the record's content_size(), and `out` has room for kMaxRecordOverhead more. Gives the end.
template <typename AnyRecord>
uint8_t* write_record(uint8_t* out, const AnyRecord& record, size_t content, int64_t timestamp_delta,
                      int32_t offset_delta) {
  const size_t size = 1 + varint_size(timestamp_delta) + varint_size(offset_delta) + content;
  out = detail::write_varint(out, static_cast<int64_t>(size));
  *out++ = 0;  // Attributes: the format defines none.
  out = detail::write_varint(out, timestamp_delta);
  out = detail::write_varint(out, offset_delta);
  out = detail::write_field(out, record.key);
  out = detail::write_field(out, record.value);
  out = detail::write_varint(out, static_cast<int64_t>(record.headers.size()));
  for (const auto& header : record.headers) {
    out = detail::write_field(detail::write_with_length(out, header.key), header.value);
  }
  return out;
}

// Room for a header, and then `body`.
SharedBytes behind_header(ByteView body);

// Fills in the whole header, CRC included. `batch` is exactly one batch, with its body in the options' codec.
void write_header(MutableBytes batch, const BatchOptions& options, int32_t record_count,
                  int64_t base_timestamp, int64_t max_timestamp);

}  // namespace millrace::records
