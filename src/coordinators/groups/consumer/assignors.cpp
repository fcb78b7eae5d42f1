#include "coordinators/groups/consumer/assignors.h"

#include <map>
#include <utility>

namespace millrace::coordinators {
namespace {

using config::Assignor;

// Topics with equal audiences and sizes are cut alike, so a member can join them by partition.
std::vector<Partitions> assign_ranges(const AssignmentProblem& problem, const Audiences& audiences) {
  std::vector<Partitions> shares(problem.members.size());
  for (size_t i = 0; i < problem.topics.size(); ++i) {
    const AssignmentProblem::Topic& topic = problem.topics[i];
    const std::vector<size_t>& audience = audiences.members[audiences.of_topic[i]];
    const auto takers = static_cast<int32_t>(audience.size());
    for (int32_t rank = 0, next = 0; next < topic.partitions; ++rank) {
      const int32_t end = next + topic.partitions / takers + (rank < topic.partitions % takers ? 1 : 0);
      for (; next < end; ++next) shares[audience[static_cast<size_t>(rank)]].push_back({topic.id, next});
    }
  }
  return shares;
}

// One deal goes on through all topics, and passes over members that lack the topic in hand.
std::vector<Partitions> assign_in_turn(const AssignmentProblem& problem, const Audiences& audiences) {
  std::vector<Partitions> shares(problem.members.size());
  size_t turn = 0;
  for (size_t i = 0; i < problem.topics.size(); ++i) {
    const std::vector<size_t>& audience = audiences.members[audiences.of_topic[i]];
    for (int32_t index = 0; index < problem.topics[i].partitions; ++index) {
      const auto next = std::ranges::lower_bound(audience, turn);
      const size_t taker = next != audience.end() ? *next : audience.front();
      shares[taker].push_back({problem.topics[i].id, index});
      turn = taker + 1;
    }
  }
  return shares;
}

}  // namespace

Audiences::Audiences(const AssignmentProblem& problem) {
  std::map<size_t, std::vector<size_t>> subscribers;
  for (size_t i = 0; i < problem.members.size(); ++i)
    subscribers[problem.members[i].subscription].push_back(i);

  std::map<std::vector<size_t>, size_t> known;
  for (const AssignmentProblem::Topic& topic : problem.topics) {
    const auto [entry, fresh] = known.try_emplace(topic.subscriptions, members.size());
    of_topic.push_back(entry->second);
    if (!fresh) continue;
    std::vector<size_t>& audience = members.emplace_back();
    for (const size_t subscription : topic.subscriptions) {
      const std::vector<size_t>& more = subscribers.at(subscription);
      audience.insert(audience.end(), more.begin(), more.end());
    }
    std::ranges::sort(audience);
  }
}

std::vector<Partitions> assign_partitions(Assignor assignor, const AssignmentProblem& problem) {
  const auto assign = assignor == Assignor::uniform ? assign_uniformly
                      : assignor == Assignor::range ? assign_ranges
                                                    : assign_in_turn;
  std::vector<Partitions> shares = assign(problem, Audiences(problem));
  for (Partitions& share : shares) std::ranges::sort(share);
  return shares;
}

std::string_view assignor_name(Assignor assignor) {
  switch (assignor) {
    case Assignor::uniform:
      return "uniform";
    case Assignor::range:
      return "range";
    case Assignor::roundrobin:
      return "roundrobin";
  }
  std::unreachable();
}

std::optional<Assignor> find_assignor(const std::vector<Assignor>& allowed, std::string_view name) {
  const auto found = std::ranges::find(allowed, name, assignor_name);
  return found != allowed.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace millrace::coordinators
