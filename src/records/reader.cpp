#include "records/reader.h"

#include "records/record_stream.h"
#include "records/scan.h"

namespace millrace::records {
namespace {

TimestampedOffset locate(BatchView batch, int64_t timestamp_delta, int32_t offset_delta) {
  const bool stamped = batch.timestamp_type() == TimestampType::log_append_time;
  return {stamped ? batch.max_timestamp() : wrapping_add(batch.base_timestamp(), timestamp_delta),
          Offset(wrapping_add(batch.base_offset().value, offset_delta))};
}

NullableBytes bytes_at(ByteView record, Extent extent) {
  if (extent.size < 0) return std::nullopt;
  return record.subspan(extent.position, static_cast<size_t>(extent.size));
}

Result<> require_complete(BatchView batch) {
  if (!batch.complete()) return fail(Errc::corrupt_batch, "the batch is cut short or has a damaged header");
  return {};
}

}  // namespace

Result<> for_each_record(BatchView batch, const std::function<void(const Record&)>& visit) {
  MILLRACE_TRY(require_complete(batch));
  RecordStream stream(batch.codec(), batch.body());
  Bytes scratch;
  std::vector<Extent> extents;
  std::vector<Header> headers;
  for (int32_t index = 0; index < batch.record_count(); ++index) {
    const ByteView bytes = stream.read_bytes(stream.read_size(), scratch);
    if (stream.failed()) return stream.failure(index);

    RecordStream fields(Codec::none, bytes);
    extents.clear();
    const RecordLayout layout = fields.read_fields(bytes.size(), &extents);
    if (fields.failed()) return fields.failure(index);

    headers.clear();
    for (size_t key = 0; key < extents.size(); key += 2) {
      headers.push_back({as_text(*bytes_at(bytes, extents[key])), bytes_at(bytes, extents[key + 1])});
    }
    const auto [timestamp, offset] = locate(batch, layout.timestamp_delta, layout.offset_delta);
    visit({offset, timestamp, bytes_at(bytes, layout.key), bytes_at(bytes, layout.value), headers});
  }
  return stream.finish(batch.record_count());
}

Result<std::optional<TimestampedOffset>> find_first_at_or_after(BatchView batch, int64_t timestamp,
                                                                Offset from) {
  MILLRACE_TRY(require_complete(batch));
  std::optional<TimestampedOffset> found;
  MILLRACE_TRY(scan_records(batch, kMaxDecompressedSize, [&](int32_t, RecordOutline record) {
    const TimestampedOffset here = locate(batch, record.timestamp_delta, record.offset_delta);
    if (here.timestamp >= timestamp && here.offset >= from) found = here;
    return !found;
  }));
  return found;
}

Result<std::optional<TimestampedOffset>> find_max_timestamp(BatchView batch, std::optional<Offset> from) {
  MILLRACE_TRY(require_complete(batch));
  std::optional<TimestampedOffset> found;
  MILLRACE_TRY(scan_records(batch, kMaxDecompressedSize, [&](int32_t, RecordOutline record) {
    const TimestampedOffset here = locate(batch, record.timestamp_delta, record.offset_delta);
    if (from && here.offset < *from) return true;
    if (!found || here.timestamp > found->timestamp) found = here;
    return true;
  }));
  return found;
}

}  // namespace millrace::records
