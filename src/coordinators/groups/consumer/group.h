#pragma once

#include <expected>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>

#include "config/group_config.h"
#include "coordinators/groups/consumer/records.h"
#include "coordinators/groups/membership.h"
#include "protocol/consumer_group_describe.h"
#include "protocol/consumer_group_heartbeat.h"

namespace millrace::coordinators {

using Beat = protocol::ConsumerGroupHeartbeatRequest;
using BeatResponse = protocol::ConsumerGroupHeartbeatResponse;

inline constexpr int32_t kAwayEpoch = -2;  // Of a static member that has left and means to return.

struct Rejection {
  protocol::ErrorCode code;
  std::string message;

  BeatResponse response() const { return {.error_code = code, .error_message = message}; }
};

// The faults that need no group to be seen. It gives the matches of the request's expression, if it has one:
// while they are held, the expression is not compiled again.
std::expected<TopicCatalog::Matches, Rejection> check_beat(GroupContext& context, int16_t version,
                                                           const Beat& request);

Rejection too_large_to_store();

// Nothing if the member that joins with `request` is small enough to store.
std::optional<Rejection> check_joiner_size(const Step& step, const Caller& caller, const Beat& request);

// The membership of a group in which the coordinator assigns the partitions (KIP-848).
//
// A change of members, subscriptions or topics raises the group's epoch, and a heartbeat then has a target
// worked out for each member. Each moves to its own target at its own pace: first it gives up what it must,
// and then it takes what has come free. A partition is free only when its holder has let go of it or is gone.
//
// All of it is stored, and a crash after any write leaves a group that goes on safely.
class ConsumerGroup final : public Membership {
 public:
  ConsumerGroup(GroupContext& context, RebalanceHistory& history, std::string id);

  // group.cpp
  void restore(Step& step, StoredConsumerGroup stored);
  // For a group that is new, or was classic until now. `last` goes with the record that makes it exist.
  void create(Step& step, StoredConsumerGroup stored, Write last, const std::string& joiner);
  // Deletes its records. `first` goes with the end of its existence.
  void erase(Step& step, Write first = {});
  StoredConsumerGroup snapshot() const;
  void on_timeout(Step& step, const GroupTimeout& timeout) override;
  // True once each time that only classic members are left.
  bool take_chance_to_downgrade();

  // heartbeat.cpp: `request` has passed check_beat().
  BeatResponse beat(Step& step, const Caller& caller, const Beat& request);

  // classic_members.cpp
  void join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
            JoinReply reply) override;
  void sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) override;
  protocol::ErrorCode heartbeat(Step& step, const protocol::HeartbeatRequest& request) override;
  std::vector<protocol::ErrorCode> leave(Step& step, const std::vector<Leaver>& leavers) override;

  // queries.cpp
  protocol::ErrorCode admit_commit(Step& step, const Committer& committer) override;
  protocol::ErrorCode admit_fetch(const std::string& member_id, int32_t epoch) const;
  std::optional<ReadsTopic> topics_read() const override;
  std::optional<ExpiryRule> expiry_rule() const override { return ExpiryRule{*topics_read()}; }
  void describe(protocol::ConsumerGroupDescribeResponse::Group& description) const;
  std::vector<std::string> awaited() const override;
  std::string_view state_name() const override;
  std::string_view type() const override { return "consumer"; }
  std::string_view protocol_type() const override { return "consumer"; }
  bool is_empty() const override { return members_.empty(); }

 private:
  struct Consumer {
    Consumer(GroupDeadlines& deadlines, const std::string& group, const std::string& member_id)
        : id(member_id),
          session(deadlines, {GroupTimeout::Kind::session, group, member_id}),
          task(deadlines, {GroupTimeout::Kind::phase, group, member_id}) {}

    std::string id;
    Profile profile;  // Set through set_profile().
    Subscriptions::Handle subscription;
    Partitions target;
    Progress progress;                        // Set through set_progress().
    std::optional<io::Instant> behind_since;  // Until it has reached the assignment's epoch.
    bool settled = true;                      // Set through recount().
    GroupDeadlines::Entry session;
    GroupDeadlines::Entry task;  // For a revocation, or a classic member's next JoinGroup or SyncGroup.
    io::MemoryLease memory;
  };

  // A member as a request wants it to be.
  struct Application {
    std::string id;
    Consumer* known = nullptr;  // Under that id, or a static member whose place it takes.
    Profile profile{};
    std::optional<Subscription> subscription{};  // None keeps that of `known`.
  };

  // group.cpp
  Consumer* find(const std::string& member_id);
  Consumer* find_instance(const std::optional<std::string>& instance_id);
  std::expected<Consumer*, protocol::ErrorCode> identify(const std::string& member_id,
                                                         const std::optional<std::string>& instance_id);
  bool is_full() const;
  // Nothing changes if the member is too large to store, or to hold.
  std::expected<Consumer*, Rejection> enrol(Step& step, Application application);
  Consumer& add(const std::string& member_id, StoredConsumer stored);
  Consumer& replace(Step& step, Consumer& old, const std::string& member_id, Write& written);
  void forget(Consumer& member);
  void remove(Step& step, Consumer& member, RebalanceCause cause);
  void set_profile(Consumer& member, Profile profile);
  void renew_session(Step& step, Consumer& member);
  static void start_task(Step& step, Consumer& member);
  config::GroupConfig config() const;
  ConsumerRecords records() const { return {id_}; }

  // reconcile.cpp
  Record raise_epoch(Step& step, RebalanceCause cause);
  void notice_topics(Step& step);
  void assign_if_due(Step& step);
  config::Assignor elect_assignor() const;
  // `owned` is null if the member has not said what it has.
  void reconcile(Step& step, Consumer& member, const Partitions* owned);
  bool can_take_all(const Consumer& member) const;
  void set_progress(Consumer& member, Progress progress);
  void fall_behind(Step& step, Consumer& member);
  void recount(Consumer& member);
  void finish_if_settled(Step& step);

  // heartbeat.cpp
  std::expected<Consumer*, Rejection> admit_joiner(const Beat& request);
  std::expected<Consumer*, Rejection> admit_member(const Beat& request, const Partitions* owned);
  void view_as(Step& step, Consumer& member, const Viewer& viewer);
  BeatResponse take_leave(Step& step, const Beat& request);

  // classic_members.cpp
  std::expected<Application, protocol::ErrorCode> admit_classic(const Caller& caller,
                                                                const protocol::JoinGroupRequest& request);
  std::expected<Consumer*, protocol::ErrorCode> identify_classic(
      const std::string& member_id, const std::optional<std::string>& instance_id, int32_t generation);

  GroupContext& context_;
  RebalanceHistory& history_;
  std::string id_;
  int32_t epoch_ = 0;
  int32_t assignment_epoch_ = 0;
  int64_t topics_hash_ = 0;  // As of `epoch_`.
  std::optional<io::Instant> assigned_at_;

  Subscriptions subscriptions_;
  std::map<std::string, Consumer> members_;
  std::map<std::string, Consumer*> instances_;
  std::unordered_set<PartitionId> taken_;  // Assigned to a member, or being revoked from one.
  size_t unsettled_ = 0;

  std::map<std::string, Invitation> invited_;
  size_t classic_members_ = 0;
  std::map<std::string, size_t> supporters_;  // Of each protocol, among the classic members.
  bool may_downgrade_ = true;
};

}  // namespace millrace::coordinators
