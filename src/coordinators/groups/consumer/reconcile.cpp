// From a raised epoch to new targets, and each member's way to its own.
#include "coordinators/groups/consumer/group.h"

namespace millrace::coordinators {
namespace {

bool has_let_go(const Holdings& revoking, const Partitions* owned) {
  return owned != nullptr && std::ranges::none_of(*owned, [&](const PartitionId& partition) {
           return revoking.contains(partition);
         });
}

}  // namespace

// Returns the record that says so.
Record ConsumerGroup::raise_epoch(Step& step, RebalanceCause cause) {
  if (epoch_ < INT32_MAX) ++epoch_;
  assignment_epoch_ = std::min(assignment_epoch_, epoch_ - 1);
  topics_hash_ = subscriptions_.hash();
  history_.begin(step, std::move(cause));
  return records().epoch(epoch_, topics_hash_);
}

void ConsumerGroup::notice_topics(Step& step) {
  subscriptions_.refresh();
  if (subscriptions_.hash() != topics_hash_ && !subscriptions_.awaits_viewers())
    write_together(step, {raise_epoch(step, {"", "its topics changed"})});
}

// The interval lets members that start together share an assignment, which keeps the work linear in them.
void ConsumerGroup::assign_if_due(Step& step) {
  if (assignment_epoch_ == epoch_) return;
  if (assigned_at_ && step.now < *assigned_at_ + io::Millis(config().consumer_assignment_interval_ms)) return;

  // Static members go by instance id, so that their places outlast their restarts.
  std::vector<Consumer*> order;
  order.reserve(members_.size());
  for (const auto& [instance_id, member] : instances_) order.push_back(member);
  for (auto& [member_id, member] : members_) {
    if (!member.profile.instance_id) order.push_back(&member);
  }
  AssignmentProblem problem{subscriptions_.list_topics(), {}};
  for (const Consumer* member : order)
    problem.members.push_back({member->subscription->second.number, &member->target});
  std::vector<Partitions> targets = assign_partitions(elect_assignor(), problem);

  for (size_t i = 0; i < order.size(); ++i) {
    Consumer& member = *order[i];
    fall_behind(step, member);
    if (!records().fit(member.id, targets[i], step.max_write_bytes)) {
      step.notes.push_back(
          fmt::format("Group {} leaves partitions unassigned: only {} can be stored for member {}. "
                      "Add members, or raise max.message.bytes on __consumer_offsets.",
                      id_, targets[i].size(), member.id));
    }
    if (targets[i] == member.target) continue;
    member.target = std::move(targets[i]);
    write_together(step, {records().target(member.id, member.target)});
  }
  assignment_epoch_ = epoch_;
  assigned_at_ = step.now;
  write_together(step, {records().assignment_epoch(assignment_epoch_, step.wall_ms)});
}

// The one that most members ask for. A tie goes to the earlier in group.consumer.assignors.
config::Assignor ConsumerGroup::elect_assignor() const {
  std::map<std::string_view, size_t> votes;
  for (const auto& [member_id, member] : members_) {
    if (member.profile.assignor) ++votes[*member.profile.assignor];
  }
  return *std::ranges::max_element(context_.settings.broker->group_consumer_assignors, {},
                                   [&](config::Assignor assignor) { return votes[assignor_name(assignor)]; });
}

void ConsumerGroup::reconcile(Step& step, Consumer& member, const Partitions* owned) {
  if (member.settled) return;
  const Subscriptions::Resolved& subscription = member.subscription->second;
  Progress next = member.progress;

  // One revocation ends before the next begins, but a topic that the member no longer wants goes at once.
  if (has_let_go(next.revoking, owned)) next.revoking.clear();
  const bool was_revoking = !next.revoking.empty();
  for (const auto& [partition, epoch] : member.progress.assigned) {
    const bool stays = was_revoking || std::ranges::binary_search(member.target, partition);
    if (!stays || !subscription.covers(partition.topic))
      next.revoking.insert(next.assigned.extract(partition));
  }
  if (has_let_go(next.revoking, owned)) next.revoking.clear();

  next.awaits = false;
  if (next.revoking.empty()) {
    next.epoch = assignment_epoch_;
    for (const PartitionId& partition : member.target) {
      if (next.assigned.contains(partition) || !subscription.covers(partition.topic)) continue;
      if (taken_.contains(partition) && !member.progress.revoking.contains(partition)) {
        next.awaits = true;
      } else {
        next.assigned.emplace(partition, next.epoch);
      }
    }
    member.task.clear();
    if (member.behind_since)
      history_.waited_for(step, member.id, *std::exchange(member.behind_since, std::nullopt));
  } else if (!was_revoking) {
    start_task(step, member);
  }

  if (next != member.progress) {
    next.previous_epoch = member.progress.epoch;
    write_together(step, {records().progress(member.id, next)});
    set_progress(member, std::move(next));
  }
  recount(member);
}

bool ConsumerGroup::can_take_all(const Consumer& member) const {
  return std::ranges::all_of(member.target, [&](const PartitionId& partition) {
    return member.progress.assigned.contains(partition) || !taken_.contains(partition);
  });
}

void ConsumerGroup::set_progress(Consumer& member, Progress progress) {
  for (const Holdings* held : {&member.progress.assigned, &member.progress.revoking}) {
    for (const auto& [partition, epoch] : *held) taken_.erase(partition);
  }
  member.progress = std::move(progress);
  for (const Holdings* held : {&member.progress.assigned, &member.progress.revoking}) {
    for (const auto& [partition, epoch] : *held) taken_.insert(partition);
  }
  recount(member);
}

void ConsumerGroup::fall_behind(Step& step, Consumer& member) {
  if (!member.behind_since) member.behind_since = step.now;
  recount(member);
}

void ConsumerGroup::recount(Consumer& member) {
  if (!member.settled) --unsettled_;
  member.settled = !member.behind_since && !member.progress.awaits && member.progress.revoking.empty();
  if (!member.settled) ++unsettled_;
}

void ConsumerGroup::finish_if_settled(Step& step) {
  if (members_.empty() || (assignment_epoch_ == epoch_ && unsettled_ == 0)) {
    history_.finish(step, id_, "epoch", epoch_, members_.size());
  }
}

}  // namespace millrace::coordinators
