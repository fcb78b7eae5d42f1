// The members of one group, in the classic protocol and in the consumer protocol.
#include "coordinators/versioned.h"
#include "protocol/consumer_group_heartbeat.h"
#include "protocol/consumer_protocol.h"
#include "protocol/heartbeat.h"
#include "protocol/join_group.h"
#include "protocol/leave_group.h"
#include "protocol/offset_commit.h"
#include "protocol/sync_group.h"
#include "sim/cluster/coordinator_route.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;
using Partitions = Owners::Partitions;

const std::string kSharers = "sharers";
// No shorter than the session, so that no member is removed while its claim stands.
constexpr auto kRebalanceMs = static_cast<int32_t>(kMemberSession.count() * 3 / 2);

class Sharer {
 protected:
  Sharer(Workload& workload, int32_t number, io::Duration timeout)
      : workload_(workload),
        dice_(workload.dice),
        number_(number),
        route_(workload, kGroupKey, kSharers, timeout) {}

  void count(Event event) { ++workload_.cluster.invariants().counts[event]; }
  bool on_a_whim(uint64_t one_in) { return !workload_.finishing() && dice_.one_in(one_in); }

  void confirm(const Partitions& partitions) {
    log::debug("member {} ({}) has [{}] in epoch {}", number_, id_, fmt::join(partitions, " "), epoch_);
    if (route_.was_newest())
      workload_.owners.on_confirmed(number_, partitions, route_.sent_at(), route_.sent_at() + kMemberSession);
  }

  void keep_only(const Partitions& partitions) { workload_.owners.on_kept(number_, partitions); }

  // Between two heartbeats. Now and then it stalls for longer than its session.
  io::Task<> work() {
    co_await (on_a_whim(25) ? io::sleep(2 * kMemberSession) : io::sleep(io::Millis(50)));
    if (dice_.one_in(2)) co_await commit();
    co_await workload_.think(io::Millis(500));
  }

  Workload& workload_;
  Dice& dice_;
  const int32_t number_;
  CoordinatorRoute route_;
  std::string id_;
  int32_t epoch_ = 0;

 private:
  io::Task<> commit() {
    const Partitions& claimed = workload_.owners.claimed_by(number_);
    if (claimed.empty()) co_return;
    const int32_t partition = dice_.one_of(std::vector(claimed.begin(), claimed.end()));
    const protocol::OffsetCommitRequest request{
        .group_id = kSharers,
        .generation_id_or_member_epoch = epoch_,
        .member_id = id_,
        .topics = {{.name = kSharedTopic, .partitions = {{.partition_index = partition}}}}};
    const auto reply = co_await route_.call(request, 9);
    if (!reply) co_return;
    const ErrorCode error = reply->topics.at(0).partitions.at(0).error_code;
    if (error == ErrorCode::none) workload_.owners.on_commit_accepted(number_, partition, route_.sent_at());
    if (error == ErrorCode::unknown_member_id) count(Event::fenced_member_commit);
  }
};

// Gives up all its partitions before it joins again.
class ClassicSharer : Sharer {
 public:
  ClassicSharer(Workload& workload, int32_t number)
      : Sharer(workload, number, io::Millis(kRebalanceMs) + std::chrono::seconds(1)) {}

  io::Task<> run() {
    while (!workload_.members_may_end()) {
      const ErrorCode error = co_await take_part();
      log::debug("member {} ({}) in generation {}: {}", number_, id_, epoch_, name(error));
      keep_only({});
      if (error == ErrorCode::unknown_member_id) id_.clear();
      if (error != ErrorCode::rebalance_in_progress) co_await route_.distrust();
    }
  }

 private:
  // For one generation. Returns what ended it.
  io::Task<ErrorCode> take_part() {
    const Bytes subscription =
        coordinators::encode_versioned(protocol::ConsumerProtocolSubscription{.topics = {kSharedTopic}}, 3);
    const protocol::JoinGroupRequest join{.group_id = kSharers,
                                          .session_timeout_ms = static_cast<int32_t>(kMemberSession.count()),
                                          .rebalance_timeout_ms = kRebalanceMs,
                                          .member_id = id_,
                                          .protocol_type = "consumer",
                                          .protocols = {{"roundrobin", subscription}}};
    const auto joined = co_await route_.call(join, 7);
    // Should that request arrive late, it would say that this member has given its partitions up.
    if (!joined) co_return ErrorCode::unknown_member_id;
    if (!joined->member_id.empty()) id_ = joined->member_id;
    if (joined->error_code != ErrorCode::none) co_return joined->error_code;
    epoch_ = joined->generation_id;

    const auto synced = co_await route_.call(sync_request(*joined), 3);
    if (!synced) co_return ErrorCode::network_exception;
    if (synced->error_code != ErrorCode::none) co_return synced->error_code;
    Partitions partitions;
    if (const auto assignment =
            coordinators::decode_versioned<protocol::ConsumerProtocolAssignment>(synced->assignment)) {
      for (const auto& topic : assignment->assigned_partitions)
        partitions.insert(topic.partitions.begin(), topic.partitions.end());
    }
    count(Event::classic_assignment);
    confirm(partitions);
    co_return co_await keep_beating(std::move(partitions));
  }

  // As leader, it moves every partition in each generation.
  protocol::SyncGroupRequest sync_request(const protocol::JoinGroupResponse& joined) const {
    protocol::SyncGroupRequest request{.group_id = kSharers, .generation_id = epoch_, .member_id = id_};
    for (const auto& member : joined.members) {
      protocol::ConsumerProtocolAssignment assignment{.assigned_partitions = {{kSharedTopic}}};
      for (int32_t partition = 0; partition < kSharedPartitions; ++partition) {
        if ((partition + epoch_) % std::ssize(joined.members) == std::ssize(request.assignments))
          assignment.assigned_partitions[0].partitions.push_back(partition);
      }
      request.assignments.push_back({member.member_id, coordinators::encode_versioned(assignment, 3)});
    }
    return request;
  }

  io::Task<ErrorCode> keep_beating(Partitions partitions) {
    while (!workload_.members_may_end()) {
      co_await work();
      if (on_a_whim(25)) {
        keep_only({});
        const protocol::LeaveGroupRequest leave{.group_id = kSharers, .members = {{id_}}};
        co_await route_.call(leave, 4);
        co_await workload_.think(2 * kMemberSession);
        co_return ErrorCode::unknown_member_id;
      }
      const protocol::HeartbeatRequest beat{kSharers, epoch_, id_};
      const auto reply = co_await route_.call(beat, 4);
      if (!reply || is_passing(reply->error_code)) {
        co_await route_.distrust();
      } else if (reply->error_code == ErrorCode::none) {
        confirm(partitions);
      } else {
        co_return reply->error_code;
      }
    }
    co_return ErrorCode::none;
  }
};

class HeartbeatSharer : Sharer {
 public:
  HeartbeatSharer(Workload& workload, int32_t number)
      : Sharer(workload, number, workload.draw_timeout()),
        topic_(workload.cluster.id_of(kSharedTopic).topic) {}

  io::Task<> run() {
    start_afresh();
    while (!workload_.members_may_end()) {
      co_await beat();
      co_await work();
      const bool in_doubt = std::ssize(vouched_) < kSharedPartitions && dice_.one_in(8);
      if (epoch_ > 0 && (in_doubt || on_a_whim(25))) co_await leave();
    }
  }

 private:
  void start_afresh() {
    id_ = fmt::format("member-{}-{}", number_, ++lives_);
    epoch_ = 0;
    owned_ = {};
    keep_only({});
    for (int32_t partition = 0; partition < kSharedPartitions; ++partition) vouched_.insert(partition);
    says_all_ = true;
  }

  protocol::ConsumerGroupHeartbeatRequest beat_request() {
    protocol::ConsumerGroupHeartbeatRequest request{
        .group_id = kSharers, .member_id = id_, .member_epoch = epoch_};
    if (!std::exchange(says_all_, true)) return request;
    request.rebalance_timeout_ms = kRebalanceMs;
    request.subscribed_topic_names = std::vector{kSharedTopic};
    if (epoch_ == 0) request.server_assignor = dice_.one_of({"uniform", "range", "roundrobin"});
    request.topic_partitions = std::vector<protocol::ConsumerGroupHeartbeatRequest::Topic>();
    if (!owned_.empty()) request.topic_partitions->push_back({topic_, {owned_.begin(), owned_.end()}});
    return request;
  }

  io::Task<> beat() {
    const auto reply = co_await route_.call(beat_request(), 1);
    if (!reply && epoch_ == 0) start_afresh();
    if (!reply) std::erase_if(vouched_, [&](int32_t partition) { return !owned_.contains(partition); });
    if (!reply || is_passing(reply->error_code)) co_return co_await route_.distrust();
    if (reply->error_code != ErrorCode::none) {
      log::debug("member {} ({}) in epoch {}: {}", number_, id_, epoch_, name(reply->error_code));
      co_return start_afresh();
    }
    epoch_ = reply->member_epoch;
    const Partitions before = owned_;
    if (reply->assignment) {
      owned_ = {};
      for (const auto& topic : reply->assignment->topic_partitions)
        owned_.insert(topic.partitions.begin(), topic.partitions.end());
    }
    says_all_ = owned_ != before;
    if (says_all_) count(Event::consumer_assignment);
    Partitions claimed;
    std::ranges::set_intersection(owned_, vouched_, std::inserter(claimed, claimed.end()));
    keep_only(claimed);
    // Until it has reported a revocation, the rebalance timeout runs too.
    if (std::ranges::includes(owned_, before)) confirm(claimed);
  }

  io::Task<> leave() {
    const protocol::ConsumerGroupHeartbeatRequest request{
        .group_id = kSharers, .member_id = id_, .member_epoch = -1};
    start_afresh();
    co_await route_.call(request, 1);
    if (on_a_whim(2)) co_await workload_.think(2 * kMemberSession);
  }

  const TopicId topic_;
  int32_t lives_ = 0;
  Partitions owned_;
  // A heartbeat without an answer may arrive late, and give up all that it did not list. Only these are safe.
  Partitions vouched_;
  bool says_all_ = true;  // Otherwise the next heartbeat leaves out what has not changed.
};

}  // namespace

io::Task<> take_part_classically(Workload& workload, int32_t number) {
  ClassicSharer member(workload, number);
  co_await member.run();
}

io::Task<> take_part_by_heartbeats(Workload& workload, int32_t number) {
  HeartbeatSharer member(workload, number);
  co_await member.run();
}

}  // namespace millrace::sim
