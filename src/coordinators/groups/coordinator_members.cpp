// Takes members' requests to their group, and moves a group to the protocol that its members need.
#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/consumer/group.h"
#include "coordinators/groups/consumer/migration.h"
#include "coordinators/groups/coordinator.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

constexpr int16_t kFirstBatchedLeave = 3;

bool allows(const GroupSettings& settings, config::MigrationPolicy way) {
  const config::MigrationPolicy policy = settings.broker->group_consumer_migration_policy;
  return policy == way || policy == config::MigrationPolicy::bidirectional;
}

}  // namespace

void GroupCoordinator::join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
                            JoinReply reply) {
  const auto refuse = [&](ErrorCode error) { step.answer(reply, join_failure(error, request.member_id)); };
  const io::Millis session(request.session_timeout_ms);
  if (request.group_id.empty()) return refuse(ErrorCode::invalid_group_id);
  if (session < context_.settings.min_session_timeout || session > context_.settings.max_session_timeout) {
    return refuse(ErrorCode::invalid_session_timeout);
  }
  Membership* group = find(request.group_id);
  ConsumerGroup* consumers = find_consumers(request.group_id);
  if (group == nullptr || (consumers != nullptr && consumers->is_empty())) {
    if (!request.member_id.empty()) return refuse(ErrorCode::unknown_member_id);
    if (request.protocol_type.empty() || request.protocols.empty())
      return refuse(ErrorCode::inconsistent_group_protocol);
    if (lack_of_room(step, request.group_id)) return refuse(ErrorCode::policy_violation);
    if (consumers != nullptr) consumers->erase(step);
    group = &make_classic(step, request.group_id);
  }
  group->join(step, caller, request, std::move(reply));
  downgrade_if_possible(step, request.group_id);
  forget_if_unused(request.group_id);
}

void GroupCoordinator::sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) {
  if (request.group_id.empty()) return step.answer(reply, sync_failure(ErrorCode::invalid_group_id));
  Membership* group = find(request.group_id);
  if (group == nullptr) return step.answer(reply, sync_failure(ErrorCode::unknown_member_id));
  group->sync(step, request, std::move(reply));
}

ErrorCode GroupCoordinator::heartbeat(Step& step, const protocol::HeartbeatRequest& request) {
  if (request.group_id.empty()) return ErrorCode::invalid_group_id;
  Membership* group = find(request.group_id);
  return group != nullptr ? group->heartbeat(step, request) : ErrorCode::unknown_member_id;
}

protocol::LeaveGroupResponse GroupCoordinator::leave(Step& step, int16_t version,
                                                     const protocol::LeaveGroupRequest& request) {
  if (request.group_id.empty()) return {.error_code = ErrorCode::invalid_group_id};
  Membership* group = find(request.group_id);
  const bool batched = version >= kFirstBatchedLeave;
  const std::vector<Leaver> alone{{.member_id = request.member_id}};
  const std::vector<Leaver>& leavers = batched ? request.members : alone;
  const std::vector<ErrorCode> errors = group != nullptr
                                            ? group->leave(step, leavers)
                                            : std::vector(leavers.size(), ErrorCode::unknown_member_id);
  downgrade_if_possible(step, request.group_id);
  forget_if_unused(request.group_id);
  if (!batched) return {.error_code = errors.front()};

  protocol::LeaveGroupResponse response;
  for (size_t i = 0; i < leavers.size(); ++i) {
    response.members.push_back({leavers[i].member_id, leavers[i].group_instance_id, errors[i]});
  }
  return response;
}

BeatResponse GroupCoordinator::beat(Step& step, const Caller& caller, const Beat& request) {
  const auto checked = check_beat(context_, caller.version, request);
  if (!checked) return checked.error().response();
  Result<ConsumerGroup*> group = find_consumers(request.group_id);
  if (*group == nullptr && request.member_epoch == 0) {
    // Before the upgrade, which would rebalance a classic group for nothing.
    if (const auto refused = check_joiner_size(step, caller, request)) return refused->response();
    if (const auto lack = lack_of_room(step, request.group_id))
      return Rejection{ErrorCode::policy_violation, *lack}.response();
  }
  if (*group == nullptr) group = upgrade(step, request);
  if (!group) return Rejection{ErrorCode::group_id_not_found, group.error().message}.response();
  BeatResponse response = (*group)->beat(step, caller, request);
  downgrade_if_possible(step, request.group_id);
  return response;
}

// Makes a consumer group for a member that joins, out of a classic group if there is one.
Result<ConsumerGroup*> GroupCoordinator::upgrade(Step& step, const Beat& request) {
  const std::string& id = request.group_id;
  if (request.member_epoch != 0)
    return fail(Errc::unsupported, "No group of this name uses the consumer protocol.");
  ClassicGroup* classic = find_classic(id);
  if (classic == nullptr) classic = &make_classic(step, id);

  const auto refuse = [](std::string_view why) {
    return fail(Errc::unsupported,
                "The group has classic members, and cannot move to the consumer protocol: {}.", why);
  };
  if (!classic->roster().empty() && !allows(context_.settings, config::MigrationPolicy::upgrade)) {
    return refuse("group.consumer.migration.policy forbids it");
  }
  if (std::cmp_greater_equal(classic->roster().size(), context_.settings.broker->group_consumer_max_size)) {
    return refuse("it would be larger than group.consumer.max.size");
  }
  Result<StoredConsumerGroup> converted = as_consumer_group(*classic, id, step, *image_);
  if (!converted) return refuse(converted.error().message);

  classic->release_requests(step);
  Write with_it;
  if (const StoredGroup* stored = context_.stored.find(id); stored != nullptr && stored->generation) {
    with_it.push_back(encode_change(GenerationChange{id, std::nullopt}));
    context_.stored.apply(GenerationChange{id, std::nullopt});
  }
  ConsumerGroup& group = make_consumers(step, id);
  group.create(step, std::move(*converted), std::move(with_it), request.member_id);
  return &group;
}

// A group that cannot go back serves its classic members as it is.
void GroupCoordinator::downgrade_if_possible(Step& step, const std::string& group_id) {
  ConsumerGroup* group = find_consumers(group_id);
  if (group == nullptr || !group->take_chance_to_downgrade() ||
      !allows(context_.settings, config::MigrationPolicy::downgrade)) {
    return;
  }
  const GenerationChange change{group_id, as_generation(group->snapshot(), step, *image_)};
  Record record = encode_change(change);
  size_t size = record.size();
  for (const Record& removal : ConsumerRecords{group_id}.group_removal()) size += removal.size();
  if (change.generation->members.size() > context_.settings.max_size || size > step.max_write_bytes) return;

  group->erase(step, {std::move(record)});
  context_.stored.apply(change);
  make_classic(step, group_id).restore(step, *change.generation);
}

}  // namespace millrace::coordinators
