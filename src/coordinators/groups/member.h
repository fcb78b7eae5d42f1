#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "coordinators/deadlines.h"
#include "coordinators/reply.h"
#include "io/memory_budget.h"
#include "protocol/join_group.h"
#include "protocol/sync_group.h"

namespace millrace::coordinators {

using JoinReply = Reply<protocol::JoinGroupResponse>;
using SyncReply = Reply<protocol::SyncGroupResponse>;

// Who sent a request, and in which version.
// Whose ACLs say which topics a regular expression may match.
struct Viewer {
  std::string principal;  // Empty without an authorizer.
  std::string host;

  auto operator<=>(const Viewer&) const = default;
};

struct Caller {
  int16_t version = 0;
  std::string client_id{};
  std::string host{};
  Viewer viewer{};
};

struct GroupTimeout {
  // A phase is a classic group's, or that of one member of a consumer group. The expiry is of all offsets.
  enum class Kind { session, invitation, phase, expiry };

  Kind kind;
  std::string group;
  std::string member;
};

using GroupDeadlines = Deadlines<GroupTimeout>;

// A protocol that a member can use, with bytes that only the group's leader understands.
struct Offer {
  std::string name;
  Bytes metadata;

  bool operator==(const Offer&) const = default;
};

inline size_t size_of(const std::vector<Offer>& offers) {
  size_t size = 0;
  for (const Offer& offer : offers) size += sizeof offer + offer.name.size() + offer.metadata.size();
  return size;
}

struct Member {
  Member(GroupDeadlines& deadlines, const std::string& group, const std::string& member_id)
      : id(member_id), session(deadlines, {GroupTimeout::Kind::session, group, member_id}) {}

  Bytes metadata_for(const std::string& protocol) const {
    for (const Offer& offer : offers) {
      if (offer.name == protocol) return offer.metadata;
    }
    return {};
  }

  std::string id;
  std::optional<std::string> instance_id;  // Only a static member has one.
  uint64_t arrival = 0;                    // Lower for older members.
  std::string client_id;
  std::string client_host;
  io::Millis session_timeout{};
  io::Millis rebalance_timeout{};
  std::vector<Offer> offers;  // The favourite first; no name twice. Set through Roster.
  Bytes assignment;
  io::MemoryLease memory;

  // The session does not run while a request is held, because the member cannot heartbeat behind it.
  JoinReply join;
  SyncReply sync;
  GroupDeadlines::Entry session;
};

}  // namespace millrace::coordinators
