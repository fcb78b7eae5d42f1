#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "coordinators/groups/consumer/records.h"
#include "coordinators/groups/membership.h"
#include "coordinators/state_machine.h"
#include "metadata/image.h"
#include "protocol/consumer_group_describe.h"
#include "protocol/consumer_group_heartbeat.h"
#include "protocol/describe_groups.h"
#include "protocol/describe_rebalances.h"
#include "protocol/list_groups.h"

namespace millrace::coordinators {

class ClassicGroup;
class ConsumerGroup;

// The states and types that ListGroups asks for. An empty filter lets everything through.
class GroupFilter {
 public:
  explicit GroupFilter(const protocol::ListGroupsRequest& request);

  bool admits(std::string_view state, std::string_view type) const;

 private:
  std::set<std::string> states_;
  std::set<std::string> types_;
};

// The groups of one partition of the offsets topic, as a plain state machine. Joins and syncs may be
// held until a later step. The other calls return their answer, which, like those, must not reach the
// client before the step's writes and all earlier ones are durable.
class GroupCoordinator final : public StateMachine {
 public:
  // `image` always refers to the newest metadata, and outlives the coordinator.
  GroupCoordinator(const GroupSettings& settings, io::Random& random, const metadata::ImagePtr& image);

  // coordinator.cpp
  Result<> replay(ByteView key, std::optional<ByteView> value) override;
  Result<> replay_in_transaction(ProducerId producer, ByteView key, std::optional<ByteView> value) override;
  void start(Step& step) override;
  void end_transaction(ProducerId producer, bool commits) override;
  std::optional<io::Instant> next_deadline() const override { return context_.deadlines.next(); }
  void expire(Step& step) override;
  void on_new_image(Step& step);

  // coordinator_members.cpp
  void join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request, JoinReply reply);
  void sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply);
  protocol::ErrorCode heartbeat(Step& step, const protocol::HeartbeatRequest& request);
  protocol::LeaveGroupResponse leave(Step& step, int16_t version, const protocol::LeaveGroupRequest& request);
  protocol::ConsumerGroupHeartbeatResponse beat(Step& step, const Caller& caller,
                                                const protocol::ConsumerGroupHeartbeatRequest& request);

  // coordinator_offsets.cpp
  protocol::OffsetCommitResponse commit(Step& step, int16_t version,
                                        const protocol::OffsetCommitRequest& request);
  // In a step of that producer's transaction. `version` is that of the TxnOffsetCommit behind `request`.
  protocol::OffsetCommitResponse commit_in_transaction(Step& step, int16_t version, ProducerId producer,
                                                       const protocol::OffsetCommitRequest& request);
  protocol::ErrorCode admit_fetch(const std::string& group_id, const std::string& member_id,
                                  int32_t epoch) const;
  FetchedTopics fetch(int16_t version, const std::string& group_id, const WantedTopics& wanted,
                      bool require_stable = false) const;
  protocol::OffsetDeleteResponse erase_offsets(Step& step, const protocol::OffsetDeleteRequest& request);

  // coordinator_admin.cpp
  std::vector<protocol::ListGroupsResponse::Group> list(const GroupFilter& filter) const;
  protocol::DescribeGroupsResponse::Group describe(int16_t version, const std::string& group_id) const;
  protocol::ConsumerGroupDescribeResponse::Group describe_consumers(const std::string& group_id) const;
  protocol::ErrorCode erase(Step& step, const std::string& group_id);
  // Oldest first.
  std::vector<Rebalance> rebalances(const std::string& group_id) const;
  protocol::DescribeRebalancesResponse describe_rebalances(const Step& step,
                                                           const std::string& group_id) const;

  const StoredGroups& stored() const { return context_.stored; }
  // Calls `look(id, membership)` for each group.
  template <typename Look>
  void for_each_group(const Look& look) const {
    for (const auto& [id, group] : groups_) look(id, std::as_const(*group.members));
  }

 private:
  struct Group {
    Group(const GroupContext& context, const std::string& id)
        : claim(context.settings.capacity, Capacity::Kind::group, id) {}

    Capacity::Claim claim;
    RebalanceHistory history;
    std::unique_ptr<Membership> members;
  };

  // coordinator.cpp
  Membership* find(const std::string& group_id) const;
  ClassicGroup* find_classic(const std::string& group_id) const;
  ConsumerGroup* find_consumers(const std::string& group_id) const;
  // Why a request may not make this group, if it does not exist and the broker is full. The log is told too.
  std::optional<std::string> lack_of_room(Step& step, const std::string& group_id) const;
  // Each replaces the group's membership with an empty one, and makes the group if need be.
  ClassicGroup& make_classic(const Step& step, const std::string& group_id);
  ConsumerGroup& make_consumers(const Step& step, const std::string& group_id);
  void plan_expiry(const Step& step);
  void forget_if_unused(const std::string& group_id);

  // coordinator_members.cpp
  Result<ConsumerGroup*> upgrade(Step& step, const protocol::ConsumerGroupHeartbeatRequest& request);
  void downgrade_if_possible(Step& step, const std::string& group_id);

  // coordinator_offsets.cpp
  protocol::OffsetCommitResponse commit(Step& step, const protocol::OffsetCommitRequest& request,
                                        CommitRules rules);
  void expire_all_offsets(Step& step);

  GroupContext context_;
  const metadata::ImagePtr& image_;
  StoredConsumerGroups loaded_;  // Until start().
  GroupDeadlines::Entry expiry_;
  std::map<std::string, Group> groups_;  // Those that have clients or something stored.
};

}  // namespace millrace::coordinators
