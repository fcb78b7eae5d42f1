#include "sim/cluster/ledger.h"

#include <algorithm>

#include "base/crc32c.h"
#include "records/control.h"
#include "records/reader.h"

namespace millrace::sim {
namespace {

Batch::Kind kind_of(records::BatchView batch) {
  if (records::is_lost(batch)) return Batch::Kind::lost;
  return batch.is_transactional() ? Batch::Kind::transactional : Batch::Kind::plain;
}

Tag tag_of(const records::Record& record) {
  const auto header = std::ranges::find(record.headers, kTagHeader, &records::Header::key);
  const records::NullableBytes tag = header == record.headers.end() ? record.key : header->value;
  return tag && tag->size() == sizeof(Tag) ? load_big_endian<Tag>(tag->data()) : 0;
}

}  // namespace

Batch Batch::of(records::BatchView batch) {
  Batch kept{batch.base_offset(), batch.next_offset(), batch.leader_epoch(),  batch.crc(), 0,
             kind_of(batch),      batch.producer_id(), batch.max_timestamp(), batch.size()};
  const Result<> read = records::for_each_record(batch, [&](const records::Record& record) {
    const ByteView key = record.key.value_or(ByteView());
    kept.tag = tag_of(record);
    kept.records.push_back(
        {record.offset, std::string(as_text(key)), !record.value,
         crc32c(record.value.value_or(ByteView())) ^ static_cast<uint32_t>(record.timestamp)});
    // A marker's key is a version and a type, of which 1 is a commit.
    if (batch.is_control() && key.size() == 4) kept.kind = key[3] == 1 ? Kind::commit : Kind::abort;
  });
  if (!read) kept.tag = 0;
  return kept;
}

std::string Batch::to_string() const {
  const std::string what =
      is_marker() ? fmt::format("the {} of producer {}", kind == Kind::commit ? "commit" : "abort", producer)
                  : fmt::format("write {}", tag);
  return fmt::format("{} at offsets {}-{} in epoch {}", kind == Kind::lost ? "a loss" : what, base, end - 1,
                     epoch);
}

std::vector<Tag> ReplicaState::tags() const {
  std::vector<Tag> tags;
  for (const Batch& batch : batches_after(batches, start)) tags.push_back(batch.tag);
  return tags;
}

bool ReplicaState::holds_record(Offset offset) const {
  const auto rest = batches_after(batches, offset);
  return !rest.empty() && std::ranges::binary_search(rest.front().records, offset, {}, &KeptRecord::offset);
}

bool ReplicaState::gave_up(Offset offset) const {
  const auto rest = batches_after(batches, offset);
  return !rest.empty() && rest.front().kind == Batch::Kind::lost && rest.front().base <= offset;
}

std::span<const Batch> batches_after(std::span<const Batch> batches, Offset offset) {
  return {std::ranges::upper_bound(batches, offset, {}, &Batch::end), batches.end()};
}

void Ledger::append(const Batch& batch) {
  batches.push_back(batch);
  if (batch.kind == Batch::Kind::transactional) open_[batch.producer].push_back(batch.base);
  if (batch.is_marker()) {
    for (const Offset ended : open_[batch.producer]) {
      markers_[ended] = batch.base;
      if (find(ended) < &batches[settled_]) note_newest(*find(ended));
    }
    open_.erase(batch.producer);
  }
  settle();
}

void Ledger::delete_below(Offset start) {
  deleted_below = start;
  settle();
}

// A replica that begins afresh knows nothing of the transactions that are open below its start.
void Ledger::settle() {
  for (; settled_ < batches.size(); ++settled_) {
    const Batch& batch = batches[settled_];
    if (batch.kind != Batch::Kind::transactional || markers_.contains(batch.base)) {
      note_newest(batch);
    } else if (batch.end > deleted_below) {
      return;
    }
  }
}

void Ledger::note_newest(const Batch& batch) {
  if (batch.is_marker() || is_aborted(batch.base)) return;
  for (const KeptRecord& record : batch.records) {
    if (KeptRecord& newest = newest_[record.key]; newest.offset < record.offset) newest = record;
  }
}

Offset Ledger::stable(Offset from) const {
  Offset stable = end();
  for (const auto& [producer, bases] : open_) {
    const auto first = std::ranges::find_if(bases, [&](Offset base) { return find(base)->end > from; });
    if (first != bases.end()) stable = std::min(stable, *first);
  }
  return stable;
}

const Batch* Ledger::find(Offset offset) const {
  const auto rest = batches_after(batches, offset);
  return rest.empty() || offset < rest.front().base ? nullptr : &rest.front();
}

const Batch* Ledger::marker_of(Offset offset) const {
  const Batch* batch = markers_.empty() ? nullptr : find(offset);
  const auto marker = batch ? markers_.find(batch->base) : markers_.end();
  return marker == markers_.end() ? nullptr : find(marker->second);
}

bool Ledger::is_aborted(Offset offset) const {
  const Batch* marker = marker_of(offset);
  return marker != nullptr && marker->kind == Batch::Kind::abort;
}

bool Ledger::is_committed(Offset offset) const {
  const Batch* marker = marker_of(offset);
  return marker != nullptr && marker->kind == Batch::Kind::commit;
}

bool Ledger::may_go(const Batch& batch, const KeptRecord& record) const {
  if (settled_ < batches.size() && batch.base >= batches[settled_].base) return false;
  if (batch.kind == Batch::Kind::transactional && !markers_.contains(batch.base)) return false;
  const bool expired = batch.timestamp <= expired_until_ms;
  if (batch.is_marker()) return expired;
  return is_aborted(batch.base) || newest_.at(record.key).offset > record.offset ||
         (record.is_tombstone && expired);
}

bool Ledger::may_go(const Batch& batch) const {
  return compacted &&
         std::ranges::all_of(batch.records, [&](const KeptRecord& record) { return may_go(batch, record); });
}

bool Ledger::is_thinned(const Batch& written, const Batch* held, Offset from) const {
  std::span<const KeptRecord> left;
  if (held != nullptr && !held->records.empty()) {
    const auto header = [](const Batch& batch) {
      return std::tie(batch.base, batch.end, batch.epoch, batch.producer);
    };
    // A committed batch may lose its transactional flag.
    const bool freed = held->kind == Batch::Kind::plain && is_committed(written.base);
    if (header(*held) != header(written) || (held->kind != written.kind && !freed)) return false;
    left = held->records;
  }
  for (const KeptRecord& record : written.records) {
    if (!left.empty() && left.front() == record) {
      left = left.subspan(1);
    } else if (record.offset >= from && !may_go(written, record)) {
      return false;
    }
  }
  return left.empty();
}

const Batch* Ledger::first_lacked(std::span<const Batch> held, Offset from, Offset limit) const {
  held = batches_after(held, from);
  for (const Batch& written : batches_after(batches, from)) {
    if (written.end > limit) break;
    while (!held.empty() && held.front().end <= written.base) held = held.subspan(1);
    const Batch* copy = !held.empty() && held.front().base < written.end ? &held.front() : nullptr;
    if (copy != nullptr && *copy == written) continue;
    if (!compacted || !is_thinned(written, copy, from)) return &written;
  }
  return nullptr;
}

const Batch* Ledger::first_lacked(const ReplicaState& replica, Offset limit) const {
  const Batch* lacked = first_lacked(replica.batches, replica.start, limit);
  while (lacked != nullptr && lacked->end <= deleted_below && replica.gave_up(lacked->end - 1))
    lacked = first_lacked(replica.batches, lacked->end, limit);
  return lacked;
}

const Batch* Ledger::first_orphan(const ReplicaState& replica) const {
  const auto is_gone = [&](Offset offset) {
    return offset < replica.high_watermark && !replica.holds_record(offset);
  };
  for (const Batch& batch : batches_after(replica.batches, replica.start)) {
    if (batch.end > replica.high_watermark) break;
    if (batch.is_marker() || batch.records.empty()) continue;
    const Batch* marker = batch.kind == Batch::Kind::transactional ? marker_of(batch.base) : nullptr;
    if (marker != nullptr && is_gone(marker->base)) return &batch;
    if (is_aborted(batch.base)) continue;
    for (const KeptRecord& record : batch.records) {
      const auto newest = newest_.find(record.key);
      if (record.offset >= replica.start && newest != newest_.end() && newest->second.is_tombstone &&
          newest->second.offset > record.offset && is_gone(newest->second.offset)) {
        return &batch;
      }
    }
  }
  return nullptr;
}

}  // namespace millrace::sim
