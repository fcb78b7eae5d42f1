#include "replication/upkeep/damage_case.h"

#include <algorithm>

namespace millrace::replication {
namespace {

using storage::Damage;

constexpr io::Millis kShortestPause{250};
constexpr io::Millis kLongestPause{60'000};

bool covers(const std::vector<Damage>& known, const Damage& damage) {
  return std::ranges::any_of(
      known, [&](const Damage& each) { return each.from <= damage.from && damage.to <= each.to; });
}

}  // namespace

std::vector<Damage> DamageCase::on_damage(std::vector<Damage> damage) {
  std::vector<Damage> news;
  if (damage == damage_) return news;
  std::ranges::copy_if(damage, std::back_inserter(news),
                       [&](const Damage& each) { return !covers(damage_, each); });
  damage_ = std::move(damage);
  if (!news.empty()) hurry();
  return news;
}

void DamageCase::on_replica_back() { hurry(); }

void DamageCase::hurry() {
  next_try_ = {};
  urgent_ = true;
  failures_ = 0;
  outcome_.reset();
}

bool DamageCase::review(const std::optional<Leading>& leading, io::Instant now) {
  track_blockage(leading, now);
  if (may_give_up(now) && !std::exchange(blockage_->tried_giving_up, true)) {
    next_try_ = {};
    urgent_ = true;
  }
  if (!leading || !should_give_way(*leading, now)) return false;
  gave_way_at_ = now;
  return true;
}

void DamageCase::track_blockage(const std::optional<Leading>& leading, io::Instant now) {
  const auto blocks = [&](const Damage& each) {
    const auto stuck = [&](Offset end) { return each.from <= end && end < each.to; };
    return leading && !each.given_up && std::ranges::any_of(leading->follower_ends, stuck);
  };
  const auto first = std::ranges::find_if(damage_, blocks);
  if (first == damage_.end()) {
    blockage_.reset();
  } else if (!blockage_ || blockage_->epoch != leading->epoch || blockage_->at != first->from) {
    blockage_ = {leading->epoch, first->from, now};
  }
}

bool DamageCase::should_give_way(const Leading& leading, io::Instant now) const {
  if (!leading.has_successor) return false;
  const auto last = std::ranges::find(damage_.rbegin(), damage_.rend(), false, &Damage::given_up);
  if (last == damage_.rend()) return false;
  if (gave_way_at_ && now - *gave_way_at_ < kBetweenHandOvers) return false;
  if (hindered_since_) return now - *hindered_since_ >= kOwnFailureLimit;
  return outcome_ && last->to > leading.in_sync_end;
}

bool DamageCase::may_give_up(io::Instant now) const {
  if (!blockage_ || !outcome_ || outcome_ == Outcome::failed_here) return false;
  return now - blockage_->since >=
         (outcome_ == Outcome::nobody_has_it ? kWaitIfNobodyHasIt : kWaitForUnheard);
}

Offset DamageCase::begin_try(LeaderEpoch epoch, io::Instant now) {
  urgent_ = false;
  next_try_ = io::Instant::max();
  return may_give_up(now) && blockage_->epoch == epoch ? blockage_->at : Offset(INT64_MAX);
}

void DamageCase::end_try(Outcome outcome, io::Instant now) {
  // News that came during the try stands: the try may not have seen it.
  if (urgent_) return;
  if (outcome == Outcome::later) {
    urgent_ = !outcome_ || may_give_up(now);
    next_try_ = now + kShortestPause;
    if (!outcome_ && !hindered_since_) hindered_since_ = now;
    return;
  }
  outcome_ = outcome;
  if (outcome != Outcome::failed_here) {
    hindered_since_.reset();
  } else if (!hindered_since_) {
    hindered_since_ = now;
  }
  next_try_ = now + std::min(kLongestPause, kShortestPause * (1 << std::min(failures_++, 10)));
}

}  // namespace millrace::replication
