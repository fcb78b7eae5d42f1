#include "records/control.h"

#include <array>

#include "records/builder.h"
#include "records/reader.h"

namespace millrace::records {
namespace {

// A marker's key is an int16 version and its type; its value, an int16 version and the coordinator's epoch.
constexpr size_t kMarkerKeySize = 4;
constexpr size_t kMarkerValueSize = 6;
constexpr size_t kAfterMarkerVersion = 2;
constexpr int16_t kAbortMarker = 0;
constexpr int16_t kCommitMarker = 1;

SharedBytes without_records(Offset from, Offset to, LeaderEpoch epoch, bool control) {
  SharedBytes batch = BatchBuilder({.base_offset = from, .leader_epoch = epoch, .control = control}).build();
  store_big_endian(batch.data() + field::kLastOffsetDelta, static_cast<int32_t>(to - from - 1));
  stamp_crc(batch.span());
  return batch;
}

}  // namespace

SharedBytes marker_batch(const Marker& marker, int64_t timestamp) {
  std::array<uint8_t, kMarkerKeySize> key{};
  std::array<uint8_t, kMarkerValueSize> value{};
  store_big_endian(key.data() + kAfterMarkerVersion, marker.commits ? kCommitMarker : kAbortMarker);
  store_big_endian(value.data() + kAfterMarkerVersion, marker.coordinator_epoch);
  return BatchBuilder({.producer_id = marker.producer,
                       .producer_epoch = marker.producer_epoch,
                       .transactional = true,
                       .control = true})
      .add(timestamp, ByteView(key), ByteView(value))
      .build();
}

std::optional<Marker> read_marker(BatchView batch) {
  if (!batch.is_control() || batch.record_count() != 1 || !batch.producer_id().valid()) return {};
  std::optional<Marker> marker;
  const Result<> read = for_each_record(batch, [&](const Record& record) {
    if (!record.key || record.key->size() < kMarkerKeySize) return;
    if (!record.value || record.value->size() < kMarkerValueSize) return;
    const auto type = load_big_endian<int16_t>(record.key->data() + kAfterMarkerVersion);
    if (type != kAbortMarker && type != kCommitMarker) return;
    marker = {batch.producer_id(), batch.producer_epoch(),
              load_big_endian<int32_t>(record.value->data() + kAfterMarkerVersion), type == kCommitMarker};
  });
  return read ? marker : std::nullopt;
}

SharedBytes empty_batch(Offset from, Offset to, LeaderEpoch epoch) {
  return without_records(from, to, epoch, false);
}

SharedBytes lost_batch(Offset from, Offset to, LeaderEpoch epoch) {
  return without_records(from, to, epoch, true);
}

}  // namespace millrace::records
