#include "storage/offline/salvager.h"

#include <algorithm>

#include "io/files.h"
#include "storage/file_names.h"
#include "storage/segment.h"

namespace millrace::storage::offline {

Result<Salvager> Salvager::open(io::Disk& disk, const std::string& folder, Setting setting) {
  MILLRACE_TRY_VALUE(file, SegmentFile::open(disk, segment_path(folder, setting.base, kLogSuffix)));
  setting.offset_index =
      io::read_file(disk, segment_path(folder, setting.base, kOffsetIndexSuffix)).value_or(Bytes());
  if (!setting.later_bases.empty()) {
    MILLRACE_TRY_VALUE(
        later, SegmentFile::open(disk, segment_path(folder, setting.later_bases.front(), kLogSuffix)));
    if (const auto first = later.batch_at(0)) setting.later_epoch = first->leader_epoch();
  }
  return Salvager(std::move(file), std::move(setting));
}

Salvager::Claim Salvager::claim_of(records::BatchView header, uint64_t position) {
  return {header.base_offset(), header.next_offset(), header.leader_epoch(), position + header.size()};
}

bool Salvager::is_possible(const Claim& claim, uint64_t position) const {
  // A log that began inside a batch has all of that batch in the segment that is named after its start.
  const Offset lowest = position == 0 ? Offset(0) : at_.next;
  return claim.from >= lowest && claim.to > std::max(claim.from, at_.next) &&
         claim.to - at_.base - 1 <= kMaxSegmentSpan && claim.end_position <= uint64_t{kMaxSegmentSpan} &&
         claim.epoch.valid() && claim.epoch >= at_.epoch;
}

bool Salvager::is_indexed(const Claim& claim, uint64_t position) const {
  const int64_t last = claim.to - at_.base - 1;
  return floor_position(at_.offset_index, last) == position &&
         floor_position(at_.offset_index, last - 1) != position;
}

bool Salvager::is_good(uint64_t position, bool after_damage) {
  const auto header = file_.header_at(position);
  if (!header) return false;
  const Claim claim = claim_of(*header, position);
  if (!is_possible(claim, position) || !file_.batch_at(position)) return false;
  const bool offset_is_sure = claim.from == at_.next || is_indexed(claim, position);
  if (offset_is_sure && claim.epoch == at_.epoch) return true;

  const auto follower = file_.batch_at(claim.end_position);
  const LeaderEpoch epoch_after = follower ? follower->leader_epoch() : at_.later_epoch;
  if (epoch_after.valid() && epoch_after >= at_.epoch && epoch_after < claim.epoch) return false;
  if (offset_is_sure) return true;
  if (follower && claim.from < at_.next) return follower->base_offset() == claim.to;
  if (follower) return follower->base_offset() >= claim.to;
  if (std::ranges::binary_search(at_.later_bases, claim.to)) return true;
  if (claim.from < at_.next) return at_.later_bases.empty();
  // Damage explains a jump; nothing else that is left does.
  return after_damage && (at_.later_bases.empty() || claim.to < at_.later_bases.front());
}

uint64_t Salvager::end_of_damage() {
  // A record may hold what looks like a batch. Inside a damaged batch whose header is the one that was due,
  // only the batch that follows it is believed: then it is the length that is wrong.
  Claim damaged;
  if (const auto header = file_.header_at(at_.position); header && header->base_offset() == at_.next)
    damaged = claim_of(*header, at_.position);
  for (uint64_t position = at_.position + 1; position < file_.size(); ++position) {
    const auto header = file_.header_at(position);
    if (!header || (position < damaged.end_position && header->base_offset() != damaged.to)) continue;
    if (is_good(position, true)) return position;
  }
  return file_.size();
}

std::optional<Piece> Salvager::next() {
  const uint64_t position = at_.position;
  if (position >= file_.size()) return {};
  const bool good = std::exchange(good_is_next_, false) || is_good(position, false);
  const auto batch = good ? file_.batch_at(position) : std::nullopt;
  if (batch) {
    at_.position += batch->size();
    at_.next = batch->next_offset();
    at_.epoch = batch->leader_epoch();
  } else {
    at_.position = end_of_damage();
    good_is_next_ = true;
  }
  return Piece{position, at_.position - position, batch};
}

}  // namespace millrace::storage::offline
