#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "records/codec.h"

// Kafka's v2 record batch: a fixed header, then the records, compressed as a whole or not at all.
namespace millrace::records {

inline constexpr size_t kBatchHeaderSize = 61;
inline constexpr size_t kBatchPrefixSize = 12;  // Base offset and length, which the length leaves out.
inline constexpr int8_t kMagic = 2;
inline constexpr int64_t kNoTimestamp = -1;

// Where each field of the header starts. The CRC covers everything from the attributes on.
namespace field {
inline constexpr size_t kBaseOffset = 0;
inline constexpr size_t kLength = 8;
inline constexpr size_t kLeaderEpoch = 12;
inline constexpr size_t kMagic = 16;
inline constexpr size_t kCrc = 17;
inline constexpr size_t kAttributes = 21;
inline constexpr size_t kLastOffsetDelta = 23;
inline constexpr size_t kBaseTimestamp = 27;
inline constexpr size_t kMaxTimestamp = 35;
inline constexpr size_t kProducerId = 43;
inline constexpr size_t kProducerEpoch = 51;
inline constexpr size_t kBaseSequence = 53;
inline constexpr size_t kRecordCount = 57;
}  // namespace field

namespace attribute {
inline constexpr uint16_t kCodecMask = 0x07;
inline constexpr uint16_t kLogAppendTime = 0x08;
inline constexpr uint16_t kTransactional = 0x10;
inline constexpr uint16_t kControl = 0x20;
inline constexpr uint16_t kDeleteHorizon = 0x40;
}  // namespace attribute

enum class TimestampType : uint8_t { create_time, log_append_time };

// Wraps on overflow, as Kafka does: both numbers may come from a client or a damaged file.
constexpr int64_t wrapping_add(int64_t left, int64_t right) {
  return static_cast<int64_t>(static_cast<uint64_t>(left) + static_cast<uint64_t>(right));
}

// Reads a batch in bytes that it does not own. The header alone is enough, except where noted.
class BatchView {
 public:
  // `bytes` holds at least kBatchHeaderSize, of any content, and may run past the end of the batch.
  explicit BatchView(ByteView bytes) : bytes_(bytes) {}

  // For bytes not yet trusted: refuses a short header, an impossible length and any other magic.
  static Result<BatchView> parse_header(ByteView bytes);
  // The same, and refuses a batch that is cut short. Does not check the CRC.
  static Result<BatchView> parse(ByteView bytes);

  Offset base_offset() const { return Offset(load<int64_t>(field::kBaseOffset)); }
  int32_t length() const { return load<int32_t>(field::kLength); }
  LeaderEpoch leader_epoch() const { return LeaderEpoch(load<int32_t>(field::kLeaderEpoch)); }
  int8_t magic() const { return load<int8_t>(field::kMagic); }
  uint32_t crc() const { return load<uint32_t>(field::kCrc); }
  uint16_t attributes() const { return load<uint16_t>(field::kAttributes); }
  int32_t last_offset_delta() const { return load<int32_t>(field::kLastOffsetDelta); }
  int64_t base_timestamp() const { return load<int64_t>(field::kBaseTimestamp); }
  int64_t max_timestamp() const { return load<int64_t>(field::kMaxTimestamp); }
  ProducerId producer_id() const { return ProducerId(load<int64_t>(field::kProducerId)); }
  int16_t producer_epoch() const { return load<int16_t>(field::kProducerEpoch); }
  int32_t base_sequence() const { return load<int32_t>(field::kBaseSequence); }
  int32_t record_count() const { return load<int32_t>(field::kRecordCount); }

  // Of the whole batch, according to the header.
  size_t size() const { return kBatchPrefixSize + load<uint32_t>(field::kLength); }
  Offset last_offset() const { return Offset(wrapping_add(base_offset().value, last_offset_delta())); }
  Offset next_offset() const { return Offset(wrapping_add(last_offset().value, 1)); }
  // Sequences go from INT32_MAX on to 0. -1 when the batch has none.
  int32_t last_sequence() const {
    return base_sequence() < 0
               ? -1
               : static_cast<int32_t>((int64_t{base_sequence()} + last_offset_delta()) & INT32_MAX);
  }

  // Three bits: in a batch that was never validated it may be none of the enumerators.
  Codec codec() const { return static_cast<Codec>(attributes() & attribute::kCodecMask); }
  TimestampType timestamp_type() const {
    return has(attribute::kLogAppendTime) ? TimestampType::log_append_time : TimestampType::create_time;
  }
  bool is_transactional() const { return has(attribute::kTransactional); }
  bool is_control() const { return has(attribute::kControl); }
  bool has_delete_horizon() const { return has(attribute::kDeleteHorizon); }

  // The magic is 2 and the length covers a header.
  bool header_ok() const {
    return magic() == kMagic && length() >= static_cast<int32_t>(kBatchHeaderSize - kBatchPrefixSize);
  }
  // The header is sound and the view holds all of the batch.
  bool complete() const { return header_ok() && size() <= bytes_.size(); }
  // False as well when the batch is not complete.
  bool crc_ok() const;

  ByteView header_bytes() const { return bytes_.first(kBatchHeaderSize); }
  // These need a complete batch.
  ByteView bytes() const { return bytes_.first(size()); }
  ByteView body() const { return bytes().subspan(kBatchHeaderSize); }

 private:
  template <typename T>
  T load(size_t position) const {
    return load_big_endian<T>(bytes_.data() + position);
  }
  bool has(uint16_t flag) const { return (attributes() & flag) != 0; }

  ByteView bytes_;
};

// The two fields that the log assigns lie outside the CRC.
inline void stamp_base_offset(MutableBytes batch, Offset offset) {
  store_big_endian(batch.data() + field::kBaseOffset, offset.value);
}

inline void stamp_leader_epoch(MutableBytes batch, LeaderEpoch epoch) {
  store_big_endian(batch.data() + field::kLeaderEpoch, epoch.value);
}

// Sets the timestamp type and the max timestamp, and a new CRC if that changed anything. With
// log-append time, the max timestamp is the time of every record. `batch` is exactly one batch.
void stamp_timestamp(MutableBytes batch, TimestampType type, int64_t max_timestamp);

// Recomputes the CRC. `batch` is exactly one batch.
void stamp_crc(MutableBytes batch);

// The complete batches at the front of a buffer: `for (BatchView batch : Batches(bytes))`. Ends at
// the first that is cut short or has an unsound header. Does not check CRCs.
class Batches {
 public:
  struct End {};

  class Iterator {
   public:
    explicit Iterator(ByteView rest) : rest_(rest) {}

    BatchView operator*() const { return BatchView(BatchView(rest_).bytes()); }
    Iterator& operator++() {
      rest_ = rest_.subspan(BatchView(rest_).size());
      return *this;
    }
    bool operator==(End) const { return rest_.size() < kBatchHeaderSize || !BatchView(rest_).complete(); }

   private:
    ByteView rest_;
  };

  explicit Batches(ByteView bytes) : bytes_(bytes) {}

  Iterator begin() const { return Iterator(bytes_); }
  End end() const { return {}; }

  // How many bytes those batches cover.
  size_t size_in_bytes() const;

 private:
  ByteView bytes_;
};

}  // namespace millrace::records
