#include "storage/epoch_history.h"

#include <algorithm>

namespace millrace::storage {

bool EpochHistory::begin(LeaderEpoch epoch, Offset start) {
  if (epoch <= latest()) return false;
  forget_from(start);
  entries_.push_back({epoch, start});
  return true;
}

void EpochHistory::follow(LeaderEpoch epoch, Offset end, Offset base_offset) {
  if (epoch == latest()) return;
  forget_from(end);
  begin(epoch, std::max(end, base_offset));
}

void EpochHistory::forget_from(Offset log_end) {
  while (!entries_.empty() && entries_.back().start >= log_end) entries_.pop_back();
}

std::vector<EpochHistory::Entry>::const_iterator EpochHistory::first_after(Offset offset) const {
  return std::partition_point(entries_.begin(), entries_.end(),
                              [&](const Entry& entry) { return entry.start <= offset; });
}

void EpochHistory::forget_before(Offset log_start) {
  const auto after = first_after(log_start);
  if (after == entries_.begin()) return;
  entries_.erase(entries_.begin(), after - 1);
  entries_.front().start = log_start;
}

LeaderEpoch EpochHistory::epoch_of(Offset offset) const {
  const auto after = first_after(offset);
  return after == entries_.begin() ? LeaderEpoch() : (after - 1)->epoch;
}

EpochEnd EpochHistory::end_of(LeaderEpoch epoch, Offset log_end) const {
  if (!epoch.valid() || epoch > latest()) return {};
  if (epoch == latest()) return {epoch, log_end};
  const auto higher = std::partition_point(entries_.begin(), entries_.end(),
                                           [&](const Entry& entry) { return entry.epoch <= epoch; });
  return {higher == entries_.begin() ? epoch : (higher - 1)->epoch, higher->start};
}

EpochHistory EpochHistory::between(Offset from, Offset to) const {
  const auto after = first_after(from);
  EpochHistory part;
  part.entries_.assign(after == entries_.begin() ? after : after - 1, first_after(to));
  return part;
}

void EpochHistory::encode(Bytes& out) const {
  append_fields(out, static_cast<uint32_t>(entries_.size()));
  for (const Entry& entry : entries_) append_fields(out, entry.epoch.value, entry.start.value);
}

void EpochHistory::decode(FieldReader& in) {
  for (uint32_t left = in.read_count(); left > 0 && in.ok(); --left) {
    Entry entry;
    in.read_all(entry.epoch.value, entry.start.value);
    in.require(begin(entry.epoch, entry.start));
  }
}

}  // namespace millrace::storage
