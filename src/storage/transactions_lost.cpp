// Lost offsets may have held a marker, or a transaction's first batch. The batch that stands for them lists
// the transactions that reach into them and are not known to be committed, so that a replica which copies it
// still tells aborted records from committed ones.
#include <algorithm>

#include "records/control.h"
#include "storage/transactions.h"

namespace millrace::storage {

SharedBytes Transactions::lost_batch(Offset from, Offset to, LeaderEpoch epoch) const {
  Bytes batch = to_bytes(records::lost_batch(from, to, epoch).view());
  std::map<ProducerId, Offset> still_open;
  for (const Abort& abort : aborts_) {
    if (abort.marker_offset < from || abort.first_offset >= to) continue;
    if (abort.marker_offset >= to) {
      still_open[abort.producer] = abort.first_offset;
    } else {
      append_fields(batch, abort.producer.value, abort.first_offset.value, abort.marker_offset.value);
    }
  }
  const auto note = [&](ProducerId id, const Standing& standing) {
    if (standing.open_from.valid() && standing.open_from < to) still_open[id] = standing.open_from;
  };
  for (const auto& [id, standing] : standings_) note(id, standing);
  // These markers may yet be cut off.
  for (const Ending& ending : endings_) {
    if (ending.marker >= to) note(ending.producer, ending.before);
  }
  for (const auto& [id, first] : still_open) append_fields(batch, id.value, first.value, Offset().value);

  store_big_endian(batch.data() + records::field::kLength,
                   static_cast<int32_t>(batch.size() - records::kBatchPrefixSize));
  records::stamp_crc(batch);
  return SharedBytes::copy_of(batch);
}

void Transactions::add_lost(records::BatchView batch) {
  std::vector<AbortedTransaction> listed;
  for (FieldReader in(batch.bytes().subspan(records::kBatchHeaderSize)); in.ok() && !in.at_end();) {
    AbortedTransaction each;
    in.read_all(each.producer.value, each.first_offset.value, each.marker_offset.value);
    in.require(each.first_offset.valid() &&
               std::max(each.first_offset, each.marker_offset) <= batch.last_offset());
    if (in.ok()) listed.push_back(each);
  }
  if (listed.empty() && open_.empty()) return;

  newest_ = batch.last_offset();
  const auto set_open_from = [&](ProducerId id, Offset first) {
    Standing& standing = standings_[id];
    endings_.push_back({id, newest_, standing});
    standing.open_from = first;
  };
  for (const auto& [id, standing] : standings_) {
    if (standing.open_from.valid()) set_open_from(id, Offset());
  }
  Offset earliest = batch.next_offset();
  for (const AbortedTransaction& each : listed) earliest = std::min(earliest, each.first_offset);
  for (const AbortedTransaction& each : listed) {
    if (!each.marker_offset.valid()) {
      set_open_from(each.producer, each.first_offset);
    } else if (aborts_.empty() || aborts_.back().marker_offset < each.marker_offset) {
      aborts_.push_back({each, earliest});
    }
  }
  forget_producers([](ProducerId, const Standing& standing) { return !standing.marker.valid(); });
  list_open();
}

}  // namespace millrace::storage
