#include "records/record_stream.h"

#include <algorithm>

#include "records/varint.h"

namespace millrace::records {

size_t RecordStream::read_size() {
  const int64_t size = read_varint(32);
  if (size < 0) reject("its size is negative");
  return failed() ? 0 : static_cast<size_t>(size);
}

RecordLayout RecordStream::read_fields(size_t size, std::vector<Extent>* headers) {
  const size_t start = position_;
  const size_t end = start + size;
  RecordLayout layout;
  read_byte();  // Attributes: the format defines none.
  layout.timestamp_delta = read_varint(64);
  layout.offset_delta = static_cast<int32_t>(read_varint(32));
  layout.key = skip_field(start, end);
  layout.value = skip_field(start, end);
  layout.header_count = static_cast<int32_t>(read_varint(32));
  if (layout.header_count < 0) reject("its header count is negative");
  for (int32_t index = 0; index < layout.header_count && !failed(); ++index) {
    const Extent key = skip_field(start, end);
    if (key.size < 0) reject("a header has a null key");
    const Extent value = skip_field(start, end);
    if (headers != nullptr) headers->insert(headers->end(), {key, value});
  }
  if (position_ != end) reject("its fields do not add up to its size");
  return layout;
}

ByteView RecordStream::read_bytes(size_t size, Bytes& scratch) {
  if (size <= piece_.size()) {
    const ByteView bytes = piece_.first(size);
    consume(size);
    return bytes;
  }
  // Grows with the bytes that arrive, not with the size that was claimed.
  scratch.clear();
  while (scratch.size() < size && require_more()) {
    const ByteView part = piece_.first(std::min(size - scratch.size(), piece_.size()));
    scratch.insert(scratch.end(), part.begin(), part.end());
    consume(part.size());
  }
  return scratch;
}

Result<> RecordStream::finish(int32_t count) {
  if (count < 0) return fail(Errc::invalid_record, "the batch's record count is {}", count);
  if (!piece_.empty() || refill()) {
    return fail(Errc::invalid_record, "bytes follow the {} records that the batch declares", count);
  }
  if (failed()) return failure(count);
  return {};
}

std::unexpected<Error> RecordStream::failure(int32_t index) const {
  if (source_error_) return fail(*source_error_);
  return fail(Errc::invalid_record, "record {} of the batch is malformed: {}", index, problem_);
}

bool RecordStream::refill() {
  if (failed()) return false;
  Result<ByteView> piece = source_.next();
  if (!piece) {
    source_error_ = std::move(piece.error());
    reject("it cannot be decompressed");
    return false;
  }
  piece_ = *piece;
  return !piece_.empty();
}

bool RecordStream::require_more() {
  if (!piece_.empty() || refill()) return true;
  reject("the batch ends too soon");
  return false;
}

void RecordStream::reject(const char* problem) {
  if (!failed()) problem_ = problem;
}

uint8_t RecordStream::read_byte() {
  if (!require_more()) return 0;
  const uint8_t byte = piece_.front();
  consume(1);
  return byte;
}

int64_t RecordStream::read_varint(int bits) {
  uint64_t raw = 0;
  for (int shift = 0;; shift += 7) {
    const uint8_t byte = read_byte();
    if (bits - shift < 7 && byte >> (bits - shift) != 0) {
      reject("a number is too long");
      return 0;
    }
    raw |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return unzigzag(raw);
  }
}

Extent RecordStream::skip_field(size_t start, size_t end) {
  const auto size = static_cast<int32_t>(read_varint(32));
  const Extent extent{position_ - start, size};
  const size_t field_end = position_ + static_cast<size_t>(std::max(size, 0));
  if (size < -1) reject("a key or value has a negative size");
  if (field_end > end) reject("a key or value runs past its end");
  while (!failed() && position_ < field_end && require_more())
    consume(std::min(field_end - position_, piece_.size()));
  return extent;
}

}  // namespace millrace::records
