// Evens out the members' totals, and otherwise leaves each partition where it was.
#include <set>
#include <unordered_map>

#include "coordinators/groups/consumer/assignors.h"

namespace millrace::coordinators {
namespace {

// One round settles members that subscribe alike. Long chains of overlapping subscriptions need more.
constexpr int kMaxRounds = 32;

// The partitions that one audience may take, and which are thus interchangeable.
struct Pool {
  const std::vector<size_t>* audience = nullptr;
  std::vector<PartitionId> free{};
  std::map<size_t, std::vector<PartitionId>> held{};  // By member; the last is the first to be given away.
};

class Leveller {
 public:
  Leveller(const AssignmentProblem& problem, const Audiences& audiences) : loads_(problem.members.size()) {
    for (const std::vector<size_t>& audience : audiences.members) pools_.push_back({&audience});
    keep_previous(problem, audiences);
    // The fewer members a partition can go to, the sooner it is placed.
    std::ranges::sort(pools_, {},
                      [](const Pool& pool) { return std::pair(pool.audience->size(), pool.audience); });
  }

  std::vector<Partitions> run() {
    for (Pool& pool : pools_) deal_free(pool);
    bool moved = true;
    for (int round = 0; moved && round < kMaxRounds; ++round) {
      moved = false;
      for (Pool& pool : pools_) moved |= level(pool);
    }
    std::vector<Partitions> shares(loads_.size());
    for (const Pool& pool : pools_) {
      for (const auto& [member, held] : pool.held)
        shares[member].insert(shares[member].end(), held.begin(), held.end());
    }
    return shares;
  }

 private:
  using ByLoad = std::set<std::pair<size_t, size_t>>;

  void keep_previous(const AssignmentProblem& problem, const Audiences& audiences) {
    std::unordered_map<TopicId, size_t> positions;
    std::vector<std::vector<bool>> kept;
    for (const AssignmentProblem::Topic& topic : problem.topics) {
      positions.emplace(topic.id, kept.size());
      kept.emplace_back(static_cast<size_t>(topic.partitions));
    }
    for (size_t member = 0; member < problem.members.size(); ++member) {
      for (const PartitionId& partition : *problem.members[member].previous) {
        const auto position = positions.find(partition.topic);
        if (position == positions.end()) continue;
        const size_t topic = position->second;
        const auto index = static_cast<size_t>(partition.index);
        if (index >= kept[topic].size() || kept[topic][index] ||
            !std::ranges::binary_search(problem.topics[topic].subscriptions,
                                        problem.members[member].subscription)) {
          continue;
        }
        kept[topic][index] = true;
        give(pools_[audiences.of_topic[topic]], member, partition);
      }
    }
    for (size_t topic = 0; topic < kept.size(); ++topic) {
      for (size_t index = 0; index < kept[topic].size(); ++index) {
        if (kept[topic][index]) continue;
        pools_[audiences.of_topic[topic]].free.push_back(
            {problem.topics[topic].id, static_cast<int32_t>(index)});
      }
    }
    // So that a member gives away some of each topic, rather than all of one.
    for (Pool& pool : pools_) {
      for (auto& [member, held] : pool.held) {
        std::ranges::sort(held, {}, [](const PartitionId& one) { return std::pair(one.index, one.topic); });
      }
    }
  }

  void give(Pool& pool, size_t member, const PartitionId& partition) {
    pool.held[member].push_back(partition);
    ++loads_[member];
  }

  ByLoad takers_of(const Pool& pool) const {
    ByLoad takers;
    for (const size_t member : *pool.audience) takers.emplace(loads_[member], member);
    return takers;
  }

  void give_to_lightest(Pool& pool, ByLoad& takers, const PartitionId& partition) {
    auto lightest = takers.extract(takers.begin());
    give(pool, lightest.value().second, partition);
    ++lightest.value().first;
    takers.insert(std::move(lightest));
  }

  void deal_free(Pool& pool) {
    if (pool.free.empty()) return;
    ByLoad takers = takers_of(pool);
    for (const PartitionId& partition : pool.free) give_to_lightest(pool, takers, partition);
  }

  // Moves partitions from the heaviest holder to the lightest member while they are two or more apart.
  // A member that takes one is never that far above the lightest, so it need not be listed as a giver.
  bool level(Pool& pool) {
    ByLoad takers = takers_of(pool);
    ByLoad givers;
    for (const auto& [member, held] : pool.held) {
      if (!held.empty()) givers.emplace(loads_[member], member);
    }
    bool moved = false;
    while (!givers.empty() && givers.rbegin()->first > takers.begin()->first + 1) {
      const auto [load, giver] = givers.extract(std::prev(givers.end())).value();
      std::vector<PartitionId>& held = pool.held[giver];
      give_to_lightest(pool, takers, held.back());
      held.pop_back();
      --loads_[giver];
      takers.erase({load, giver});
      takers.emplace(load - 1, giver);
      if (!held.empty()) givers.emplace(load - 1, giver);
      moved = true;
    }
    return moved;
  }

  std::vector<size_t> loads_;
  std::vector<Pool> pools_;
};

}  // namespace

std::vector<Partitions> assign_uniformly(const AssignmentProblem& problem, const Audiences& audiences) {
  return Leveller(problem, audiences).run();
}

}  // namespace millrace::coordinators
