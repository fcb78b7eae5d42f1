#include "coordinators/groups/history.h"

#include <algorithm>

namespace millrace::coordinators {
namespace {

constexpr size_t kMaxQuoted = 255;
constexpr io::Millis kSlowAssignment{1000};

io::Millis time_since(const Step& step, io::Instant start) {
  return std::chrono::duration_cast<io::Millis>(step.now - start);
}

void blame_if_slowest(Rebalance& rebalance, const std::string& member, io::Millis wait) {
  if (wait <= rebalance.held_for) return;
  rebalance.held_by = member.substr(0, kMaxQuoted);
  rebalance.held_for = wait;
}

}  // namespace

RebalanceCause member_event(const std::string& member, RebalanceKind kind, std::string_view event,
                            const std::optional<std::string>& reason) {
  RebalanceCause cause{member.substr(0, kMaxQuoted), std::string(event), kind};
  if (reason && !reason->empty())
    cause.event += fmt::format(" (its reason: {})", reason->substr(0, kMaxQuoted));
  return cause;
}

void RebalanceHistory::begin(const Step& step, RebalanceCause cause) {
  if (running_) return;
  running_ = {std::move(cause), step.wall_ms};
  changed_at_ = step.now;
}

void RebalanceHistory::waited_for(const Step& step, const std::string& member, io::Instant since) {
  if (running_) blame_if_slowest(*running_, member, time_since(step, std::max(since, changed_at_)));
}

void RebalanceHistory::finish(Step& step, const std::string& group, std::string_view unit, int32_t epoch,
                              size_t members) {
  if (!running_) return;
  if (finished_.size() == kLength) finished_.erase(finished_.begin());
  Rebalance& done = finished_.emplace_back(*std::exchange(running_, std::nullopt));
  done.took = time_since(step, std::exchange(changed_at_, step.now));
  done.epoch = epoch;
  done.members = members;

  std::string note = fmt::format("Group {} rebalanced to {} {} with {} member{}: ", group, unit, epoch,
                                 members, members == 1 ? "" : "s");
  if (!done.cause.member.empty()) note += fmt::format("member {} ", done.cause.member);
  note += done.cause.event;
  if (done.took > io::Millis::zero()) note += fmt::format("; it took {} ms", done.took.count());
  if (!done.held_by.empty())
    note += fmt::format(", and waited {} ms for member {}", done.held_for.count(), done.held_by);
  step.notes.push_back(std::move(note));
}

std::optional<Rebalance> RebalanceHistory::running(const Step& step) const {
  std::optional<Rebalance> so_far = running_;
  if (so_far) so_far->took = time_since(step, changed_at_);
  return so_far;
}

void RebalanceHistory::on_assigned(Step& step, const std::string& group, const std::string& leader) {
  if (running_ || finished_.empty()) return;
  const io::Millis wait = time_since(step, changed_at_);
  finished_.back().took += wait;
  blame_if_slowest(finished_.back(), leader, wait);
  if (wait < kSlowAssignment) return;
  step.notes.push_back(fmt::format("Group {} waited {} ms for its leader {} to assign generation {}", group,
                                   wait.count(), leader, finished_.back().epoch));
}

}  // namespace millrace::coordinators
