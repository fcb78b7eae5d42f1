// The classic protocol, eagerly: in a rebalance every member gives up all that it has and joins again, and
// one of them, the leader, assigns.

#include "client/consumer/assignors.h"
#include "client/consumer/classic_payloads.h"
#include "client/consumer/member.h"
#include "protocol/heartbeat.h"
#include "protocol/join_group.h"
#include "protocol/leave_group.h"
#include "protocol/sync_group.h"

namespace millrace::client {
namespace {

constexpr std::string_view kProtocolType = "consumer";
// Earlier versions would drop the instance id without a word.
constexpr Versions kStaticJoinVersions{.min = 5};

class ClassicMember final : public Member {
 public:
  ClassicMember(Desk& desk, Handover& handover)
      : desk_(desk),
        handover_(handover),
        session_(desk.context.settings.millis("session.timeout.ms")),
        rebalance_timeout_(desk.context.settings.millis("max.poll.interval.ms")) {}

  io::Task<ClientError> take_part() override;
  void reconsider() override;
  io::Task<> leave(bool for_good, Attempts& attempts) override;

 private:
  using Shares = std::vector<protocol::SyncGroupRequest::Assignment>;

  io::Task<Outcome<Partitions>> join();
  io::Task<Outcome<Shares>> lead(const protocol::JoinGroupResponse& joined);
  io::Task<Outcome<Partitions>> sync(const protocol::JoinGroupResponse& joined, Shares shares);
  io::Task<Outcome<>> stay();
  io::Task<Outcome<>> beat(io::Duration limit);
  bool is_outdated() const;
  void start_rebalance();
  ClientError refused(ErrorCode code);

  Desk& desk_;
  Handover& handover_;
  const io::Millis session_;
  const io::Millis rebalance_timeout_;
  std::string member_id_;
  int32_t generation_ = -1;
  bool is_assigned_ = false;
  std::set<std::string> joined_topics_;
  // What a leader assigned from. It alone can tell when a topic of any member has changed.
  std::map<std::string, int32_t> partition_counts_;
};

io::Task<ClientError> ClassicMember::take_part() {
  is_assigned_ = false;
  Setbacks setbacks(desk_);
  while (true) {
    while (!handover_.is_settled()) co_await desk_.group_changed.wait();
    Outcome<Partitions> assigned = co_await join();
    if (assigned) {
      setbacks.forget();
      if (is_outdated()) continue;
      is_assigned_ = true;
      handover_.aim(std::move(*assigned), /*announce=*/true);
      if (const Outcome<> stayed = co_await stay(); !stayed) co_return stayed.error();
    } else if (assigned.error().kind() == Kind::rebalanced) {
      setbacks.forget();
      co_await io::sleep(backoff(desk_.context, 1));
    } else if (assigned.error().broker_code() != std::to_underlying(ErrorCode::member_id_required)) {
      if (const Outcome<> again = co_await setbacks.endure(assigned.error()); !again) co_return again.error();
    }
  }
}

io::Task<Outcome<Partitions>> ClassicMember::join() {
  joined_topics_ = desk_.subscription;
  partition_counts_.clear();
  const ConsumerOptions& options = desk_.options;
  protocol::JoinGroupRequest request{.group_id = options.group,
                                     .session_timeout_ms = static_cast<int32_t>(session_.count()),
                                     .rebalance_timeout_ms = static_cast<int32_t>(rebalance_timeout_.count()),
                                     .member_id = member_id_,
                                     .group_instance_id = options.instance_id,
                                     .protocol_type = std::string(kProtocolType)};
  for (const std::string& name : options.assignors) {
    request.protocols.push_back({name, write_subscription(joined_topics_, generation_)});
  }
  const Versions versions = options.instance_id ? kStaticJoinVersions : Versions();
  const auto joined = co_await ask_once(desk_.cluster, desk_.coordinator(), request, versions, Lane::group,
                                        rebalance_timeout_);
  if (!joined) co_return failure(joined.error());
  const ErrorCode code = joined->error_code;
  if (code == ErrorCode::none || code == ErrorCode::member_id_required) member_id_ = joined->member_id;
  if (code != ErrorCode::none) co_return failure(refused(code));
  generation_ = joined->generation_id;

  Outcome<Shares> shares;
  if (joined->leader == member_id_) shares = co_await lead(*joined);
  if (!shares) co_return failure(shares.error());
  co_return co_await sync(*joined, std::move(*shares));
}

io::Task<Outcome<ClassicMember::Shares>> ClassicMember::lead(const protocol::JoinGroupResponse& joined) {
  Subscriptions subscriptions;
  for (const auto& member : joined.members) {
    // One whose subscription cannot be read gets nothing, and the others go on.
    subscriptions.push_back({member.member_id, member.group_instance_id,
                             read_subscription(member.metadata).value_or(std::vector<std::string>())});
    for (const std::string& topic : subscriptions.back().topics) {
      desk_.cluster.track(topic);
      partition_counts_[topic] = 0;
    }
  }
  if (const Outcome<> fresh = co_await desk_.cluster.refresh(); !fresh) co_return failure(fresh.error());
  for (auto& [name, count] : partition_counts_) {
    if (const auto topic = desk_.cluster.find(name)) count = static_cast<int32_t>(topic->partitions.size());
  }
  Shares shares;
  // A static leader that has come back finds the assignment made.
  if (joined.skip_assignment) co_return shares;
  Assignment assignment = joined.protocol_name == "roundrobin"
                              ? assign_round_robin(subscriptions, partition_counts_)
                              : assign_range(subscriptions, partition_counts_);
  for (const Subscriber& member : subscriptions) {
    shares.push_back({member.member_id, write_assignment(std::move(assignment[member.member_id]))});
  }
  co_return shares;
}

io::Task<Outcome<Partitions>> ClassicMember::sync(const protocol::JoinGroupResponse& joined, Shares shares) {
  const ConsumerOptions& options = desk_.options;
  const protocol::SyncGroupRequest request{.group_id = options.group,
                                           .generation_id = joined.generation_id,
                                           .member_id = member_id_,
                                           .group_instance_id = options.instance_id,
                                           .protocol_type = std::string(kProtocolType),
                                           .protocol_name = joined.protocol_name,
                                           .assignments = std::move(shares)};
  const auto synced =
      co_await ask_once(desk_.cluster, desk_.coordinator(), request, {}, Lane::group, rebalance_timeout_);
  if (!synced) co_return failure(synced.error());
  if (synced->error_code != ErrorCode::none) co_return failure(refused(synced->error_code));
  std::optional<Partitions> partitions = read_assignment(synced->assignment);
  if (!partitions) {
    co_return failure(Kind::refused, "{}: its leader sent an assignment that cannot be read",
                      group_subject(options.group));
  }
  // A static member that comes back with other topics is handed its old share. Its next join starts the
  // rebalance.
  const auto is_unwanted = [&](const TopicPartition& given) { return !joined_topics_.contains(given.topic); };
  if (std::ranges::any_of(*partitions, is_unwanted))
    co_return failure(refused(ErrorCode::rebalance_in_progress));
  desk_.identity = {options.group, member_id_, joined.generation_id, options.instance_id};
  co_return std::move(*partitions);
}

// Beats until it is time to join again. That goes on while the program has yet to let go of its partitions.
io::Task<Outcome<>> ClassicMember::stay() {
  const io::Clock& clock = desk_.context.clock;
  io::Instant session_end = clock.now() + session_;
  io::Instant next_beat = clock.now() + desk_.options.heartbeat_interval;
  for (int failures = 0; is_assigned_ || !handover_.is_settled();) {
    const io::Instant now = clock.now();
    if (now < next_beat) {
      co_await desk_.group_changed.wait(next_beat - now);
      continue;
    }
    const Outcome<> beaten = co_await beat(session_ / 2);
    const auto code = beaten ? ErrorCode::none : static_cast<ErrorCode>(beaten.error().broker_code());
    if (beaten || code == ErrorCode::rebalance_in_progress) {
      if (!beaten) start_rebalance();
      failures = 0;
      session_end = now + session_;
      next_beat = now + desk_.options.heartbeat_interval;
      continue;
    }
    const Kind kind = beaten.error().kind();
    const bool may_pass = is_retriable(beaten.error()) || kind == Kind::timed_out;
    if (!may_pass && kind != Kind::rebalanced) co_return beaten;
    if (!may_pass || clock.now() >= session_end) {
      is_assigned_ = false;
      handover_.lose();
      break;
    }
    desk_.cluster.doubt(desk_.coordinator());
    next_beat = clock.now() + backoff(desk_.context, ++failures);
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> ClassicMember::beat(io::Duration limit) {
  // A topic that does not exist yet should not have to wait for metadata.max.age.ms.
  if (std::ranges::any_of(partition_counts_, [](const auto& entry) { return entry.second == 0; })) {
    desk_.cluster.refresh_soon();
  }
  const protocol::HeartbeatRequest request{.group_id = desk_.options.group,
                                           .generation_id = generation_,
                                           .member_id = member_id_,
                                           .group_instance_id = desk_.options.instance_id};
  Attempts attempts(desk_.context, limit);
  const auto answer = co_await attempts.bound(
      ask_once(desk_.cluster, desk_.coordinator(), request, {}, Lane::group), subject(desk_.coordinator()));
  if (!answer) co_return failure(answer.error());
  if (answer->error_code != ErrorCode::none) co_return failure(refused(answer->error_code));
  co_return Outcome<>();
}

void ClassicMember::reconsider() {
  if (is_assigned_ && is_outdated()) start_rebalance();
}

bool ClassicMember::is_outdated() const {
  return joined_topics_ != desk_.subscription ||
         std::ranges::any_of(partition_counts_, [&](const auto& entry) {
           const auto topic = desk_.cluster.find(entry.first);
           return topic && !is_retriable(topic->error) && std::ssize(topic->partitions) != entry.second;
         });
}

void ClassicMember::start_rebalance() {
  if (!std::exchange(is_assigned_, false)) return;
  handover_.aim({});
  desk_.group_changed.notify();
}

ClientError ClassicMember::refused(ErrorCode code) {
  if (code == ErrorCode::unknown_member_id) member_id_.clear();
  std::optional<std::string> words;
  if (code == ErrorCode::invalid_session_timeout) {
    words = fmt::format("the brokers do not allow a session.timeout.ms of {}", session_.count());
  } else if (code == ErrorCode::inconsistent_group_protocol) {
    words = "its members share no partition.assignment.strategy with this one, or are not consumers";
  } else if (code == ErrorCode::fenced_instance_id) {
    words = "another consumer has taken this group.instance.id";
  }
  return refusal(code, group_subject(desk_.options.group), words);
}

io::Task<> ClassicMember::leave(bool for_good, Attempts& attempts) {
  const ConsumerOptions& options = desk_.options;
  if (member_id_.empty() || (options.instance_id && !for_good)) co_return;
  protocol::LeaveGroupRequest request{.group_id = options.group, .member_id = member_id_};
  request.members.push_back(
      {.member_id = member_id_, .group_instance_id = options.instance_id, .reason = desk_.reason_to_leave});
  std::ignore = co_await ask(desk_.cluster, desk_.coordinator(), std::move(request), attempts,
                             [](const protocol::LeaveGroupResponse& answer) { return answer.error_code; });
  member_id_.clear();
}

}  // namespace

std::unique_ptr<Member> make_classic_member(Desk& desk, Handover& handover) {
  return std::make_unique<ClassicMember>(desk, handover);
}

}  // namespace millrace::client
