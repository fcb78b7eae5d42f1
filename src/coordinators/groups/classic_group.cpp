// A classic group between rebalances: sessions, departures and what is stored.
#include "coordinators/groups/classic_group.h"

#include <algorithm>

namespace millrace::coordinators {

using protocol::ErrorCode;

std::string member_event(const Member& member, std::string_view event,
                         const std::optional<std::string>& reason) {
  if (!reason || reason->empty()) return fmt::format("member {} {}", member.id, event);
  constexpr size_t kMaxReason = 255;
  return fmt::format("member {} {} (its reason: {})", member.id, event, reason->substr(0, kMaxReason));
}

ClassicGroup::ClassicGroup(GroupContext& context, const std::string& id)
    : context_(context), id_(id), phase_(context.deadlines, {GroupTimeout::Kind::phase, id, ""}) {}

void ClassicGroup::restore(Step& step, const Generation& generation) {
  generation_ = generation.number;
  protocol_type_ = generation.protocol_type;
  leader_ = generation.leader.value_or("");
  if (generation.members.empty()) return;

  state_ = State::stable;
  protocol_ = generation.protocol.value_or("");
  for (const StoredMember& stored : generation.members) {
    if (roster_.find(stored.id) != nullptr || roster_.find_instance(stored.instance_id) != nullptr) continue;
    Member& member = roster_.add(context_.deadlines, id_, stored.id, stored.instance_id);
    member.client_id = stored.client_id;
    member.client_host = stored.client_host;
    member.session_timeout = io::Millis(stored.session_timeout_ms);
    member.rebalance_timeout = io::Millis(stored.rebalance_timeout_ms);
    member.assignment = stored.assignment;
    roster_.set_offers(member, {{*protocol_, stored.subscription}});
    renew_session(step, member);
  }
  if (roster_.size() > context_.settings.max_size) rebalance(step, "it is larger than group.max.size");
}

// False, with nothing written, if the record is too large for the log.
bool ClassicGroup::store_generation(Step& step) {
  Generation generation{generation_, protocol_type_, protocol_, std::nullopt, step.wall_ms, {}};
  if (!roster_.empty()) generation.leader = leader_;
  for (const auto& [id, member] : roster_) {
    generation.members.push_back({id, member.instance_id, member.client_id, member.client_host,
                                  static_cast<int32_t>(member.rebalance_timeout.count()),
                                  static_cast<int32_t>(member.session_timeout.count()),
                                  member.metadata_for(*protocol_), member.assignment});
  }
  // Oldest first, which restore() goes by.
  std::ranges::sort(generation.members, {},
                    [this](const StoredMember& one) { return roster_.find(one.id)->arrival; });
  Write write;
  write.push_back(encode_change(GenerationChange{id_, std::move(generation)}));
  if (write.front().size() > step.max_write_bytes) {
    step.notes.push_back(fmt::format(
        "Group {} cannot be stored: it takes {} bytes. Raise max.message.bytes on __consumer_offsets.", id_,
        write.front().size()));
    return false;
  }
  context_.stored.write(step, std::move(write));
  return true;
}

std::expected<Member*, ErrorCode> ClassicGroup::identify(const std::string& member_id,
                                                         const std::optional<std::string>& instance_id,
                                                         int32_t generation) {
  const auto member = roster_.identify(member_id, instance_id);
  if (member && generation != generation_) return std::unexpected(ErrorCode::illegal_generation);
  return member;
}

void ClassicGroup::renew_session(Step& step, Member& member) {
  if (member.join.open() || member.sync.open()) return member.session.clear();
  member.session.set(step.now + member.session_timeout);
}

ErrorCode ClassicGroup::heartbeat(Step& step, const protocol::HeartbeatRequest& request) {
  const auto member = identify(request.member_id, request.group_instance_id, request.generation_id);
  if (!member) return member.error();
  renew_session(step, **member);
  return state_ == State::preparing ? ErrorCode::rebalance_in_progress : ErrorCode::none;
}

ErrorCode ClassicGroup::admit_commit(Step& step, const Committer& committer) {
  if (committer.epoch < 0 && state_ == State::empty) return ErrorCode::none;
  // A producer that names no member relies on its transactional id to fence its zombies.
  if (committer.in_transaction && committer.is_anonymous()) return ErrorCode::none;
  const auto member = identify(committer.member_id, committer.instance_id, committer.epoch);
  if (!member) return member.error();
  if (committer.in_transaction) return ErrorCode::none;
  if (state_ == State::completing) return ErrorCode::rebalance_in_progress;
  renew_session(step, **member);
  return ErrorCode::none;
}

std::vector<ErrorCode> ClassicGroup::leave(Step& step, const std::vector<Leaver>& leavers) {
  std::vector<ErrorCode> errors;
  std::string cause;
  for (const Leaver& leaver : leavers) {
    errors.push_back(ErrorCode::none);
    if (invited_.erase(leaver.member_id) > 0) continue;
    // An administrator names a static member by its instance id alone.
    const Member* named =
        leaver.member_id.empty() ? roster_.find_instance(leaver.group_instance_id) : nullptr;
    const auto member =
        roster_.identify(named != nullptr ? named->id : leaver.member_id, leaver.group_instance_id);
    if (!member) {
      errors.back() = member.error();
      continue;
    }
    if (cause.empty())
      cause = member_event(**member, named != nullptr ? "was removed" : "left", leaver.reason);
    remove(step, **member, ErrorCode::unknown_member_id);
  }
  if (cause.empty()) {
    finish_joining_if_ready(step);
  } else {
    rebalance(step, std::move(cause));
  }
  return errors;
}

void ClassicGroup::remove(Step& step, Member& member, ErrorCode held_requests_get) {
  if (member.join.open()) {
    step.answer(member.join, join_failure(held_requests_get, member.id));
    --held_joins_;
  }
  if (member.sync.open()) step.answer(member.sync, sync_failure(held_requests_get));
  unsynced_.erase(member.id);
  roster_.remove(member);
}

void ClassicGroup::on_timeout(Step& step, const GroupTimeout& timeout) {
  switch (timeout.kind) {
    case GroupTimeout::Kind::session: {
      Member& member = *roster_.find(timeout.member);
      std::string cause =
          member_event(member, fmt::format("sent no heartbeat for {} ms", member.session_timeout.count()));
      remove(step, member, ErrorCode::unknown_member_id);
      return rebalance(step, std::move(cause));
    }
    case GroupTimeout::Kind::invitation:
      invited_.erase(timeout.member);
      return finish_joining_if_ready(step);
    case GroupTimeout::Kind::phase:
      return on_phase_timeout(step);
  }
}

std::string_view ClassicGroup::state_name() const {
  switch (state_) {
    case State::empty:
      return "Empty";
    case State::preparing:
      return "PreparingRebalance";
    case State::completing:
      return "CompletingRebalance";
    case State::stable:
      return "Stable";
  }
  std::unreachable();
}

void ClassicGroup::describe(protocol::DescribeGroupsResponse::Group& description) const {
  description.group_state = state_name();
  description.protocol_type = protocol_type_;
  if (state_ == State::stable) description.protocol_data = *protocol_;
  for (const auto& [id, member] : roster_) {
    auto& described = description.members.emplace_back();
    described.member_id = id;
    described.group_instance_id = member.instance_id;
    described.client_id = member.client_id;
    described.client_host = member.client_host;
    if (state_ == State::stable) described.member_metadata = member.metadata_for(*protocol_);
    described.member_assignment = member.assignment;
  }
}

}  // namespace millrace::coordinators
