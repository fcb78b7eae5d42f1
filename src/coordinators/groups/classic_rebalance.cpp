// From the cause of a rebalance to the start of the next generation.
#include <algorithm>

#include "coordinators/groups/classic_group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::JoinGroupResponse;

// Starts a rebalance, or moves on the one that is under way.
void ClassicGroup::rebalance(Step& step, RebalanceCause cause) {
  if (state_ != State::preparing) {
    if (state_ == State::completing) release_syncs(step, ErrorCode::rebalance_in_progress);
    unsynced_.clear();
    history_.begin(step, std::move(cause));

    const io::Instant limit = step.now + roster_.longest_rebalance_timeout();
    const io::Millis delay = context_.settings.initial_rebalance_delay;
    if (state_ == State::empty && delay > io::Millis::zero()) gathering_until_ = limit;
    gathered_more_ = false;
    phase_.set(gathering_until_ ? std::min(limit, step.now + delay) : limit);
    state_ = State::preparing;
  } else if (!phase_.pending() && held_joins_ > 0) {
    phase_.set(step.now + roster_.longest_rebalance_timeout());
  }
  finish_joining_if_ready(step);
}

void ClassicGroup::finish_joining_if_ready(Step& step) {
  if (state_ != State::preparing) return;
  const bool all_joined = held_joins_ == roster_.size() && invited_.empty() && !gathering_until_;
  if (all_joined || roster_.empty()) finish_joining(step);
}

void ClassicGroup::on_phase_timeout(Step& step) {
  if (gathering_until_) return extend_initial_delay(step);
  if (state_ == State::preparing) return finish_joining(step);
  if (unsynced_.empty()) return;

  RebalanceCause cause = member_event(*unsynced_.begin(), RebalanceKind::slow, "sent no SyncGroup in time");
  while (!unsynced_.empty()) remove(step, *roster_.find(*unsynced_.begin()), ErrorCode::unknown_member_id);
  rebalance(step, std::move(cause));
}

// Members that start together should cause one rebalance, so the wait goes on while more arrive.
void ClassicGroup::extend_initial_delay(Step& step) {
  if (!std::exchange(gathered_more_, false) || step.now >= *gathering_until_) return finish_joining(step);
  phase_.set(std::min(*gathering_until_, step.now + context_.settings.initial_rebalance_delay));
}

void ClassicGroup::finish_joining(Step& step) {
  gathering_until_.reset();
  phase_.clear();

  // A static member that is late keeps its place until its session ends.
  for (auto next = roster_.begin(); next != roster_.end();) {
    Member& member = (next++)->second;
    if (member.join.open()) continue;
    history_.waited_for(step, member.id);
    if (!member.instance_id) remove(step, member, ErrorCode::unknown_member_id);
  }
  if (!roster_.empty() && !elect_leader()) return;  // Until one joins, or their sessions end.

  generation_ = generation_ == INT32_MAX ? 1 : generation_ + 1;
  history_.finish(step, id_, "generation", generation_, roster_.size());
  if (!roster_.empty()) return start_generation(step);
  state_ = State::empty;
  protocol_.reset();
  leader_.clear();
  store_generation(step);
}

std::vector<std::string> ClassicGroup::awaited() const {
  if (state_ == State::completing) return {leader_};
  std::vector<std::string> late;
  if (state_ != State::preparing) return late;
  for (const auto& [id, member] : roster_) {
    if (!member.join.open()) late.push_back(id);
  }
  for (const auto& [id, deadline] : invited_) late.push_back(id);
  return late;
}

// The leader stays if it has joined; otherwise the oldest member that has takes over.
bool ClassicGroup::elect_leader() {
  const Member* leader = roster_.find(leader_);
  if (leader != nullptr && leader->join.open()) return true;
  leader = nullptr;
  for (const auto& [id, member] : roster_) {
    if (member.join.open() && (leader == nullptr || member.arrival < leader->arrival)) leader = &member;
  }
  if (leader != nullptr) leader_ = leader->id;
  return leader != nullptr;
}

void ClassicGroup::start_generation(Step& step) {
  state_ = State::completing;
  protocol_ = roster_.elect_protocol(*roster_.find(leader_));
  held_joins_ = 0;
  for (auto& [id, member] : roster_) {
    unsynced_.insert(unsynced_.end(), id);
    if (!member.join.open()) continue;
    step.answer(member.join, join_response(member, id == leader_));
    renew_session(step, member);
  }
  phase_.set(step.now + roster_.longest_rebalance_timeout());
}

JoinGroupResponse ClassicGroup::join_response(const Member& member, bool with_members) const {
  JoinGroupResponse response;
  response.generation_id = generation_;
  response.protocol_type = protocol_type_;
  response.protocol_name = protocol_;
  response.leader = leader_;
  response.member_id = member.id;
  if (!with_members) return response;
  for (const auto& [id, other] : roster_) {
    auto& listed = response.members.emplace_back();
    listed.member_id = id;
    listed.group_instance_id = other.instance_id;
    listed.metadata = other.metadata_for(*protocol_);
  }
  return response;
}

}  // namespace millrace::coordinators
