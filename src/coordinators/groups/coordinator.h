#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/offsets.h"
#include "coordinators/state_machine.h"
#include "metadata/image.h"
#include "protocol/list_groups.h"

namespace millrace::coordinators {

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

  Result<> replay(ByteView key, std::optional<ByteView> value) override;
  Result<> replay_in_transaction(ProducerId producer, ByteView key, std::optional<ByteView> value) override;
  void start(Step& step) override;
  void end_transaction(ProducerId producer, bool commits) override;
  std::optional<io::Instant> next_deadline() const override { return context_.deadlines.next(); }
  void expire(Step& step) override;
  void on_new_image(Step& step);

  void join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request, JoinReply reply);
  void sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply);
  protocol::ErrorCode heartbeat(Step& step, const protocol::HeartbeatRequest& request);
  protocol::LeaveGroupResponse leave(Step& step, int16_t version, const protocol::LeaveGroupRequest& request);

  protocol::OffsetCommitResponse commit(Step& step, int16_t version,
                                        const protocol::OffsetCommitRequest& request);
  // In a step of that producer's transaction. `version` is that of the TxnOffsetCommit behind `request`.
  protocol::OffsetCommitResponse commit_in_transaction(Step& step, int16_t version, ProducerId producer,
                                                       const protocol::OffsetCommitRequest& request);
  FetchedTopics fetch(int16_t version, const std::string& group_id, const WantedTopics& wanted,
                      bool require_stable = false) const;

  std::vector<protocol::ListGroupsResponse::Group> list(const GroupFilter& filter) const;
  protocol::DescribeGroupsResponse::Group describe(int16_t version, const std::string& group_id) const;
  protocol::ErrorCode erase(Step& step, const std::string& group_id);

  const StoredGroups& stored() const { return context_.stored; }

 private:
  protocol::OffsetCommitResponse commit(Step& step, const protocol::OffsetCommitRequest& request,
                                        CommitRules rules);
  ClassicGroup* find(const std::string& group_id);
  ClassicGroup& find_or_add(const std::string& group_id);
  void forget_if_unused(const std::string& group_id);

  GroupContext context_;
  const metadata::ImagePtr& image_;
  std::map<std::string, ClassicGroup> groups_;  // Those that have clients or something stored.
};

}  // namespace millrace::coordinators
