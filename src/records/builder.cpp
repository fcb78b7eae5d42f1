#include "records/builder.h"

#include <algorithm>

#include "records/compression.h"
#include "records/varint.h"

namespace millrace::records {
namespace {

int64_t length_of(NullableBytes bytes) { return bytes ? static_cast<int64_t>(bytes->size()) : -1; }

size_t encoded_size(NullableBytes bytes) {
  return varint_size(length_of(bytes)) + (bytes ? bytes->size() : 0);
}

void append_field(Bytes& out, NullableBytes bytes) {
  append_varint(out, length_of(bytes));
  if (bytes) out.insert(out.end(), bytes->begin(), bytes->end());
}

}  // namespace

BatchBuilder& BatchBuilder::add(int64_t timestamp, NullableBytes key, NullableBytes value,
                                std::span<const Header> headers) {
  if (empty()) base_timestamp_ = timestamp;
  max_timestamp_ = std::max(max_timestamp_, timestamp);
  const auto timestamp_delta =
      static_cast<int64_t>(static_cast<uint64_t>(timestamp) - static_cast<uint64_t>(base_timestamp_));
  const auto header_count = static_cast<int64_t>(headers.size());

  size_t size = 1 + varint_size(timestamp_delta) + varint_size(count_) + encoded_size(key) +
                encoded_size(value) + varint_size(header_count);
  for (const Header& header : headers)
    size += encoded_size(as_bytes(header.key)) + encoded_size(header.value);

  append_varint(body_, static_cast<int64_t>(size));
  body_.push_back(0);  // Attributes: the format defines none.
  append_varint(body_, timestamp_delta);
  append_varint(body_, count_++);
  append_field(body_, key);
  append_field(body_, value);
  append_varint(body_, header_count);
  for (const Header& header : headers) {
    append_field(body_, as_bytes(header.key));
    append_field(body_, header.value);
  }
  return *this;
}

SharedBytes BatchBuilder::build() const {
  const int flags =
      (options_.transactional ? attribute::kTransactional : 0) | (options_.control ? attribute::kControl : 0);
  uint8_t header[kBatchHeaderSize] = {};
  stamp_base_offset(header, options_.base_offset);
  stamp_leader_epoch(header, options_.leader_epoch);
  store_big_endian(header + field::kMagic, kMagic);
  store_big_endian(header + field::kAttributes, static_cast<uint16_t>(flags));
  store_big_endian(header + field::kLastOffsetDelta, count_ - 1);
  store_big_endian(header + field::kBaseTimestamp, base_timestamp_);
  store_big_endian(header + field::kMaxTimestamp, max_timestamp_);
  store_big_endian(header + field::kProducerId, options_.producer_id.value);
  store_big_endian(header + field::kProducerEpoch, options_.producer_epoch);
  store_big_endian(header + field::kBaseSequence, options_.base_sequence);
  store_big_endian(header + field::kRecordCount, count_);
  if (options_.codec == Codec::none) return assemble_batch(BatchView(header), Codec::none, body_);
  return assemble_batch(BatchView(header), options_.codec, compress(options_.codec, body_));
}

SharedBytes assemble_batch(BatchView header, Codec codec, ByteView body) {
  SharedBytes batch = SharedBytes::allocate(kBatchHeaderSize + body.size());
  std::copy_n(header.header_bytes().begin(), kBatchHeaderSize, batch.data());
  std::copy(body.begin(), body.end(), batch.data() + kBatchHeaderSize);
  store_big_endian(batch.data() + field::kLength, static_cast<int32_t>(batch.size() - kBatchPrefixSize));
  store_big_endian(
      batch.data() + field::kAttributes,
      static_cast<uint16_t>((header.attributes() & ~attribute::kCodecMask) | static_cast<int>(codec)));
  stamp_crc(batch.span());
  return batch;
}

}  // namespace millrace::records
