#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinators/groups/consumer/assignors.h"
#include "coordinators/groups/consumer/topic_catalog.h"
#include "coordinators/groups/member.h"

namespace millrace::coordinators {

struct Subscription {
  std::vector<std::string> names;  // Sorted, and none twice.
  std::string pattern;             // Empty for none.
  // Under an authorizer, a pattern has one of these. Neither is stored, so until a loaded member's next
  // heartbeat its pattern matches only the topics that it had been assigned.
  Viewer viewer{};
  std::optional<std::set<TopicId>> inherited{};

  auto operator<=>(const Subscription&) const = default;
};

// The distinct subscriptions of a group's members, and the topics that each comes to.
class Subscriptions {
 public:
  struct Resolved {
    bool covers(const TopicId& topic) const { return std::ranges::binary_search(topics, topic); }

    size_t members = 0;
    TopicCatalog::Matches matches;
    std::vector<TopicId> topics;  // Sorted.
    uint64_t hash = 0;
    size_t number = 0;  // In the last list_topics().
  };
  using Handle = std::map<Subscription, Resolved>::iterator;

  explicit Subscriptions(TopicCatalog& catalog) : catalog_(catalog), version_(catalog.version()) {}

  Handle acquire(Subscription subscription);
  void release(Handle handle);

  // Catches up with the catalog.
  void refresh();
  // Of the topics' ids and sizes. It is stored, so it must be the same in every release.
  int64_t hash() const { return static_cast<int64_t>(hash_); }
  // While a loaded member has no viewer, hash() does not compare with the stored one.
  bool awaits_viewers() const { return without_viewer_ > 0; }
  bool includes(const std::string& topic) const;
  // In order of name. Numbers the subscriptions.
  std::vector<AssignmentProblem::Topic> list_topics();

 private:
  void resolve(const Subscription& subscription, Resolved& resolved);
  std::vector<std::string_view> visible_matches(const Subscription& subscription,
                                                const std::set<std::string>& matches) const;

  TopicCatalog& catalog_;
  uint64_t version_;
  std::map<Subscription, Resolved> distinct_;
  size_t without_viewer_ = 0;
  uint64_t hash_ = 0;
};

}  // namespace millrace::coordinators
