#include "coordinators/groups/roster.h"

#include <algorithm>

namespace millrace::coordinators {

using protocol::ErrorCode;

Member* Roster::find(const std::string& id) {
  const auto found = members_.find(id);
  return found != members_.end() ? &found->second : nullptr;
}

Member* Roster::find_instance(const std::optional<std::string>& instance_id) {
  const auto found = instance_id ? instances_.find(*instance_id) : instances_.end();
  return found != instances_.end() ? found->second : nullptr;
}

std::expected<Member*, ErrorCode> Roster::identify(const std::string& id,
                                                   const std::optional<std::string>& instance_id) {
  Member* member = instance_id ? find_instance(instance_id) : find(id);
  if (member == nullptr) return std::unexpected(ErrorCode::unknown_member_id);
  if (member->id != id) return std::unexpected(ErrorCode::fenced_instance_id);
  return member;
}

Member& Roster::add(GroupDeadlines& deadlines, const std::string& group, const std::string& id,
                    const std::optional<std::string>& instance_id) {
  Member& member = members_.try_emplace(id, deadlines, group, id).first->second;
  member.arrival = arrivals_++;
  member.instance_id = instance_id;
  if (instance_id) instances_[*instance_id] = &member;
  return member;
}

void Roster::remove(Member& member) {
  set_offers(member, {});
  if (member.instance_id) instances_.erase(*member.instance_id);
  members_.erase(members_.find(member.id));
}

void Roster::set_offers(Member& member, std::vector<Offer> offers) {
  for (const Offer& offer : offers) ++supporters_[offer.name];
  for (const Offer& offer : member.offers) {
    if (--supporters_[offer.name] == 0) supporters_.erase(offer.name);
  }
  member.offers = std::move(offers);
}

bool Roster::is_shared(const std::string& protocol) const {
  const auto found = supporters_.find(protocol);
  return found != supporters_.end() && found->second == members_.size();
}

bool Roster::shares_any(const std::vector<Offer>& offers) const {
  return std::ranges::any_of(offers, [this](const Offer& offer) { return is_shared(offer.name); });
}

std::string Roster::elect_protocol(const Member& leader) const {
  std::map<std::string_view, size_t> votes;
  for (const auto& [id, member] : members_) {
    const auto favourite =
        std::ranges::find_if(member.offers, [this](const Offer& offer) { return is_shared(offer.name); });
    if (favourite != member.offers.end()) ++votes[favourite->name];
  }
  return std::ranges::max_element(leader.offers, {}, [&](const Offer& offer) { return votes[offer.name]; })
      ->name;
}

io::Millis Roster::longest_rebalance_timeout() const {
  io::Millis longest{};
  for (const auto& [id, member] : members_) longest = std::max(longest, member.rebalance_timeout);
  return longest;
}

}  // namespace millrace::coordinators
