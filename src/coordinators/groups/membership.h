#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinators/groups/consumer/topic_catalog.h"
#include "coordinators/groups/history.h"
#include "coordinators/groups/member.h"
#include "coordinators/groups/offset_removal.h"
#include "coordinators/groups/offsets.h"
#include "coordinators/groups/settings.h"
#include "io/random.h"
#include "protocol/heartbeat.h"
#include "protocol/leave_group.h"

namespace millrace::coordinators {

using Leaver = protocol::LeaveGroupRequest::Member;

// What the groups of a shard share.
struct GroupContext {
  GroupSettings settings;
  io::Random& random;
  TopicCatalog catalog;
  StoredGroups stored{};
  GroupDeadlines deadlines{};
};

// An id that was given to a client, which is expected to join with it.
struct Invitation {
  Invitation(GroupContext& context, const std::string& group, const std::string& member_id, io::Instant until)
      : deadline(context.deadlines, {GroupTimeout::Kind::invitation, group, member_id}),
        memory(context.settings.capacity->lease(group.size() + member_id.size())) {
    deadline.set(until);
  }

  GroupDeadlines::Entry deadline;
  io::MemoryLease memory;
};

// A group's members, in either protocol. Both kinds serve the requests of classic members.
class Membership {
 public:
  virtual ~Membership() = default;

  virtual void join(Step& step, const Caller& caller, const protocol::JoinGroupRequest& request,
                    JoinReply reply) = 0;
  virtual void sync(Step& step, const protocol::SyncGroupRequest& request, SyncReply reply) = 0;
  virtual protocol::ErrorCode heartbeat(Step& step, const protocol::HeartbeatRequest& request) = 0;
  // An error code for each. Together they cause one rebalance.
  virtual std::vector<protocol::ErrorCode> leave(Step& step, const std::vector<Leaver>& leavers) = 0;
  virtual void on_timeout(Step& step, const GroupTimeout& timeout) = 0;

  // Whether this sender may commit offsets now.
  virtual protocol::ErrorCode admit_commit(Step& step, const Committer& committer) = 0;
  // Nothing if the members are not consumers. Like expiry_rule(), not to be kept across a change.
  virtual std::optional<ReadsTopic> topics_read() const = 0;
  // Nothing while no offset may expire.
  virtual std::optional<ExpiryRule> expiry_rule() const = 0;

  // The members that a rebalance is waiting for.
  virtual std::vector<std::string> awaited() const = 0;

  virtual std::string_view type() const = 0;
  virtual std::string_view protocol_type() const = 0;
  virtual std::string_view state_name() const = 0;
  virtual bool is_empty() const = 0;
};

// Shared by both kinds: classic_join.cpp and classic_sync.cpp.
protocol::JoinGroupResponse join_failure(protocol::ErrorCode error, std::string member_id);
protocol::SyncGroupResponse sync_failure(protocol::ErrorCode error);
std::vector<Offer> offers_of(const protocol::JoinGroupRequest& request);
std::string new_member_id(std::string_view name, io::Random& random);
// Whether the broker has memory for another member, or a larger one. If not, the log is told why.
bool may_grow(Step& step, const GroupContext& context);
// Whether a joiner without an id must come back with the one that it is given.
bool needs_invitation(const Caller& caller, const protocol::JoinGroupRequest& request);

}  // namespace millrace::coordinators
