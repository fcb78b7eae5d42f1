// A batch as a producer sends it, and as it lies in a log. The first byte picks the topic's rules.

#include "base/check.h"
#include "fuzz/targets.h"
#include "records/builder.h"
#include "records/control.h"
#include "records/filter.h"
#include "records/reader.h"
#include "records/validation.h"

namespace millrace::fuzz {
namespace {

using records::BatchView;
using records::Codec;

constexpr int kCodecs = 5;
constexpr int64_t kNow = 1'700'000'000'000;

records::ValidationRules rules_from(uint8_t choice) {
  records::ValidationRules rules{.compacted = (choice & 8) != 0, .max_decompressed_batch_size = 4 << 20};
  if ((choice & 7) < kCodecs) rules.codec = static_cast<Codec>(choice & 7);
  if ((choice & 16) != 0) rules.timestamp_type = records::TimestampType::log_append_time;
  return rules;
}

std::optional<int32_t> count_records(BatchView batch) {
  int32_t count = 0;
  return records::for_each_record(batch, [&](const records::Record&) { ++count; }) ? std::optional(count)
                                                                                   : std::nullopt;
}

// Whatever was accepted can be read, searched and compacted.
void check_accepted(BatchView batch) {
  MILLRACE_CHECK(batch.crc_ok() && count_records(batch) == batch.record_count());
  MILLRACE_CHECK(records::find_max_timestamp(batch).has_value());
  records::BatchEdit edit{std::vector<bool>(static_cast<size_t>(batch.record_count()))};
  edit.keep.back() = true;
  const Result<SharedBytes> edited = records::edit_batch(batch, edit);
  MILLRACE_CHECK(edited && count_records(BatchView(edited->view())) == 1);
}

void read_batch(ByteView input) {
  Bytes bytes = to_bytes(input.subspan(1));
  // A sender's length and checksum are right, whatever else is wrong.
  if (bytes.size() >= records::kBatchHeaderSize && (input[0] & 32) == 0) {
    store_big_endian(&bytes[records::field::kLength],
                     static_cast<int32_t>(bytes.size() - records::kBatchPrefixSize));
    records::stamp_crc(bytes);
  }
  const records::ValidationRules rules = rules_from(input[0]);
  records::is_heavy(bytes, rules);
  if (const auto accepted = records::validate_produced(SharedBytes::copy_of(bytes), rules, kNow)) {
    check_accepted(BatchView(accepted->view()));
  } else if (const auto stored = BatchView::parse(bytes)) {
    count_records(*stored);
    records::read_marker(*stored);
    std::ignore = records::find_first_at_or_after(*stored, kNow);
    std::ignore = records::scan_keys(*stored, [](const records::KeyedRecord&) { return true; });
  }
}

std::vector<Bytes> batch_seeds() {
  std::vector<Bytes> seeds{joined(7, {to_bytes(records::marker_batch({ProducerId(1), 0, 0}, kNow).view())})};
  const std::array headers{records::Header{"name", as_bytes("value")}, records::Header{"null"}};
  for (uint8_t codec = 0; codec < kCodecs; ++codec) {
    records::BatchBuilder builder({.codec = static_cast<Codec>(codec)});
    builder.add(kNow, as_bytes("key"), as_bytes("value value value value"), headers);
    builder.add(kNow + 1, as_bytes("gone"), std::nullopt);
    for (const uint8_t rules : {7, 0, 4 | 8 | 16})
      seeds.push_back(joined(rules, {to_bytes(builder.build().view())}));
  }
  return seeds;
}

}  // namespace

Target batches_target() { return {"batches", read_batch, batch_seeds}; }

}  // namespace millrace::fuzz
