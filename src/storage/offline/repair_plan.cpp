#include "storage/offline/repair_plan.h"

#include <algorithm>

#include "storage/file_names.h"

namespace millrace::storage::offline {

RepairPlan::RepairPlan(Inspection found, Replicas replicas) : found_(std::move(found)), replicas_(replicas) {
  for (size_t segment = 0; segment < found_.segments.size(); ++segment) {
    const std::vector<Flaw>& flaws = found_.segments[segment].flaws;
    const auto first = std::ranges::find_if(flaws, [&](const Flaw& flaw) { return must_cut_at(flaw); });
    if (first != flaws.end()) cut(segment, static_cast<size_t>(first - flaws.begin()));
  }
}

bool RepairPlan::must_cut_at(const Flaw& flaw) const {
  if (flaw.given_up) return false;
  // What follows a tear past the recovery point was never synced, and perhaps no replica has the rest.
  if (found_.saved) return flaw.from >= found_.saved->end_offset();
  // Replicas compare their logs by where each epoch ends, so a guess could make another drop good records.
  const bool epoch_is_known = flaw.epoch_after == std::max(flaw.epoch_before, LeaderEpoch(0));
  // A patch would bring the batches back, but not what they did to the transactions.
  const bool would_guess = !epoch_is_known || found_.has_unsaved_transactions;
  return replicas_ == Replicas::several && flaw.from < flaw.to && would_guess;
}

void RepairPlan::cut(size_t segment, size_t flaw) {
  SegmentFindings& last = found_.segments[segment];
  cut_at_ = last.flaws[flaw].from;
  last.good_size = last.flaws[flaw].position;
  last.flaws.resize(flaw);
  for (; found_.segments.size() > segment + 1; found_.segments.pop_back()) {
    const SegmentFindings& later = found_.segments.back();
    if (!later.missing) found_.surplus.push_back(segment_path(found_.folder, later.base, kLogSuffix));
  }
}

bool RepairPlan::needs_new_file(const SegmentFindings& segment) const {
  return std::ranges::any_of(
      segment.flaws, [&](const Flaw& flaw) { return !flaw.given_up || replicas_ == Replicas::only_this; });
}

bool RepairPlan::may_shorten() const {
  if (!found_.saved || cut_at_.valid()) return true;
  const SegmentFindings& last = found_.segments.back();
  return last.good_size < last.file_size || (last.missing && last.flaws.empty());
}

bool RepairPlan::changes_anything() const {
  return found_.checkpoint_problem || !found_.surplus.empty() ||
         std::ranges::any_of(found_.segments, [&](const SegmentFindings& segment) {
           return needs_new_file(segment) || segment.missing || segment.good_size < segment.file_size ||
                  !segment.bad_indexes.empty();
         });
}

}  // namespace millrace::storage::offline
