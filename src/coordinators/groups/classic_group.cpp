// A classic group between rebalances: sessions, departures and what is stored.
#include "coordinators/groups/classic_group.h"

#include <algorithm>

#include "coordinators/groups/payloads.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

ClassicGroup::ClassicGroup(GroupContext& context, RebalanceHistory& history, const std::string& id)
    : context_(context),
      history_(history),
      id_(id),
      phase_(context.deadlines, {GroupTimeout::Kind::phase, id, ""}) {}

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
    weigh(member);
    renew_session(step, member);
  }
  if (roster_.size() > context_.settings.max_size) rebalance(step, {"", "it is larger than group.max.size"});
  if (!generation.leader) rebalance(step, {"", "it has returned to the classic protocol"});
}

void ClassicGroup::weigh(Member& member) const {
  member.memory = context_.settings.capacity->lease(id_.size() + member.id.size() + member.client_id.size() +
                                                    size_of(member.offers) + member.assignment.size());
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
  if (committer.epoch() < 0 && state_ == State::empty) return ErrorCode::none;
  // A producer that names no member relies on its transactional id to fence its zombies.
  if (committer.in_transaction && committer.is_anonymous()) return ErrorCode::none;
  const auto member =
      identify(committer.request.member_id, committer.request.group_instance_id, committer.epoch());
  if (!member) return member.error();
  if (committer.in_transaction) return ErrorCode::none;
  if (state_ == State::completing) return ErrorCode::rebalance_in_progress;
  renew_session(step, **member);
  return ErrorCode::none;
}

std::vector<ErrorCode> ClassicGroup::leave(Step& step, const std::vector<Leaver>& leavers) {
  std::vector<ErrorCode> errors;
  std::optional<RebalanceCause> cause;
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
    if (!cause)
      cause = member_event((*member)->id, RebalanceKind::left, named != nullptr ? "was removed" : "left",
                           leaver.reason);
    remove(step, **member, ErrorCode::unknown_member_id);
  }
  if (!cause) {
    finish_joining_if_ready(step);
  } else {
    rebalance(step, std::move(*cause));
  }
  return errors;
}

void ClassicGroup::remove(Step& step, Member& member, ErrorCode held_requests_get) {
  if (member.join.open()) {
    step.answer(member.join, join_failure(held_requests_get, member.id));
    --held_joins_;
  } else {
    history_.waited_for(step, member.id);
  }
  if (member.sync.open()) step.answer(member.sync, sync_failure(held_requests_get));
  unsynced_.erase(member.id);
  roster_.remove(member);
}

void ClassicGroup::on_timeout(Step& step, const GroupTimeout& timeout) {
  switch (timeout.kind) {
    case GroupTimeout::Kind::session: {
      Member& member = *roster_.find(timeout.member);
      RebalanceCause cause =
          member_event(member.id, RebalanceKind::silent,
                       fmt::format("sent no heartbeat for {} ms", member.session_timeout.count()));
      remove(step, member, ErrorCode::unknown_member_id);
      return rebalance(step, std::move(cause));
    }
    case GroupTimeout::Kind::invitation:
      invited_.erase(timeout.member);
      return finish_joining_if_ready(step);
    case GroupTimeout::Kind::phase:
      return on_phase_timeout(step);
    case GroupTimeout::Kind::expiry:
      return;
  }
}

void ClassicGroup::release_requests(Step& step) {
  release_syncs(step, ErrorCode::rebalance_in_progress);
  for (auto& [id, member] : roster_) {
    if (member.join.open()) step.answer(member.join, join_failure(ErrorCode::rebalance_in_progress, id));
  }
}

// Where a subscription cannot be read, any topic may be in use.
std::optional<ReadsTopic> ClassicGroup::topics_read() const {
  if (!roster_.empty() && protocol_type_ != kConsumerProtocolType) return std::nullopt;
  std::set<std::string> topics;
  for (const auto& [id, member] : roster_) {
    const auto subscription =
        read_payload<protocol::ConsumerProtocolSubscription>(member.offers.front().metadata);
    if (!subscription) return [](const std::string&) { return true; };
    topics.insert(subscription->topics.begin(), subscription->topics.end());
  }
  return [topics = std::move(topics)](const std::string& topic) { return topics.contains(topic); };
}

// Once a group has had members, the time counts from when the last one went.
std::optional<ExpiryRule> ClassicGroup::expiry_rule() const {
  if (state_ != State::empty && state_ != State::stable) return std::nullopt;
  std::optional<ReadsTopic> reads = topics_read();
  if (!reads) return std::nullopt;
  ExpiryRule rule{std::move(*reads)};
  const StoredGroup* stored = context_.stored.find(id_);
  if (state_ == State::empty && stored != nullptr && stored->generation &&
      stored->generation->timestamp >= 0) {
    rule.counts_from = stored->generation->timestamp;
  }
  return rule;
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
