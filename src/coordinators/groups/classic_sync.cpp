// SyncGroup: the leader's assignment is stored, then handed to each member.
#include "coordinators/groups/classic_group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::SyncGroupRequest;
using protocol::SyncGroupResponse;

SyncGroupResponse sync_failure(ErrorCode error) {
  SyncGroupResponse response;
  response.error_code = error;
  return response;
}

void ClassicGroup::sync(Step& step, const SyncGroupRequest& request, SyncReply reply) {
  const auto found = identify(request.member_id, request.group_instance_id, request.generation_id);
  if (!found) return step.answer(reply, sync_failure(found.error()));
  if ((request.protocol_type && request.protocol_type != protocol_type_) ||
      (request.protocol_name && request.protocol_name != protocol_)) {
    return step.answer(reply, sync_failure(ErrorCode::inconsistent_group_protocol));
  }
  if (state_ == State::preparing) return step.answer(reply, sync_failure(ErrorCode::rebalance_in_progress));

  Member& member = **found;
  if (state_ == State::completing && member.id == leader_ && !has_memory_for(step, request))
    return step.answer(reply, sync_failure(ErrorCode::policy_violation));
  unsynced_.erase(member.id);
  if (unsynced_.empty()) phase_.clear();
  if (state_ == State::stable) {
    renew_session(step, member);
    return step.answer(reply, sync_response(member));
  }
  if (member.sync.open()) step.answer(member.sync, sync_failure(ErrorCode::rebalance_in_progress));
  member.sync = std::move(reply);
  renew_session(step, member);
  if (member.id == leader_) assign(step, request);
}

// In a broker that is full, assignments may still be as large as those that they replace.
bool ClassicGroup::has_memory_for(Step& step, const SyncGroupRequest& request) const {
  size_t growth = 0;
  for (const auto& given : request.assignments) growth += given.assignment.size();
  for (const auto& [id, member] : roster_)
    growth -= std::min(growth, std::max(member.assignment.size(), kAlwaysAllowed));
  return growth == 0 || may_grow(step, context_);
}

// A member that the leader leaves out gets an empty assignment.
void ClassicGroup::assign(Step& step, const SyncGroupRequest& request) {
  for (auto& [id, member] : roster_) member.assignment = Bytes();
  for (const auto& given : request.assignments) {
    if (Member* member = roster_.find(given.member_id)) member->assignment = given.assignment;
  }
  for (auto& [id, member] : roster_) weigh(member);
  if (!store_generation(step)) {
    release_syncs(step, ErrorCode::unknown_server_error);
    return rebalance(step, {"", "the last assignment was too large to store"});
  }
  state_ = State::stable;
  history_.on_assigned(step, id_, leader_);
  release_syncs(step, ErrorCode::none);
}

void ClassicGroup::release_syncs(Step& step, ErrorCode error) {
  for (auto& [id, member] : roster_) {
    if (!member.sync.open()) continue;
    step.answer(member.sync, error == ErrorCode::none ? sync_response(member) : sync_failure(error));
    renew_session(step, member);
  }
}

SyncGroupResponse ClassicGroup::sync_response(const Member& member) const {
  SyncGroupResponse response;
  response.protocol_type = protocol_type_;
  response.protocol_name = protocol_;
  response.assignment = member.assignment;
  return response;
}

}  // namespace millrace::coordinators
