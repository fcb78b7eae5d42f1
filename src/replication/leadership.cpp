#include "replication/leadership.h"

#include <algorithm>

namespace millrace::replication {
namespace {

// The high watermark waits for a follower outside the ISR that was level this recently; without that, one
// could never reach the high watermark of a busy leader.
constexpr io::Millis kClosingIn{500};

bool contains(const std::vector<BrokerId>& brokers, BrokerId id) {
  return std::ranges::find(brokers, id) != brokers.end();
}

}  // namespace

Leadership::Leadership(PartitionId id, metadata::Partition state, Offset epoch_start,
                       const FollowerClocks& clocks, FollowerLimits limits)
    : id_(id), state_(std::move(state)), epoch_start_(epoch_start), clocks_(clocks), limits_(limits) {
  track_replicas();
}

void Leadership::track_replicas() {
  std::erase_if(followers_,
                [this](const Follower& follower) { return !contains(state_.replicas, follower.id); });
  for (const BrokerId id : state_.replicas) {
    if (id == state_.leader || std::ranges::find(followers_, id, &Follower::id) != followers_.end()) continue;
    const io::Instant now = clocks_.now_for(id);
    followers_.push_back({.id = id, .fetched_at = now, .caught_up_at = now});
  }
}

bool Leadership::in_isr(BrokerId id) const { return contains(state_.isr, id); }

void Leadership::on_committed(const metadata::Partition& state) {
  if (state.leader_epoch != state_.leader_epoch || state.partition_epoch <= state_.partition_epoch) return;
  state_ = state;
  proposed_.clear();
  asking_ = outcome_unknown_ = hand_over_refused_ = false;
  track_replicas();
  // Whoever is outside now shows afresh that it is fit.
  for (Follower& follower : followers_) follower.closing_in = follower.may_join = false;
}

bool Leadership::on_fetch(const FollowerReport& report, Offset leader_end, Offset high_watermark) {
  const auto found = std::ranges::find(followers_, report.id, &Follower::id);
  if (found == followers_.end() || report.epoch < found->epoch) return false;
  Follower& follower = *found;
  const io::Instant now = clocks_.now_for(report.id);
  const bool level = report.end_offset >= leader_end;
  const bool keeping_pace =
      follower.leader_end_at_fetch.valid() && report.end_offset >= follower.leader_end_at_fetch;
  if (level || keeping_pace)
    follower.caught_up_at = std::max(follower.caught_up_at, level ? now : follower.fetched_at);
  follower.epoch = report.epoch;
  follower.end_offset = report.end_offset;
  follower.start_offset = report.start_offset;
  follower.leader_end_at_fetch = leader_end;
  follower.fetched_at = now;

  const bool candidate = report.eligible && !in_isr(report.id);
  const bool was_fit = follower.may_join;
  follower.closing_in = candidate && (level || keeping_pace) && now - follower.caught_up_at < kClosingIn;
  // A new leader's high watermark may be behind what its predecessor committed; its epoch's start is not.
  follower.may_join = candidate && report.end_offset >= std::max(high_watermark, epoch_start_);
  if (follower.may_join) follower.caught_up_at = now;
  return follower.may_join && !was_fit;
}

// One that is fit to join counts from that moment, so that it still is when it is proposed.
bool Leadership::gates_commit(const Follower& follower) const {
  return in_isr(follower.id) || contains(proposed_, follower.id) || follower.may_join || follower.closing_in;
}

Offset Leadership::commit_limit(Offset leader_end) const {
  if (!has_min_isr()) return {};
  Offset limit = leader_end;
  for (const Follower& follower : followers_) {
    if (gates_commit(follower)) limit = std::min(limit, follower.end_offset);
  }
  return limit;
}

bool Leadership::is_silent(const Follower& follower) const {
  return clocks_.now_for(follower.id) - follower.fetched_at > limits_.silence;
}

bool Leadership::is_lagging(const Follower& follower, Offset leader_end) const {
  return follower.end_offset < leader_end &&
         clocks_.now_for(follower.id) - follower.caught_up_at > limits_.lag;
}

bool Leadership::hears_no_follower() const {
  return !followers_.empty() &&
         std::ranges::all_of(followers_, [this](const Follower& each) { return is_silent(each); });
}

// Of two replicas that have lost each other, either may as well go on alone if that is allowed.
bool Leadership::wants_hand_over(bool log_failed) const {
  if (hand_over_refused_ || state_.isr.size() < 2) return false;
  return log_failed || (hears_no_follower() && (state_.isr.size() > 2 || state_.min_isr > 1));
}

std::optional<controller::IsrChange> Leadership::review(Offset leader_end, bool log_failed) {
  for (Follower& follower : followers_) {
    if (follower.closing_in && clocks_.now_for(follower.id) - follower.caught_up_at >= kClosingIn)
      follower.closing_in = false;
    if (follower.may_join && is_silent(follower)) follower.may_join = false;
  }
  if (asking_ || followers_.empty()) return {};

  controller::IsrChange change{id_, state_.leader_epoch, state_.partition_epoch, {{state_.leader, {}}}};
  change.hand_over = wants_hand_over(log_failed);
  // Even a change to the same ISR moves the partition epoch on, which settles an unknown outcome.
  bool worth_asking = change.hand_over || outcome_unknown_;
  for (const Follower& follower : followers_) {
    const bool is_in = in_isr(follower.id);
    const bool healthy = !is_silent(follower) && !is_lagging(follower, leader_end);
    const bool belongs = change.hand_over ? is_in : (is_in ? healthy : follower.may_join);
    worth_asking = worth_asking || belongs != is_in;
    if (belongs) change.isr.push_back({follower.id, follower.epoch});
    if (belongs && !is_in && !contains(proposed_, follower.id)) proposed_.push_back(follower.id);
  }
  if (!worth_asking) return {};
  asking_ = true;
  return change;
}

void Leadership::on_answer(const controller::IsrChange& asked, const Result<metadata::Partition>& answer) {
  if (asked.leader_epoch != state_.leader_epoch || asked.partition_epoch != state_.partition_epoch) return;
  asking_ = false;
  const bool refused = !answer && (answer.error().code == Errc::ineligible_replica ||
                                   answer.error().code == Errc::invalid_request);
  if (refused) {
    hand_over_refused_ = hand_over_refused_ || asked.hand_over;
    for (Follower& follower : followers_) follower.closing_in = follower.may_join = false;
    // An earlier request whose answer was lost may still be granted.
    if (!outcome_unknown_) proposed_.clear();
    return;
  }
  outcome_unknown_ = true;
  if (answer) on_committed(*answer);
}

}  // namespace millrace::replication
