#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "coordinators/groups/membership.h"
#include "coordinators/groups/roster.h"
#include "protocol/describe_groups.h"

namespace millrace::coordinators {

// The membership of a group that uses JoinGroup and SyncGroup:
//
//   empty -> preparing (members join) -> completing (the leader assigns) -> stable
//
// Any change of members leads back to `preparing`. Only a stable or an empty generation is stored: a
// rebalance that a crash interrupts is simply run again.
class ClassicGroup final : public Membership {
 public:
  ClassicGroup(GroupContext& context, RebalanceHistory& history, const std::string& id);

  // classic_group.cpp
  void restore(Step& step, const Generation& generation);
  protocol::ErrorCode heartbeat(Step& step, const protocol::HeartbeatRequest& request) override;
  // A member's commit counts as a heartbeat.
  protocol::ErrorCode admit_commit(Step& step, const Committer& committer) override;
  std::vector<protocol::ErrorCode> leave(Step& step, const std::vector<Leaver>& leavers) override;
  void on_timeout(Step& step, const GroupTimeout& timeout) override;
  // Tells the members whose requests are held to join again. The group must be destroyed next.
  void release_requests(Step& step);
  std::optional<ReadsTopic> topics_read() const override;
  std::optional<ExpiryRule> expiry_rule() const override;
  std::string_view state_name() const override;
  void describe(protocol::DescribeGroupsResponse::Group& description) const;

  // classic_join.cpp
  void join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
            JoinReply reply) override;
  // classic_sync.cpp
  void sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) override;
  // classic_rebalance.cpp
  std::vector<std::string> awaited() const override;

  std::string_view type() const override { return "classic"; }
  std::string_view protocol_type() const override { return protocol_type_; }
  bool is_empty() const override { return state_ == State::empty; }
  bool has_clients() const { return !roster_.empty() || !invited_.empty(); }
  int32_t generation() const { return generation_; }
  const Roster& roster() const { return roster_; }

 private:
  enum class State { empty, preparing, completing, stable };

  static constexpr size_t kAlwaysAllowed = 1024;  // Of a member's offers, and of its assignment.

  struct Join {
    const Caller& caller;
    const protocol::JoinGroupRequest& request;
    std::vector<Offer> offers;
    JoinReply reply;
  };

  // classic_group.cpp
  std::expected<Member*, protocol::ErrorCode> identify(const std::string& member_id,
                                                       const std::optional<std::string>& instance_id,
                                                       int32_t generation);
  static void renew_session(Step& step, Member& member);
  void remove(Step& step, Member& member, protocol::ErrorCode held_requests_get);
  void weigh(Member& member) const;
  bool store_generation(Step& step);

  // classic_join.cpp
  bool has_room_for(const protocol::JoinGroupRequest& request);
  bool has_memory_for(Step& step, const Join& join);
  bool is_compatible(const Join& join) const;
  void join_as_stranger(Step& step, Join& join);
  void join_as_new(Step& step, Join& join, const std::string& member_id);
  void join_again(Step& step, Join& join, Member& member);
  void join_in_place_of(Step& step, Join& join, Member& old, const std::string& member_id);
  void update(Member& member, Join& join);
  void hold_join(Step& step, Member& member, Join& join, RebalanceKind kind, std::string_view event);

  // classic_rebalance.cpp
  void rebalance(Step& step, RebalanceCause cause);
  void finish_joining_if_ready(Step& step);
  void on_phase_timeout(Step& step);
  void extend_initial_delay(Step& step);
  void finish_joining(Step& step);
  bool elect_leader();
  void start_generation(Step& step);
  protocol::JoinGroupResponse join_response(const Member& member, bool with_members) const;

  // classic_sync.cpp
  bool has_memory_for(Step& step, const protocol::SyncGroupRequest& request) const;
  void assign(Step& step, const protocol::SyncGroupRequest& request);
  void release_syncs(Step& step, protocol::ErrorCode error);
  protocol::SyncGroupResponse sync_response(const Member& member) const;

  GroupContext& context_;
  RebalanceHistory& history_;
  std::string id_;
  State state_ = State::empty;
  int32_t generation_ = 0;
  std::string protocol_type_;
  std::optional<std::string> protocol_;
  std::string leader_;

  Roster roster_;
  std::map<std::string, Invitation> invited_;
  size_t held_joins_ = 0;
  std::set<std::string> unsynced_;  // Members of this generation that have sent no SyncGroup.

  // Ends the wait for joins while preparing, and for syncs after that.
  GroupDeadlines::Entry phase_;
  // Set while a group that was empty waits for more members: the latest that this wait may end.
  std::optional<io::Instant> gathering_until_;
  bool gathered_more_ = false;
};

}  // namespace millrace::coordinators
