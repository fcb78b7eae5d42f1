#include "records/validation.h"

#include <algorithm>

#include "records/builder.h"
#include "records/compression.h"
#include "records/imported.h"
#include "records/scan.h"

// The checks run in Kafka's order, so a batch with several faults gets the code that Kafka gives.
namespace millrace::records {
namespace {

// The shortest message of the oldest format. Kafka calls a lesser length corrupt before it looks further.
constexpr int32_t kLeastLengthOfAnyFormat = 14;

// The most bytes that a loop checks, expands or compresses for one batch.
constexpr size_t kLightPlainSize = size_t{2} << 20;
constexpr size_t kLightExpandedSize = size_t{256} << 10;
constexpr size_t kLightConvertedSize = size_t{4} << 10;

Result<> check_framing(ByteView bytes) {
  if (bytes.size() < kBatchPrefixSize)
    return fail(Errc::invalid_record, "the partition's records hold no batch");
  const auto length = load_big_endian<int32_t>(bytes.data() + field::kLength);
  if (length < kLeastLengthOfAnyFormat)
    return fail(Errc::corrupt_batch, "the batch's length of {} is too small", length);
  const size_t size = kBatchPrefixSize + static_cast<size_t>(length);
  const int8_t magic = bytes.size() > field::kMagic ? static_cast<int8_t>(bytes[field::kMagic]) : kMagic;
  if (magic < 0 || magic > kMagic)
    return fail(Errc::corrupt_batch, "the batch has the unknown magic {}", magic);
  if (size > bytes.size()) {
    return fail(Errc::invalid_record, "the batch is cut short at {} of {} bytes", bytes.size(), size);
  }
  if (magic != kMagic) {
    return fail(Errc::invalid_record, "message format {} is not served; use a client that writes format 2",
                magic);
  }
  if (size < kBatchHeaderSize)
    return fail(Errc::corrupt_batch, "the batch's length of {} is too small", length);
  if (size < bytes.size()) {
    return fail(Errc::invalid_record,
                "{} bytes follow the batch; a partition takes exactly one batch in a request",
                bytes.size() - size);
  }
  return {};
}

Result<> check_envelope(BatchView batch, const ValidationRules& rules) {
  if (batch.codec() == Codec::zstd && !rules.allow_zstd) {
    return fail(Errc::unsupported_compression, "zstd needs Produce version 7 or later");
  }
  if (batch.base_offset() != Offset(0)) {
    return fail(Errc::invalid_record, "a produced batch must have base offset 0, not {}",
                batch.base_offset());
  }
  if (batch.size() > rules.max_batch_size) {
    return fail(Errc::batch_too_large, "the batch has {} bytes, and max.message.bytes is {}", batch.size(),
                rules.max_batch_size);
  }
  if (!batch.crc_ok())
    return fail(Errc::corrupt_batch, "the batch does not match its CRC of {}", batch.crc());
  return {};
}

Result<> check_header(BatchView batch) {
  if (batch.record_count() <= 0)
    return fail(Errc::invalid_record, "the batch's record count is {}", batch.record_count());
  if (batch.last_offset_delta() != batch.record_count() - 1) {
    return fail(Errc::invalid_record, "the batch has {} records but a last offset delta of {}",
                batch.record_count(), batch.last_offset_delta());
  }
  if (batch.is_control()) return fail(Errc::invalid_record, "clients may not write control batches");
  if (batch.producer_id().valid() && (batch.base_sequence() < 0 || batch.producer_epoch() < 0)) {
    return fail(Errc::invalid_record, "producer {} sent sequence {} and epoch {}; neither may be negative",
                batch.producer_id(), batch.base_sequence(), batch.producer_epoch());
  }
  if (batch.is_transactional() && !batch.producer_id().valid()) {
    return fail(Errc::invalid_record, "a transactional batch needs a producer id");
  }
  return {};
}

// All that the rules ask about the records, so that the walk itself need not consult them.
struct Summary {
  int64_t min_timestamp = INT64_MAX;  // Of the records that have one.
  int64_t max_timestamp = kNoTimestamp;
  size_t largest_record = 0;
  size_t all_records = 0;
  bool all_keyed = true;
};

Result<Summary> summarize(BatchView batch, size_t decompressed_limit) {
  const int64_t base_timestamp = batch.base_timestamp();
  Summary summary;
  int32_t misnumbered = -1;
  MILLRACE_TRY(scan_records(batch, decompressed_limit, [&](int32_t index, RecordOutline record) {
    if (record.offset_delta != index) [[unlikely]] {
      misnumbered = index;
      return false;
    }
    const int64_t timestamp = wrapping_add(base_timestamp, record.timestamp_delta);
    if (timestamp != kNoTimestamp) summary.min_timestamp = std::min(summary.min_timestamp, timestamp);
    summary.max_timestamp = std::max(summary.max_timestamp, timestamp);
    summary.largest_record = std::max(summary.largest_record, record.size);
    summary.all_records += record.size;
    summary.all_keyed &= record.has_key;
    return true;
  }));
  if (misnumbered >= 0) {
    return fail(Errc::invalid_record, "record {0} of the batch does not have offset delta {0}",
                int32_t{misnumbered});
  }
  return summary;
}

// Finds the record that a refusal is about. This second pass keeps the first, which every batch gets, short.
template <typename IsAtFault>
std::unexpected<Error> blame(BatchView batch, IsAtFault is_at_fault, std::unexpected<Error> refusal) {
  MILLRACE_TRY(scan_records(batch, kMaxDecompressedSize, [&](int32_t index, RecordOutline record) {
    if (is_at_fault(record)) refusal.error().element = index;
    return refusal.error().element < 0;
  }));
  return refusal;
}

Result<> check_timestamps(BatchView batch, const Summary& summary, const ValidationRules& rules,
                          int64_t now_ms) {
  if (rules.timestamp_type == TimestampType::log_append_time) {
    if (batch.timestamp_type() == TimestampType::create_time) return {};
    return fail(Errc::invalid_timestamp, "a producer may not set the timestamp type to LogAppendTime");
  }
  const auto stamped = [&batch](int64_t timestamp) {
    return [&batch, timestamp](RecordOutline record) {
      return wrapping_add(batch.base_timestamp(), record.timestamp_delta) == timestamp;
    };
  };
  if (__int128{now_ms} - summary.min_timestamp > rules.timestamp_before_max_ms) {
    return blame(
        batch, stamped(summary.min_timestamp),
        fail(Errc::invalid_timestamp,
             "timestamp {} is too far before the broker's time of {}: message.timestamp.before.max.ms is {}",
             summary.min_timestamp, now_ms, rules.timestamp_before_max_ms));
  }
  if (__int128{summary.max_timestamp} - now_ms > rules.timestamp_after_max_ms) {
    return blame(
        batch, stamped(summary.max_timestamp),
        fail(Errc::invalid_timestamp,
             "timestamp {} is too far after the broker's time of {}: message.timestamp.after.max.ms is {}",
             summary.max_timestamp, now_ms, rules.timestamp_after_max_ms));
  }
  return {};
}

Result<> check_records(BatchView batch, const Summary& summary, const ValidationRules& rules,
                       int64_t now_ms) {
  if (batch.codec() != Codec::none && summary.largest_record > rules.max_decompressed_record_size) {
    return fail(Errc::invalid_record,
                "a record decompresses to {} bytes, and max.decompressed.message.bytes is {}",
                summary.largest_record, rules.max_decompressed_record_size);
  }
  MILLRACE_TRY(check_timestamps(batch, summary, rules, now_ms));
  if (rules.compacted && !summary.all_keyed) {
    return blame(
        batch, [](RecordOutline record) { return !record.has_key; },
        fail(Errc::invalid_record, "a compacted topic takes no record without a key"));
  }
  return {};
}

bool needs_conversion(BatchView batch, const ValidationRules& rules) {
  return rules.codec && *rules.codec != batch.codec();
}

Result<SharedBytes> convert(BatchView batch, const ValidationRules& rules) {
  Decompressor source(batch.codec(), batch.body());
  MILLRACE_TRY_VALUE(body, compress(*rules.codec, source, rules.max_batch_size - kBatchHeaderSize));
  return assemble_batch(batch, *rules.codec, body);
}

}  // namespace

Result<SharedBytes> validate_produced(SharedBytes batch, const ValidationRules& rules, int64_t now_ms,
                                      size_t* expanded) {
  if (rules.imported) [[unlikely]] {
    MILLRACE_TRY(validate_imported(BatchView(batch.view()), rules.max_decompressed_batch_size, expanded));
    return batch;
  }
  MILLRACE_TRY(check_framing(batch.view()));
  const BatchView view(batch.view());
  MILLRACE_TRY(check_envelope(view, rules));
  MILLRACE_TRY(check_header(view));
  const size_t limit = std::min(rules.max_decompressed_batch_size, kMaxDecompressedSize);
  const Result<Summary> walked = summarize(view, limit);
  if (expanded != nullptr) {
    *expanded +=
        walked ? walked->all_records : std::min(limit, decompressed_size_bound(view.codec(), view.body()));
  }
  MILLRACE_TRY(walked);
  const Summary& summary = *walked;
  MILLRACE_TRY(check_records(view, summary, rules, now_ms));
  if (needs_conversion(view, rules)) {
    MILLRACE_TRY_VALUE(converted, convert(view, rules));
    batch = std::move(converted);
  }
  // Some clients leave the max timestamp unset, and time lookups and retention rely on it.
  const bool stamped = rules.timestamp_type == TimestampType::log_append_time;
  stamp_timestamp(batch.span(), rules.timestamp_type, stamped ? now_ms : summary.max_timestamp);
  return batch;
}

size_t validation_memory(ByteView batch) {
  if (batch.size() < kBatchHeaderSize) return 0;
  const BatchView view(batch);
  return view.complete() ? decompression_memory(view.codec(), view.body()) : 0;
}

bool is_heavy(ByteView batch, const ValidationRules& rules) {
  // These are refused from the header alone.
  if (batch.size() < kBatchHeaderSize || batch.size() > rules.max_batch_size) return false;
  const BatchView view(batch);
  if (!view.complete()) return false;

  size_t light_size = view.codec() == Codec::none ? kLightPlainSize : kLightExpandedSize;
  if (needs_conversion(view, rules)) light_size = kLightConvertedSize;
  return batch.size() > light_size || decompressed_size_bound(view.codec(), view.body()) > light_size;
}

}  // namespace millrace::records
