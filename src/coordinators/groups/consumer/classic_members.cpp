// Classic members of a consumer group. None leads and none waits for another: a JoinGroup does the work of a
// heartbeat, and the SyncGroup after it fetches the result.
#include "coordinators/groups/consumer/group.h"
#include "coordinators/groups/consumer/migration.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

void ConsumerGroup::join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
                         JoinReply reply) {
  const auto refuse = [&](ErrorCode error) { step.answer(reply, join_failure(error, request.member_id)); };
  auto application = admit_classic(caller, request);
  if (!application) return refuse(application.error());
  const auto said = read_classic_subscription(request.protocols.front().metadata, context_.catalog.image());
  if (!said) return refuse(ErrorCode::inconsistent_group_protocol);
  if (request.member_id.empty() && needs_invitation(caller, request)) {
    if (!may_grow(step, context_)) return refuse(ErrorCode::policy_violation);
    invited_.try_emplace(application->id, context_, id_, application->id,
                         step.now + io::Millis(request.session_timeout_ms));
    return step.answer(reply, join_failure(ErrorCode::member_id_required, application->id));
  }

  application->subscription = said->subscription;
  application->profile.rack_id = said->rack_id;
  const auto enrolled = enrol(step, std::move(*application));
  if (!enrolled) {
    const bool full = enrolled.error().code == ErrorCode::policy_violation;
    return refuse(full ? ErrorCode::policy_violation : ErrorCode::unknown_server_error);
  }
  Consumer* member = *enrolled;
  invited_.erase(member->id);
  assign_if_due(step);
  reconcile(step, *member, &said->owned);
  renew_session(step, *member);
  start_task(step, *member);
  finish_if_settled(step);

  protocol::JoinGroupResponse response;
  response.generation_id = member->progress.epoch;
  response.protocol_type = request.protocol_type;
  response.protocol_name = request.protocols.front().name;
  response.member_id = member->id;
  step.answer(reply, std::move(response));
}

// The members must keep a protocol in common, for the day that the group is classic again.
std::expected<ConsumerGroup::Application, ErrorCode> ConsumerGroup::admit_classic(
    const Caller& caller, const protocol::JoinGroupRequest& request) {
  const std::optional<std::string>& instance_id = request.group_instance_id;
  Consumer* known = instance_id ? find_instance(instance_id) : find(request.member_id);
  if (known == nullptr && is_full()) return std::unexpected(ErrorCode::group_max_size_reached);

  ClassicTerms terms{request.session_timeout_ms, offers_of(request)};
  const auto is_shared = [this](const Offer& offer) {
    const auto found = supporters_.find(offer.name);
    return (found != supporters_.end() ? found->second : 0) == classic_members_;
  };
  if (request.protocol_type != protocol_type() || std::ranges::none_of(terms.offers, is_shared)) {
    return std::unexpected(ErrorCode::inconsistent_group_protocol);
  }
  // One that was removed must learn of it, or it would commit for partitions that it has lost.
  if (!request.member_id.empty() &&
      (instance_id || known != nullptr || !invited_.contains(request.member_id))) {
    const auto member = identify(request.member_id, instance_id);
    if (!member) return std::unexpected(member.error());
    if (!known->profile.classic) return std::unexpected(ErrorCode::unknown_member_id);
  }
  return Application{request.member_id.empty()
                         ? new_member_id(instance_id.value_or(caller.client_id), context_.random)
                         : request.member_id,
                     known,
                     {.instance_id = instance_id,
                      .client_id = caller.client_id,
                      .client_host = caller.host,
                      .rebalance_timeout_ms = request.rebalance_timeout_ms < 0 ? request.session_timeout_ms
                                                                               : request.rebalance_timeout_ms,
                      .classic = std::move(terms)}};
}

std::expected<ConsumerGroup::Consumer*, ErrorCode> ConsumerGroup::identify_classic(
    const std::string& member_id, const std::optional<std::string>& instance_id, int32_t generation) {
  const auto member = identify(member_id, instance_id);
  if (!member) return member;
  if (!(*member)->profile.classic) return std::unexpected(ErrorCode::unknown_member_id);
  if (generation != (*member)->progress.epoch) return std::unexpected(ErrorCode::illegal_generation);
  return member;
}

void ConsumerGroup::sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) {
  const auto found = identify_classic(request.member_id, request.group_instance_id, request.generation_id);
  if (!found) return step.answer(reply, sync_failure(found.error()));
  Consumer& member = **found;
  const Offer& offer = member.profile.classic->offers.front();
  if ((request.protocol_type && request.protocol_type != protocol_type()) ||
      (request.protocol_name && request.protocol_name != offer.name)) {
    return step.answer(reply, sync_failure(ErrorCode::inconsistent_group_protocol));
  }
  // A member that is revoking must be told what to keep, however old its epoch.
  const bool revoking = !member.progress.revoking.empty();
  if (member.behind_since && !revoking)
    return step.answer(reply, sync_failure(ErrorCode::rebalance_in_progress));

  if (!revoking) member.task.clear();
  renew_session(step, member);
  protocol::SyncGroupResponse response;
  response.protocol_type = protocol_type();
  response.protocol_name = offer.name;
  response.assignment = classic_assignment(member.progress.assigned, offer, context_.catalog.image());
  step.answer(reply, std::move(response));
}

ErrorCode ConsumerGroup::heartbeat(Step& step, const protocol::HeartbeatRequest& request) {
  const auto found = identify_classic(request.member_id, request.group_instance_id, request.generation_id);
  if (!found) return found.error();
  Consumer& member = **found;
  renew_session(step, member);
  notice_topics(step);
  assign_if_due(step);
  const bool must_join = member.behind_since || !member.progress.revoking.empty() ||
                         (member.progress.awaits && can_take_all(member));
  if (!must_join) return ErrorCode::none;
  if (!member.task.pending()) start_task(step, member);
  return ErrorCode::rebalance_in_progress;
}

// An administrator removes members of either protocol this way, and names a static one by its instance id
// alone.
std::vector<ErrorCode> ConsumerGroup::leave(Step& step, const std::vector<Leaver>& leavers) {
  std::vector<ErrorCode> errors;
  for (const Leaver& leaver : leavers) {
    const Consumer* named = leaver.member_id.empty() ? find_instance(leaver.group_instance_id) : nullptr;
    const auto member = identify(named != nullptr ? named->id : leaver.member_id, leaver.group_instance_id);
    errors.push_back(member ? ErrorCode::none : member.error());
    if (!member) continue;
    remove(step, **member,
           member_event((*member)->id, RebalanceKind::left, named != nullptr ? "was removed" : "left",
                        leaver.reason));
  }
  return errors;
}

}  // namespace millrace::coordinators
