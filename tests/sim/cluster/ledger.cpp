#include "sim/cluster/ledger.h"

#include <algorithm>

#include "records/reader.h"

namespace millrace::sim {

Batch Batch::of(records::BatchView batch) {
  Tag tag = 0;
  const Result<> read = records::for_each_record(batch, [&](const records::Record& record) {
    if (record.key && record.key->size() == sizeof tag) tag = load_big_endian<Tag>(record.key->data());
  });
  return {batch.base_offset(), batch.next_offset(), batch.leader_epoch(), batch.crc(), read ? tag : 0};
}

std::string Batch::to_string() const {
  return fmt::format("write {} at offsets {}-{} in epoch {}", tag, base, end - 1, epoch);
}

std::vector<Tag> ReplicaState::tags() const {
  std::vector<Tag> tags;
  for (const Batch& batch : batches_after(batches, start)) tags.push_back(batch.tag);
  return tags;
}

std::span<const Batch> batches_after(std::span<const Batch> batches, Offset offset) {
  return {std::ranges::upper_bound(batches, offset, {}, &Batch::end), batches.end()};
}

const Batch* Ledger::find(Offset offset) const {
  const auto rest = batches_after(batches, offset);
  return rest.empty() || offset < rest.front().base ? nullptr : &rest.front();
}

const Batch* Ledger::first_lacked(const ReplicaState& replica, Offset limit) const {
  const auto wanted = batches_after(batches, replica.start);
  const auto lacked = std::ranges::mismatch(wanted, batches_after(replica.batches, replica.start)).in1;
  return lacked != wanted.end() && lacked->end <= limit ? &*lacked : nullptr;
}

}  // namespace millrace::sim
