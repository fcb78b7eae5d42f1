#include "records/builder.h"

#include <algorithm>

#include "records/compression.h"
#include "records/encoding.h"

namespace millrace::records {

BatchBuilder& BatchBuilder::add(int64_t timestamp, NullableBytes key, NullableBytes value,
                                std::span<const Header> headers) {
  if (empty()) base_timestamp_ = timestamp;
  max_timestamp_ = std::max(max_timestamp_, timestamp);
  const auto timestamp_delta =
      static_cast<int64_t>(static_cast<uint64_t>(timestamp) - static_cast<uint64_t>(base_timestamp_));
  const Record record{.key = key, .value = value, .headers = headers};
  const size_t content = content_size(record);
  const size_t start = body_.size();
  body_.resize(start + content + kMaxRecordOverhead);
  const uint8_t* end = write_record(body_.data() + start, record, content, timestamp_delta, count_++);
  body_.resize(static_cast<size_t>(end - body_.data()));
  return *this;
}

SharedBytes BatchBuilder::build() const {
  SharedBytes batch =
      options_.codec == Codec::none ? behind_header(body_) : behind_header(compress(options_.codec, body_));
  write_header(batch.span(), options_, count_, base_timestamp_, max_timestamp_);
  return batch;
}

SharedBytes behind_header(ByteView body) {
  SharedBytes batch = SharedBytes::allocate(kBatchHeaderSize + body.size());
  std::copy(body.begin(), body.end(), batch.data() + kBatchHeaderSize);
  return batch;
}

void write_header(MutableBytes batch, const BatchOptions& options, int32_t record_count,
                  int64_t base_timestamp, int64_t max_timestamp) {
  const int attributes = (options.transactional ? attribute::kTransactional : 0) |
                         (options.control ? attribute::kControl : 0) | static_cast<int>(options.codec);
  uint8_t* header = batch.data();
  stamp_base_offset(batch, options.base_offset);
  store_big_endian(header + field::kLength, static_cast<int32_t>(batch.size() - kBatchPrefixSize));
  stamp_leader_epoch(batch, options.leader_epoch);
  store_big_endian(header + field::kMagic, kMagic);
  store_big_endian(header + field::kAttributes, static_cast<uint16_t>(attributes));
  store_big_endian(header + field::kLastOffsetDelta, record_count - 1);
  store_big_endian(header + field::kBaseTimestamp, base_timestamp);
  store_big_endian(header + field::kMaxTimestamp, max_timestamp);
  store_big_endian(header + field::kProducerId, options.producer_id.value);
  store_big_endian(header + field::kProducerEpoch, options.producer_epoch);
  store_big_endian(header + field::kBaseSequence, options.base_sequence);
  store_big_endian(header + field::kRecordCount, record_count);
  stamp_crc(batch);
}

SharedBytes assemble_batch(BatchView header, Codec codec, ByteView body) {
  SharedBytes batch = behind_header(body);
  std::copy_n(header.header_bytes().begin(), kBatchHeaderSize, batch.data());
  store_big_endian(batch.data() + field::kLength, static_cast<int32_t>(batch.size() - kBatchPrefixSize));
  store_big_endian(
      batch.data() + field::kAttributes,
      static_cast<uint16_t>((header.attributes() & ~attribute::kCodecMask) | static_cast<int>(codec)));
  stamp_crc(batch.span());
  return batch;
}

}  // namespace millrace::records
