#include "records/filter.h"

#include <algorithm>
#include <utility>

// The direct functions need no set-up; their successors load providers and allocate for each key.
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

#include "base/check.h"
#include "records/builder.h"
#include "records/compression.h"
#include "records/record_stream.h"
#include "records/varint.h"

namespace millrace::records {
namespace {

using HeaderBytes = std::array<uint8_t, kBatchHeaderSize>;

// A record as far as its timestamp.
struct RecordFront {
  size_t end = 0;  // A position in the stream.
  uint8_t attributes = 0;
  int64_t timestamp_delta = 0;
};

RecordFront read_front(RecordStream& stream) {
  const size_t size = stream.read_size();
  return {stream.position() + size, stream.read_byte(), stream.read_varint(64)};
}

size_t bytes_left(RecordStream& stream, const RecordFront& record) {
  if (stream.position() <= record.end) return record.end - stream.position();
  stream.reject("its fields run past its size");
  return 0;
}

void skip_rest(RecordStream& stream, const RecordFront& record) {
  stream.pass(bytes_left(stream, record), [](ByteView) {});
}

std::optional<KeyDigest> read_key(RecordStream& stream) {
  const int64_t size = stream.read_varint(32);
  if (size < 0) return std::nullopt;
  SHA256_CTX state;
  SHA256_Init(&state);
  stream.pass(static_cast<size_t>(size),
              [&](ByteView part) { SHA256_Update(&state, part.data(), part.size()); });
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), &state);
  return KeyDigest{load_big_endian<uint64_t>(digest.data()),
                   load_big_endian<uint64_t>(digest.data() + sizeof(uint64_t))};
}

HeaderBytes header_without(BatchView batch, uint16_t flags) {
  HeaderBytes header{};
  std::ranges::copy(batch.header_bytes(), header.begin());
  store_big_endian(header.data() + field::kAttributes, static_cast<uint16_t>(batch.attributes() & ~flags));
  return header;
}

// Copies the kept records, with timestamps relative to the base in `header`, whose other fields it puts
// right.
Result<Bytes> copy_records(BatchView batch, const std::vector<bool>& keep, HeaderBytes& header) {
  if (batch.codec() > Codec::zstd) {
    return fail(Errc::unsupported_compression, "compression codec {} is unknown",
                static_cast<int>(batch.codec()));
  }
  const auto base_timestamp = static_cast<uint64_t>(BatchView(header).base_timestamp());
  RecordStream stream(batch.codec(), batch.body());
  Compressor out(batch.codec());
  Bytes front;
  int32_t count = 0;
  int64_t max_timestamp = kNoTimestamp;
  for (int32_t index = 0; index < batch.record_count(); ++index) {
    const RecordFront record = read_front(stream);
    if (keep[static_cast<size_t>(index)]) {
      const int64_t timestamp = wrapping_add(batch.base_timestamp(), record.timestamp_delta);
      const auto delta = static_cast<int64_t>(static_cast<uint64_t>(timestamp) - base_timestamp);
      const size_t rest = bytes_left(stream, record);
      front.clear();
      append_varint(front, static_cast<int64_t>(1 + varint_size(delta) + rest));
      front.push_back(record.attributes);
      append_varint(front, delta);
      out.write(front);
      stream.pass(rest, [&](ByteView part) { out.write(part); });
      max_timestamp = std::max(max_timestamp, timestamp);
      ++count;
    } else {
      skip_rest(stream, record);
    }
    if (stream.failed()) return stream.failure(index);
  }
  MILLRACE_TRY(stream.finish(batch.record_count()));
  store_big_endian(header.data() + field::kRecordCount, count);
  if (batch.timestamp_type() == TimestampType::create_time)
    store_big_endian(header.data() + field::kMaxTimestamp, max_timestamp);
  return out.finish();
}

}  // namespace

Result<size_t> scan_keys(BatchView batch, const std::function<bool(const KeyedRecord&)>& visit) {
  RecordStream stream(batch.codec(), batch.body());
  for (int32_t index = 0; index < batch.record_count(); ++index) {
    const RecordFront front = read_front(stream);
    const KeyedRecord record{
        .offset = Offset(wrapping_add(batch.base_offset().value, stream.read_varint(32))),
        .key = read_key(stream),
        .has_value = stream.read_varint(32) >= 0};
    skip_rest(stream, front);
    if (record.offset < batch.base_offset() || record.offset > batch.last_offset())
      stream.reject("its offset is outside the batch");
    if (stream.failed()) return stream.failure(index);
    if (!visit(record)) return stream.position();
  }
  MILLRACE_TRY(stream.finish(batch.record_count()));
  return stream.position();
}

Result<SharedBytes> edit_batch(BatchView batch, const BatchEdit& edit) {
  MILLRACE_CHECK(std::cmp_equal(edit.keep.size(), batch.record_count()));
  HeaderBytes header = header_without(batch, edit.leaves_transaction ? attribute::kTransactional : 0);
  if (edit.delete_horizon) {
    store_big_endian(header.data() + field::kAttributes,
                     static_cast<uint16_t>(BatchView(header).attributes() | attribute::kDeleteHorizon));
    store_big_endian(header.data() + field::kBaseTimestamp, *edit.delete_horizon);
  } else if (std::ranges::find(edit.keep, false) == edit.keep.end()) {
    return assemble_batch(BatchView(header), batch.codec(), batch.body());
  }
  MILLRACE_TRY_VALUE(body, copy_records(batch, edit.keep, header));
  return assemble_batch(BatchView(header), batch.codec(), body);
}

SharedBytes emptied_batch(BatchView header) {
  HeaderBytes bytes = header_without(header, attribute::kTransactional | attribute::kDeleteHorizon);
  store_big_endian(bytes.data() + field::kBaseTimestamp, kNoTimestamp);
  store_big_endian(bytes.data() + field::kRecordCount, int32_t{0});
  return assemble_batch(BatchView(bytes), Codec::none, {});
}

}  // namespace millrace::records
