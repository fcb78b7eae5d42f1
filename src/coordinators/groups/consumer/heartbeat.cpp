// ConsumerGroupHeartbeat: the one request by which a member joins, reports and leaves.
#include "coordinators/groups/consumer/group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

constexpr int16_t kFirstVersionWithOwnId = 1;
constexpr int32_t kJoinEpoch = 0;
constexpr int32_t kLeaveEpoch = -1;

std::unexpected<Rejection> reject(ErrorCode code, std::string message) {
  return std::unexpected(Rejection{code, std::move(message)});
}

bool is_blank(const std::optional<std::string>& text) {
  return text && text->find_first_not_of(" \t\r\n") == std::string::npos;
}

// Empty if there is none.
std::string_view fault_of(int16_t version, const Beat& request) {
  const int32_t epoch = request.member_epoch;
  if (is_blank(request.group_id)) return "The group id is empty.";
  if (is_blank(request.member_id) &&
      (version >= kFirstVersionWithOwnId || epoch > 0 || epoch == kLeaveEpoch)) {
    return "The member id is empty.";
  }
  if (is_blank(request.instance_id)) return "The instance id is empty.";
  if (is_blank(request.rack_id)) return "The rack id is empty.";
  if (epoch < kAwayEpoch) return "The member epoch is below -2.";
  if (epoch == kAwayEpoch && !request.instance_id)
    return "Only a member with an instance id can leave with epoch -2.";
  if (request.rebalance_timeout_ms < -1) return "The rebalance timeout is negative.";
  if (epoch != kJoinEpoch) return {};
  if (request.rebalance_timeout_ms == -1) return "A member that joins must give its rebalance timeout.";
  if (!request.topic_partitions || !request.topic_partitions->empty()) {
    return "A member that joins must give an empty list of partitions.";
  }
  if (!request.subscribed_topic_names && !request.subscribed_topic_regex) {
    return "A member that joins must give topic names or a regular expression.";
  }
  return {};
}

Rejection not_identified(ErrorCode code) {
  return {code, code == ErrorCode::fenced_instance_id ? "Another member has taken this instance id."
                                                      : "The group has no such member."};
}

// A client sends all that it can when it doubts that it and the coordinator agree.
bool says_everything(const Beat& request) {
  return request.rebalance_timeout_ms != -1 && request.topic_partitions &&
         (request.subscribed_topic_names || request.subscribed_topic_regex);
}

Profile updated(Profile profile, const Caller& caller, const Beat& request) {
  if (request.instance_id) profile.instance_id = request.instance_id;
  if (request.rack_id) profile.rack_id = request.rack_id;
  if (request.server_assignor || request.member_epoch == kJoinEpoch)
    profile.assignor = request.server_assignor;
  if (request.rebalance_timeout_ms != -1) profile.rebalance_timeout_ms = request.rebalance_timeout_ms;
  profile.client_id = caller.client_id;
  profile.client_host = caller.host;
  profile.classic.reset();
  return profile;
}

// A member that joins says all that it wants, so nothing is left of what it wanted before.
std::optional<Subscription> updated(const Subscription* old, const Caller& caller, const Beat& request) {
  if (!request.subscribed_topic_names && !request.subscribed_topic_regex) return std::nullopt;
  Subscription subscription = request.member_epoch == kJoinEpoch ? Subscription() : *old;
  if (request.subscribed_topic_names) subscription.names = *request.subscribed_topic_names;
  if (request.subscribed_topic_regex) subscription.pattern = *request.subscribed_topic_regex;
  subscription.viewer = subscription.pattern.empty() ? Viewer() : caller.viewer;
  make_set(subscription.names);
  return subscription;
}

}  // namespace

Rejection too_large_to_store() {
  return {ErrorCode::invalid_request, "The subscription is too large to store."};
}

std::optional<Rejection> check_joiner_size(const Step& step, const Caller& caller, const Beat& request) {
  const Record record = ConsumerRecords{request.group_id}.profile(
      request.member_id.empty() ? Uuid().to_string() : request.member_id, updated(Profile(), caller, request),
      updated(nullptr, caller, request).value_or(Subscription()));
  return record.size() > step.max_write_bytes ? std::optional(too_large_to_store()) : std::nullopt;
}

std::expected<TopicCatalog::Matches, Rejection> check_beat(GroupContext& context, int16_t version,
                                                           const Beat& request) {
  if (const std::string_view fault = fault_of(version, request); !fault.empty()) {
    return reject(ErrorCode::invalid_request, std::string(fault));
  }
  const std::vector<config::Assignor>& assignors = context.settings.broker->group_consumer_assignors;
  if (request.server_assignor && !find_assignor(assignors, *request.server_assignor)) {
    std::string names;
    for (const config::Assignor each : assignors)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", assignor_name(each));
    return reject(ErrorCode::unsupported_assignor, fmt::format("This broker's assignors are: {}.", names));
  }
  if (request.member_epoch < 0 || request.subscribed_topic_regex.value_or("").empty()) return nullptr;
  const Result<TopicCatalog::Matches> matches = context.catalog.match(*request.subscribed_topic_regex);
  if (matches) return *matches;
  return reject(ErrorCode::invalid_regular_expression,
                fmt::format("The subscription is not a regular expression in RE2's syntax: {}",
                            matches.error().message));
}

BeatResponse ConsumerGroup::beat(Step& step, const Caller& caller, const Beat& request) {
  if (request.member_epoch < 0) return take_leave(step, request);
  const Partitions listed =
      request.topic_partitions ? partitions_in(*request.topic_partitions) : Partitions();
  const Partitions* owned = request.topic_partitions ? &listed : nullptr;
  const auto admitted =
      request.member_epoch == kJoinEpoch ? admit_joiner(request) : admit_member(request, owned);
  if (!admitted) return admitted.error().response();

  Consumer* known = *admitted;
  if (known != nullptr) view_as(step, *known, caller.viewer);
  const auto enrolled =
      enrol(step, {request.member_id.empty() ? context_.random.uuid().to_string() : request.member_id, known,
                   updated(known != nullptr ? known->profile : Profile(), caller, request),
                   updated(known != nullptr ? &known->subscription->first : nullptr, caller, request)});
  if (!enrolled) return enrolled.error().response();
  Consumer* member = *enrolled;
  assign_if_due(step);

  bool tells = says_everything(request) || request.member_epoch != member->progress.epoch;
  if (!member->settled) {
    const Holdings before = member->progress.assigned;
    reconcile(step, *member, owned);
    tells |= member->progress.assigned != before;
  }
  if (member->progress.revoking.empty()) member->task.clear();
  renew_session(step, *member);
  finish_if_settled(step);

  BeatResponse response{.member_id = member->id,
                        .member_epoch = member->progress.epoch,
                        .heartbeat_interval_ms = config().consumer_heartbeat_interval_ms};
  if (tells) response.assignment = {by_topic<BeatResponse::Topic>(partitions_in(member->progress.assigned))};
  return response;
}

// A new viewer alone is no reason to rebalance: notice_topics() will see if it changes the topics.
void ConsumerGroup::view_as(Step& step, Consumer& member, const Viewer& viewer) {
  if (member.subscription->first.pattern.empty() || member.subscription->first.viewer == viewer) return;
  Subscription subscription = member.subscription->first;
  subscription.viewer = viewer;
  subscription.inherited.reset();
  subscriptions_.release(std::exchange(member.subscription, subscriptions_.acquire(std::move(subscription))));
  fall_behind(step, member);
}

// Gives the member whose place the joiner takes, which may be its own, or null if it is new.
std::expected<ConsumerGroup::Consumer*, Rejection> ConsumerGroup::admit_joiner(const Beat& request) {
  Consumer* same = find(request.member_id);
  Consumer* holder = find_instance(request.instance_id);
  if (holder != nullptr && holder != same) {
    // A classic member cannot say that it has gone.
    if (same == nullptr && (holder->progress.epoch == kAwayEpoch || holder->profile.classic)) return holder;
    return reject(ErrorCode::unreleased_instance_id, "The member that has this instance id has not left.");
  }
  if (same != nullptr || !is_full()) return same;
  return reject(ErrorCode::group_max_size_reached,
                fmt::format("The group has its limit of {} members.",
                            context_.settings.broker->group_consumer_max_size));
}

std::expected<ConsumerGroup::Consumer*, Rejection> ConsumerGroup::admit_member(const Beat& request,
                                                                               const Partitions* owned) {
  const auto member = identify(request.member_id, request.instance_id);
  if (!member) return std::unexpected(not_identified(member.error()));
  if ((*member)->profile.classic) return std::unexpected(not_identified(ErrorCode::unknown_member_id));
  const Progress& progress = (*member)->progress;
  if (request.member_epoch == progress.epoch) return *member;
  // It may have missed the last answer, which does no harm if it has nothing but its own.
  if (request.member_epoch == progress.previous_epoch && request.member_epoch < progress.epoch &&
      owned != nullptr &&
      std::ranges::all_of(*owned, [&](const PartitionId& one) { return progress.assigned.contains(one); })) {
    return *member;
  }
  return reject(
      ErrorCode::fenced_member_epoch,
      fmt::format("The member is in epoch {}, not {}. It must give up its partitions and join again.",
                  progress.epoch, request.member_epoch));
}

BeatResponse ConsumerGroup::take_leave(Step& step, const Beat& request) {
  const auto found = identify(request.member_id, request.instance_id);
  if (!found) return not_identified(found.error()).response();
  Consumer& member = **found;
  if (request.member_epoch == kLeaveEpoch) {
    remove(step, member, member_event(member.id, RebalanceKind::left, "left"));
  } else {
    // Its partitions wait for it until its session ends. Its successor starts from epoch 0.
    Progress away{kAwayEpoch, kAwayEpoch, member.progress.assigned};
    for (auto& [partition, epoch] : away.assigned) epoch = 0;
    write_together(step, {records().progress(member.id, away)});
    set_progress(member, std::move(away));
    member.task.clear();
    fall_behind(step, member);
  }
  return {.member_id = request.member_id, .member_epoch = request.member_epoch};
}

}  // namespace millrace::coordinators
