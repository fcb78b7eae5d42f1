// JoinGroup: who is let in, and whether that takes a rebalance.
#include <algorithm>

#include "coordinators/groups/classic_group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::JoinGroupRequest;
using protocol::JoinGroupResponse;

namespace {

constexpr int16_t kFirstVersionWithInvitation = 4;
constexpr int16_t kFirstVersionWithSkipAssignment = 9;

}  // namespace

std::vector<Offer> offers_of(const JoinGroupRequest& request) {
  std::vector<Offer> offers;
  std::set<std::string_view> seen;
  for (const auto& offered : request.protocols) {
    if (seen.insert(offered.name).second) offers.push_back({offered.name, offered.metadata});
  }
  return offers;
}

// As in Kafka, a name and then a UUID: clients tell a static member by that prefix.
std::string new_member_id(std::string_view name, io::Random& random) {
  constexpr size_t kSuffixSize = 37;
  size_t size = std::min(name.size(), protocol::kMaxStringSize - kSuffixSize);
  while (size > 0 && size < name.size() && (name[size] & 0xC0) == 0x80) --size;  // Keep whole characters.
  const uint64_t high = random.next();
  const uint64_t low = random.next();
  return fmt::format("{}-{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", name.substr(0, size), high >> 32,
                     high >> 16 & 0xFFFF, high & 0xFFFF, low >> 48, low & 0xFFFF'FFFF'FFFF);
}

bool needs_invitation(const Caller& caller, const JoinGroupRequest& request) {
  return !request.group_instance_id && caller.version >= kFirstVersionWithInvitation;
}

bool may_grow(Step& step, const GroupContext& context) {
  const std::optional<std::string> lack = context.settings.capacity->lack_of_memory();
  if (lack) step.notes.push_back("A group member is refused. " + *lack);
  return !lack;
}

JoinGroupResponse join_failure(ErrorCode error, std::string member_id) {
  JoinGroupResponse response;
  response.error_code = error;
  response.member_id = std::move(member_id);
  response.protocol_name = std::nullopt;
  return response;
}

void ClassicGroup::join(Step& step, const Caller& caller, const JoinGroupRequest& request, JoinReply reply) {
  Join join{caller, request, offers_of(request), std::move(reply)};
  if (!has_room_for(request)) {
    step.answer(join.reply, join_failure(ErrorCode::group_max_size_reached, ""));
    leave(step, {{.member_id = request.member_id, .reason = "the group is full"}});
    return;
  }
  if (!is_compatible(join)) {
    return step.answer(join.reply, join_failure(ErrorCode::inconsistent_group_protocol, request.member_id));
  }
  if (!has_memory_for(step, join))
    return step.answer(join.reply, join_failure(ErrorCode::policy_violation, request.member_id));
  if (request.member_id.empty()) return join_as_stranger(step, join);
  if (!request.group_instance_id && invited_.erase(request.member_id) > 0) {
    return join_as_new(step, join, request.member_id);
  }
  const auto member = roster_.identify(request.member_id, request.group_instance_id);
  if (!member) return step.answer(join.reply, join_failure(member.error(), request.member_id));
  join_again(step, join, **member);
}

// While preparing, only those who have joined count: the rest may never come back.
bool ClassicGroup::has_room_for(const JoinGroupRequest& request) {
  const Member* member = request.member_id.empty() ? roster_.find_instance(request.group_instance_id)
                                                   : roster_.find(request.member_id);
  if (state_ != State::preparing) return member != nullptr || roster_.size() < context_.settings.max_size;
  return (member != nullptr && member->join.open()) || held_joins_ < context_.settings.max_size;
}

// Members go on rebalancing in a broker that is full, as long as they stay small or do not grow.
bool ClassicGroup::has_memory_for(Step& step, const Join& join) {
  const JoinGroupRequest& request = join.request;
  const Member* member = request.member_id.empty() ? roster_.find_instance(request.group_instance_id)
                                                   : roster_.find(request.member_id);
  if (member != nullptr && size_of(join.offers) <= std::max(size_of(member->offers), kAlwaysAllowed))
    return true;
  return may_grow(step, context_);
}

bool ClassicGroup::is_compatible(const Join& join) const {
  if (roster_.empty()) return !join.request.protocol_type.empty() && !join.offers.empty();
  return join.request.protocol_type == protocol_type_ && roster_.shares_any(join.offers);
}

void ClassicGroup::join_as_stranger(Step& step, Join& join) {
  const std::optional<std::string>& instance_id = join.request.group_instance_id;
  const std::string member_id = new_member_id(instance_id.value_or(join.caller.client_id), context_.random);
  if (Member* old = roster_.find_instance(instance_id)) return join_in_place_of(step, join, *old, member_id);
  if (!needs_invitation(join.caller, join.request)) return join_as_new(step, join, member_id);
  // The round trip keeps a client that times out and retries from leaving a ghost member each time.
  invited_.try_emplace(member_id, context_, id_, member_id,
                       step.now + io::Millis(join.request.session_timeout_ms));
  step.answer(join.reply, join_failure(ErrorCode::member_id_required, member_id));
}

void ClassicGroup::join_as_new(Step& step, Join& join, const std::string& member_id) {
  if (roster_.empty()) protocol_type_ = join.request.protocol_type;
  gathered_more_ = true;
  Member& member = roster_.add(context_.deadlines, id_, member_id, join.request.group_instance_id);
  update(member, join);
  hold_join(step, member, join, RebalanceKind::joined, "joined");
}

void ClassicGroup::join_again(Step& step, Join& join, Member& member) {
  const bool changed = member.offers != join.offers;
  const bool leads = member.id == leader_;
  // A member that missed its answer gets it again. A stable group's leader joins to have topics reassigned.
  if (!changed && (state_ == State::completing || (state_ == State::stable && !leads))) {
    renew_session(step, member);
    return step.answer(join.reply, join_response(member, leads));
  }
  if (!member.join.open()) history_.waited_for(step, member.id);
  update(member, join);
  hold_join(step, member, join, RebalanceKind::asked,
            changed ? "changed its subscription" : "asked for a new assignment");
}

// A static member has restarted. It takes over its old assignment, and the old process is fenced.
void ClassicGroup::join_in_place_of(Step& step, Join& join, Member& old, const std::string& member_id) {
  const std::string known_leader = leader_;
  const uint64_t arrival = old.arrival;
  Bytes assignment = std::move(old.assignment);
  if (old.id == leader_) leader_ = member_id;
  remove(step, old, ErrorCode::fenced_instance_id);

  Member& member = roster_.add(context_.deadlines, id_, member_id, join.request.group_instance_id);
  member.arrival = arrival;
  member.assignment = std::move(assignment);
  update(member, join);
  // While completing, the leader is assigning to the old id.
  if (state_ != State::stable || roster_.elect_protocol(member) != protocol_ || !store_generation(step)) {
    return hold_join(step, member, join, RebalanceKind::joined, "restarted");
  }

  // A leader must not assign anew. One too old to be told so is left to think that it is a follower.
  const bool can_skip = join.caller.version >= kFirstVersionWithSkipAssignment;
  const bool leads = can_skip && member_id == leader_;
  JoinGroupResponse response = join_response(member, leads);
  response.skip_assignment = leads;
  if (!can_skip) response.leader = known_leader;
  renew_session(step, member);
  step.answer(join.reply, std::move(response));
}

void ClassicGroup::update(Member& member, Join& join) {
  member.client_id = join.caller.client_id;
  member.client_host = join.caller.host;
  member.session_timeout = io::Millis(join.request.session_timeout_ms);
  // Version 0 has no rebalance timeout.
  member.rebalance_timeout = join.request.rebalance_timeout_ms < 0
                                 ? member.session_timeout
                                 : io::Millis(join.request.rebalance_timeout_ms);
  roster_.set_offers(member, std::move(join.offers));
  weigh(member);
}

void ClassicGroup::hold_join(Step& step, Member& member, Join& join, RebalanceKind kind,
                             std::string_view event) {
  if (member.join.open()) {
    step.answer(member.join, join_failure(ErrorCode::rebalance_in_progress, member.id));
  } else {
    ++held_joins_;
  }
  member.join = std::move(join.reply);
  renew_session(step, member);
  rebalance(step, member_event(member.id, kind, event, join.request.reason));
}

}  // namespace millrace::coordinators
