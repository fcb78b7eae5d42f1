#include "storage/transactions.h"

#include <algorithm>

#include "records/control.h"

namespace millrace::storage {
namespace {

template <typename Standing, typename Visit>
void visit_standing(Standing& standing, Visit visit) {
  visit(standing.open_from.value, standing.open_epoch, standing.marker.value, standing.marker_epoch,
        standing.coordinator_epoch, standing.marker_timestamp);
}

}  // namespace

void Transactions::add(records::BatchView batch) {
  if (records::is_lost(batch)) return add_lost(batch);
  if (!batch.producer_id().valid()) return;
  if (!batch.is_control()) {
    if (!batch.is_transactional()) return;
    Standing& standing = standings_[batch.producer_id()];
    standing.open_epoch = batch.producer_epoch();
    if (standing.open_from.valid()) return;
    newest_ = standing.open_from = batch.base_offset();
    open_.insert(standing.open_from);
    return;
  }
  const std::optional<records::Marker> marker = records::read_marker(batch);
  if (!marker) return;
  newest_ = batch.base_offset();
  Standing& standing = standings_[marker->producer];
  endings_.push_back({marker->producer, newest_, standing});
  open_.erase(standing.open_from);
  if (standing.open_from.valid() && !marker->commits) {
    aborts_.push_back(
        {{marker->producer, standing.open_from, newest_}, open_.empty() ? newest_ + 1 : *open_.begin()});
  }
  standing = {.marker = newest_,
              .marker_epoch = marker->producer_epoch,
              .coordinator_epoch = marker->coordinator_epoch,
              .marker_timestamp = std::max<int64_t>(batch.max_timestamp(), 0)};
}

const Transactions::Standing* Transactions::find(ProducerId id) const {
  const auto found = standings_.find(id);
  return found == standings_.end() ? nullptr : &found->second;
}

Offset Transactions::stable_offset(Offset high_watermark) const {
  Offset stable = open_.empty() ? high_watermark : std::min(high_watermark, *open_.begin());
  for (auto ending = endings_.rbegin(); ending != endings_.rend() && ending->marker >= high_watermark;
       ++ending) {
    if (ending->before.open_from.valid()) stable = std::min(stable, ending->before.open_from);
  }
  return stable;
}

std::vector<AbortedTransaction> Transactions::aborted_between(Offset from, Offset to) const {
  std::vector<AbortedTransaction> found;
  auto abort = std::partition_point(aborts_.begin(), aborts_.end(),
                                    [&](const Abort& each) { return each.marker_offset < from; });
  for (; abort != aborts_.end(); ++abort) {
    if (abort->first_offset < to)
      found.push_back({abort->producer, abort->first_offset, abort->marker_offset});
    if (abort->stable_after >= to) break;
  }
  std::sort(found.begin(), found.end(),
            [](const auto& left, const auto& right) { return left.first_offset < right.first_offset; });
  return found;
}

std::vector<AbortedTransaction> Transactions::undecided(Offset high_watermark) const {
  std::vector<AbortedTransaction> found;
  for (const Ending& ending : endings_) {
    if (ending.marker >= high_watermark && ending.before.open_from.valid())
      found.push_back({ending.producer, ending.before.open_from, ending.marker});
  }
  for (const auto& [id, standing] : standings_) {
    if (standing.open_from.valid()) found.push_back({id, standing.open_from, Offset(INT64_MAX)});
  }
  return found;
}

std::vector<Offset> Transactions::markers_restored_by_cut(Offset end) const {
  std::vector<Offset> found;
  for (const Ending& ending : endings_) {
    const Offset earlier = ending.before.marker;
    if (ending.marker >= end && earlier.valid() && earlier < end) found.push_back(earlier);
  }
  return found;
}

void Transactions::settle(Offset high_watermark) {
  const auto kept = std::partition_point(endings_.begin(), endings_.end(),
                                         [&](const Ending& each) { return each.marker < high_watermark; });
  if (kept == endings_.begin()) return;
  last_settled_ = (kept - 1)->marker;
  endings_ = std::vector<Ending>(kept, endings_.end());
}

void Transactions::cut(Offset end) {
  if (newest_ < end) return;
  for (; !endings_.empty() && endings_.back().marker >= end; endings_.pop_back())
    standings_[endings_.back().producer] = endings_.back().before;
  while (!aborts_.empty() && aborts_.back().marker_offset >= end) aborts_.pop_back();
  for (auto& [id, standing] : standings_) {
    if (standing.open_from < end) continue;
    standing.open_from = Offset();
    standing.open_epoch = -1;
  }
  forget_producers([](ProducerId, const Standing& standing) { return !standing.marker.valid(); });
  list_open();
  newest_ = end - 1;
}

void Transactions::list_open() {
  open_.clear();
  for (const auto& [id, standing] : standings_) {
    if (standing.open_from.valid()) open_.insert(standing.open_from);
  }
}

void Transactions::forget_before(Offset start) {
  std::erase_if(aborts_, [&](const Abort& each) { return each.marker_offset < start; });
}

void Transactions::forget_aborted(std::vector<Offset> markers) {
  std::sort(markers.begin(), markers.end());
  std::erase_if(aborts_, [&](const Abort& each) {
    return std::binary_search(markers.begin(), markers.end(), each.marker_offset);
  });
}

bool Transactions::forget_producers(const std::function<bool(ProducerId, const Standing&)>& is_over) {
  return std::erase_if(standings_, [&](const auto& entry) {
           return !entry.second.open_from.valid() && is_over(entry.first, entry.second);
         }) > 0;
}

void Transactions::encode(Offset end, Bytes& out) const {
  if (newest_ >= end) {
    Transactions written = *this;
    written.cut(end);
    return written.encode(end, out);
  }
  const auto write = [&](auto... fields) { append_fields(out, fields...); };
  write(last_settled_.value, static_cast<uint32_t>(standings_.size()));
  for (const auto& [id, standing] : standings_) {
    write(id.value);
    visit_standing(standing, write);
  }
  write(static_cast<uint32_t>(endings_.size()));
  for (const Ending& ending : endings_) {
    write(ending.producer.value, ending.marker.value);
    visit_standing(ending.before, write);
  }
  write(static_cast<uint32_t>(aborts_.size()));
  for (const Abort& abort : aborts_)
    write(abort.producer.value, abort.first_offset.value, abort.marker_offset.value,
          abort.stable_after.value);
}

void Transactions::decode(FieldReader& in, Offset end) {
  const auto read = [&](auto&... fields) { in.read_all(fields...); };
  read(last_settled_.value);
  for (uint32_t left = in.read_count(); left > 0 && in.ok(); --left) {
    ProducerId id;
    read(id.value);
    Standing& standing = standings_[id];
    visit_standing(standing, read);
    in.require(standing.open_from < end && standing.marker < end && standing.marker_timestamp >= -1);
  }
  for (uint32_t left = in.read_count(); left > 0 && in.ok(); --left) {
    Ending ending;
    read(ending.producer.value, ending.marker.value);
    visit_standing(ending.before, read);
    in.require(ending.marker < end && (endings_.empty() || endings_.back().marker <= ending.marker));
    endings_.push_back(ending);
  }
  for (uint32_t left = in.read_count(); left > 0 && in.ok(); --left) {
    Abort abort;
    read(abort.producer.value, abort.first_offset.value, abort.marker_offset.value, abort.stable_after.value);
    in.require(abort.marker_offset < end &&
               (aborts_.empty() || aborts_.back().marker_offset < abort.marker_offset));
    aborts_.push_back(abort);
  }
  list_open();
  newest_ = end - 1;
}

}  // namespace millrace::storage
