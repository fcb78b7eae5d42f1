#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinators/groups/member.h"
#include "protocol/errors.h"

namespace millrace::coordinators {

// A group's members, by id and by instance id, and the protocols that they share.
class Roster {
 public:
  using Members = std::map<std::string, Member>;

  size_t size() const { return members_.size(); }
  bool empty() const { return members_.empty(); }
  Members::iterator begin() { return members_.begin(); }
  Members::iterator end() { return members_.end(); }
  Members::const_iterator begin() const { return members_.begin(); }
  Members::const_iterator end() const { return members_.end(); }

  Member* find(const std::string& id);
  Member* find_instance(const std::optional<std::string>& instance_id);
  // The member that a request comes from, unless it is unknown or another has taken its instance id.
  std::expected<Member*, protocol::ErrorCode> identify(const std::string& id,
                                                       const std::optional<std::string>& instance_id);

  // Neither id may be taken.
  Member& add(GroupDeadlines& deadlines, const std::string& group, const std::string& id,
              const std::optional<std::string>& instance_id);
  void remove(Member& member);
  void set_offers(Member& member, std::vector<Offer> offers);

  // Whether one of `offers` is offered by every member.
  bool shares_any(const std::vector<Offer>& offers) const;
  // Each member votes for its favourite of the shared protocols; `leader` breaks a tie.
  std::string elect_protocol(const Member& leader) const;
  io::Millis longest_rebalance_timeout() const;

 private:
  bool is_shared(const std::string& protocol) const;

  Members members_;
  std::map<std::string, Member*> instances_;
  std::map<std::string, size_t> supporters_;
  uint64_t arrivals_ = 0;
};

}  // namespace millrace::coordinators
