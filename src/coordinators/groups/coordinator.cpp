#include "coordinators/groups/coordinator.h"

#include "coordinators/groups/offset_removal.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

constexpr int16_t kFirstBatchedLeave = 3;
constexpr int16_t kFirstCommitWithNotFound = 9;
constexpr int16_t kFirstDescribeWithNotFound = 6;
constexpr size_t kMaxQuotedId = 255;
constexpr std::string_view kClassicType = "classic";

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

}  // namespace

GroupFilter::GroupFilter(const protocol::ListGroupsRequest& request) {
  for (const std::string& state : request.states_filter) states_.insert(lower_case(state));
  for (const std::string& type : request.types_filter) types_.insert(lower_case(type));
}

bool GroupFilter::admits(std::string_view state, std::string_view type) const {
  return (states_.empty() || states_.contains(lower_case(state))) &&
         (types_.empty() || types_.contains(lower_case(type)));
}

GroupCoordinator::GroupCoordinator(const GroupSettings& settings, io::Random& random,
                                   const metadata::ImagePtr& image)
    : context_{settings, random}, image_(image) {}

Result<> GroupCoordinator::replay(ByteView key, std::optional<ByteView> value) {
  return context_.stored.apply(key, value);
}

Result<> GroupCoordinator::replay_in_transaction(ProducerId producer, ByteView key,
                                                 std::optional<ByteView> value) {
  MILLRACE_TRY_VALUE(change, decode_change(key, value));
  auto* commit = std::get_if<CommitChange>(&change);
  if (commit == nullptr || !commit->commit)
    return fail(Errc::unsupported, "a transaction has a record that is no commit");
  context_.stored.apply_in_transaction(producer, std::move(commit->key), std::move(*commit->commit));
  return {};
}

void GroupCoordinator::end_transaction(ProducerId producer, bool commits) {
  for (const CommitKey& key : context_.stored.end_transaction(producer, commits)) forget_if_unused(key.group);
}

void GroupCoordinator::start(Step& step) {
  // A topic may have been deleted just before a crash, or while another broker led the partition.
  on_new_image(step);
  for (const auto& [id, stored] : context_.stored.groups()) {
    ClassicGroup& group = find_or_add(id);
    if (stored.generation) group.restore(step, *stored.generation);
  }
}

void GroupCoordinator::expire(Step& step) {
  while (const std::optional<GroupTimeout> timeout = context_.deadlines.take_due(step.now)) {
    find(timeout->group)->on_timeout(step, *timeout);
    forget_if_unused(timeout->group);
  }
}

void GroupCoordinator::on_new_image(Step& step) {
  for (const std::string& id : erase_offsets_of_deleted_topics(step, context_.stored, *image_)) {
    forget_if_unused(id);
  }
}

void GroupCoordinator::join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
                            JoinReply reply) {
  const auto refuse = [&](ErrorCode error) { step.answer(reply, join_failure(error, request.member_id)); };
  const io::Millis session(request.session_timeout_ms);
  if (request.group_id.empty()) return refuse(ErrorCode::invalid_group_id);
  if (session < context_.settings.min_session_timeout || session > context_.settings.max_session_timeout) {
    return refuse(ErrorCode::invalid_session_timeout);
  }
  if (!request.member_id.empty() && find(request.group_id) == nullptr) {
    return refuse(ErrorCode::unknown_member_id);
  }
  find_or_add(request.group_id).join(step, caller, request, std::move(reply));
  forget_if_unused(request.group_id);
}

void GroupCoordinator::sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) {
  if (request.group_id.empty()) return step.answer(reply, sync_failure(ErrorCode::invalid_group_id));
  ClassicGroup* group = find(request.group_id);
  if (group == nullptr) return step.answer(reply, sync_failure(ErrorCode::unknown_member_id));
  group->sync(step, request, std::move(reply));
}

ErrorCode GroupCoordinator::heartbeat(Step& step, const protocol::HeartbeatRequest& request) {
  if (request.group_id.empty()) return ErrorCode::invalid_group_id;
  ClassicGroup* group = find(request.group_id);
  return group != nullptr ? group->heartbeat(step, request) : ErrorCode::unknown_member_id;
}

protocol::LeaveGroupResponse GroupCoordinator::leave(Step& step, int16_t version,
                                                     const protocol::LeaveGroupRequest& request) {
  if (request.group_id.empty()) return {.error_code = ErrorCode::invalid_group_id};
  ClassicGroup* group = find(request.group_id);
  const bool batched = version >= kFirstBatchedLeave;
  const std::vector<Leaver> alone{{.member_id = request.member_id}};
  const std::vector<Leaver>& leavers = batched ? request.members : alone;
  const std::vector<ErrorCode> errors = group != nullptr
                                            ? group->leave(step, leavers)
                                            : std::vector(leavers.size(), ErrorCode::unknown_member_id);
  forget_if_unused(request.group_id);
  if (!batched) return {.error_code = errors.front()};

  protocol::LeaveGroupResponse response;
  for (size_t i = 0; i < leavers.size(); ++i) {
    response.members.push_back({leavers[i].member_id, leavers[i].group_instance_id, errors[i]});
  }
  return response;
}

protocol::OffsetCommitResponse GroupCoordinator::commit(Step& step, int16_t version,
                                                        const protocol::OffsetCommitRequest& request) {
  return commit(step, request, {.version = version});
}

// Version 6 names topics by id, like version 10 of a plain commit. Older ones know only a classic group's
// codes.
protocol::OffsetCommitResponse GroupCoordinator::commit_in_transaction(
    Step& step, int16_t version, ProducerId producer, const protocol::OffsetCommitRequest& request) {
  return commit(step, request, {.version = version >= 6 ? int16_t{10} : int16_t{8}, .producer = producer});
}

protocol::OffsetCommitResponse GroupCoordinator::commit(Step& step,
                                                        const protocol::OffsetCommitRequest& request,
                                                        CommitRules rules) {
  rules.max_metadata_bytes = context_.settings.max_offset_metadata_bytes;
  const Committer committer{request.member_id, request.group_instance_id,
                            request.generation_id_or_member_epoch, rules.producer.valid()};
  ClassicGroup* group = find(request.group_id);
  if (group != nullptr) {
    rules.admission = group->admit_commit(step, committer);
  } else if (committer.epoch >= 0) {
    rules.admission = rules.version >= kFirstCommitWithNotFound ? ErrorCode::group_id_not_found
                                                                : ErrorCode::illegal_generation;
  }
  auto response = commit_offsets(step, context_.stored, *image_, request, rules);
  if (group == nullptr && context_.stored.find(request.group_id) != nullptr) find_or_add(request.group_id);
  return response;
}

FetchedTopics GroupCoordinator::fetch(int16_t version, const std::string& group_id,
                                      const WantedTopics& wanted, bool require_stable) const {
  return fetch_offsets(context_.stored.find(group_id), *image_, version, wanted, require_stable);
}

std::vector<protocol::ListGroupsResponse::Group> GroupCoordinator::list(const GroupFilter& filter) const {
  std::vector<protocol::ListGroupsResponse::Group> listed;
  for (const auto& [id, group] : groups_) {
    if (!filter.admits(group.state_name(), kClassicType)) continue;
    listed.push_back({id, group.protocol_type(), std::string(group.state_name()), std::string(kClassicType)});
  }
  return listed;
}

protocol::DescribeGroupsResponse::Group GroupCoordinator::describe(int16_t version,
                                                                   const std::string& group_id) const {
  protocol::DescribeGroupsResponse::Group description;
  description.group_id = group_id;
  if (const auto found = groups_.find(group_id); found != groups_.end()) {
    found->second.describe(description);
    return description;
  }
  description.group_state = "Dead";
  if (version >= kFirstDescribeWithNotFound) {
    description.error_code = ErrorCode::group_id_not_found;
    description.error_message = fmt::format("Group {} not found.", group_id.substr(0, kMaxQuotedId));
  }
  return description;
}

ErrorCode GroupCoordinator::erase(Step& step, const std::string& group_id) {
  const ClassicGroup* group = find(group_id);
  if (group == nullptr) return ErrorCode::group_id_not_found;
  if (group->state() != ClassicGroup::State::empty) return ErrorCode::non_empty_group;
  erase_group(step, context_.stored, group_id);
  groups_.erase(group_id);
  return ErrorCode::none;
}

ClassicGroup* GroupCoordinator::find(const std::string& group_id) {
  const auto found = groups_.find(group_id);
  return found != groups_.end() ? &found->second : nullptr;
}

ClassicGroup& GroupCoordinator::find_or_add(const std::string& group_id) {
  return groups_.try_emplace(group_id, context_, group_id).first->second;
}

void GroupCoordinator::forget_if_unused(const std::string& group_id) {
  const ClassicGroup* group = find(group_id);
  if (group != nullptr && !group->has_clients() && context_.stored.find(group_id) == nullptr) {
    groups_.erase(group_id);
  }
}

}  // namespace millrace::coordinators
