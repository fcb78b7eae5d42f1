#include "controller/planner.h"

#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "metadata/state.h"

namespace millrace::controller {
namespace {

using Counts = std::map<BrokerId, int64_t>;
using Assignment = std::vector<Replicas>;

constexpr uint64_t kSeeds = 300;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  size_t between(size_t low, size_t high) { return low + (engine_() % (high - low + 1)); }

 private:
  std::mt19937_64 engine_;
};

BrokerId id_at(size_t index) { return BrokerId(static_cast<int32_t>(index)); }

// Brokers from 0, dealt over the racks.
Layout brokers_in_racks(size_t brokers, size_t racks) {
  Layout layout;
  for (size_t index = 0; index < brokers; ++index) layout.brokers.push_back({id_at(index), index % racks});
  return layout;
}

// Round the first `hosts` brokers.
void add_topic(Layout& layout, size_t partitions, size_t copies, size_t hosts) {
  const size_t topic = layout.partitions.empty() ? 0 : layout.partitions.back().topic + 1;
  for (size_t count = 0; count < partitions; ++count) {
    Replicas replicas;
    while (replicas.size() < copies)
      replicas.push_back(id_at((layout.partitions.size() + replicas.size()) % hosts));
    layout.partitions.push_back({topic, replicas, copies});
  }
}

// Skewed towards the first brokers, with no regard for racks.
Layout random_layout(Dice& dice, size_t most_racks) {
  const size_t brokers = dice.between(4, 9);
  Layout layout = brokers_in_racks(brokers, 1);
  for (Layout::Broker& broker : layout.brokers) broker.rack = dice.between(1, most_racks);
  for (size_t topic = 0, topics = dice.between(1, 6); topic < topics; ++topic) {
    const size_t copies = dice.between(1, 3);
    for (size_t left = dice.between(1, 25); left > 0; --left) {
      Replicas replicas;
      while (replicas.size() < copies)
        replicas = joined(replicas, {id_at(dice.between(0, dice.between(2, brokers - 1)))});
      layout.partitions.push_back({topic, replicas, copies});
    }
  }
  return layout;
}

void let_all_receive(Layout& layout) {
  for (Layout::Broker& broker : layout.brokers) broker.receives = true;
}

Assignment assignment_of(const Layout& layout) {
  Assignment assignment;
  for (const Layout::Partition& partition : layout.partitions) assignment.push_back(partition.replicas);
  return assignment;
}

void adopt(Layout& layout, const Assignment& assignment) {
  for (size_t index = 0; index < assignment.size(); ++index)
    layout.partitions[index].replicas = assignment[index];
}

// Of the brokers that stay, counting the first `depth` replicas of each partition.
Counts counts_of(const Layout& layout, const Assignment& assignment, size_t depth = SIZE_MAX) {
  Counts counts;
  for (const Layout::Broker& broker : layout.brokers) {
    if (!broker.leaves) counts[broker.id] = 0;
  }
  for (const Replicas& replicas : assignment) {
    for (size_t place = 0; place < std::min(depth, replicas.size()); ++place) ++counts[replicas[place]];
  }
  return counts;
}

int64_t spread(const Counts& counts) {
  const auto [fewest, most] = std::ranges::minmax_element(counts, {}, &Counts::value_type::second);
  return most->second - fewest->second;
}

int64_t copies_made(const Layout& layout, const Assignment& assignment) {
  int64_t copies = 0;
  for (size_t index = 0; index < assignment.size(); ++index)
    copies += std::ssize(without(assignment[index], layout.partitions[index].replicas));
  return copies;
}

// No plan that evens the counts can copy less: the fullest brokers keep the remainder.
int64_t fewest_copies(const Layout& layout) {
  std::multiset<int64_t, std::greater<>> loads;
  int64_t total = 0;
  for (const auto& [id, count] : counts_of(layout, assignment_of(layout))) {
    loads.insert(count);
    total += count;
  }
  int64_t remainder = total % std::ssize(loads);
  int64_t excess = 0;
  for (const int64_t load : loads)
    excess += std::max<int64_t>(load - (total / std::ssize(loads)) - (remainder-- > 0 ? 1 : 0), 0);
  return excess;
}

size_t racks_used(const Layout& layout, const Replicas& replicas) {
  std::set<size_t> racks;
  for (const BrokerId id : replicas) racks.insert(layout.brokers[static_cast<size_t>(id.value)].rack);
  return racks.size();
}

size_t racks_that_stay(const Layout& layout) {
  std::set<size_t> racks;
  for (const Layout::Broker& broker : layout.brokers) {
    if (!broker.leaves) racks.insert(broker.rack);
  }
  return racks.size();
}

void expect_sound(const Layout& layout, const Assignment& planned) {
  for (size_t index = 0; index < planned.size(); ++index) {
    const Layout::Partition& was = layout.partitions[index];
    if (was.pinned) {
      EXPECT_EQ(planned[index], was.replicas);
      continue;
    }
    EXPECT_EQ(joined({}, planned[index]).size(), was.copies);
    EXPECT_GE(racks_used(layout, planned[index]),
              std::min(racks_used(layout, was.replicas), racks_that_stay(layout)));
    for (const BrokerId id : planned[index])
      EXPECT_FALSE(layout.brokers[static_cast<size_t>(id.value)].leaves);
  }
}

TEST(Planner, WithoutRacksABalanceIsEvenAndCopiesTheLeastPossible) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Layout layout = random_layout(dice, 1);
    let_all_receive(layout);
    const Assignment planned = plan_layout(layout);
    expect_sound(layout, planned);
    EXPECT_LE(spread(counts_of(layout, planned)), 1);
    EXPECT_EQ(copies_made(layout, planned), fewest_copies(layout));
    EXPECT_EQ(plan_layout(layout), planned);
    // A sole replica ties its leader down.
    if (std::ranges::none_of(planned, [](const Replicas& replicas) { return replicas.size() == 1; }))
      EXPECT_LE(spread(counts_of(layout, planned, 1)), 1);
    adopt(layout, planned);
    EXPECT_EQ(plan_layout(layout), planned);
  }
}

// As when the controller changes in mid-plan, again and again.
TEST(Planner, AnyMixOfDutiesConvergesWhenOnlyPartOfEachPlanIsCarriedOut) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Layout layout = random_layout(dice, 4);
    for (Layout::Broker& broker : layout.brokers) broker.receives = dice.between(0, 1) == 0;
    if (dice.between(0, 1) == 0) layout.brokers[1] = {id_at(1), layout.brokers[1].rack, false, true};
    for (Layout::Partition& partition : layout.partitions) partition.pinned = dice.between(0, 9) == 0;
    layout.mends_racks = dice.between(0, 3) == 0;
    for (int round = 0;; ++round) {
      ASSERT_LT(round, 40);
      Assignment planned = plan_layout(layout);
      expect_sound(layout, planned);
      if (planned == assignment_of(layout)) break;
      for (size_t index = 0; index < planned.size(); ++index) {
        if (dice.between(0, 1) == 0) layout.partitions[index].replicas = planned[index];
      }
    }
  }
}

TEST(Planner, OnlyNewcomersGainAndADrainCopiesOnlyWhatItMust) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Layout layout = random_layout(dice, 3);
    EXPECT_EQ(plan_layout(layout), assignment_of(layout));

    const BrokerId newcomer = id_at(layout.brokers.size());
    layout.brokers.push_back({newcomer, dice.between(1, 3), true});
    const Assignment shared = plan_layout(layout);
    expect_sound(layout, shared);
    EXPECT_EQ(copies_made(layout, shared), counts_of(layout, shared)[newcomer]);
    for (size_t index = 0; index < shared.size(); ++index) {
      if (!contains(shared[index], newcomer)) EXPECT_EQ(shared[index], layout.partitions[index].replicas);
    }

    layout.brokers.back().receives = false;
    const int64_t held = counts_of(layout, assignment_of(layout))[id_at(0)];
    layout.brokers.front().leaves = true;
    const Assignment drained = plan_layout(layout);
    expect_sound(layout, drained);
    EXPECT_EQ(copies_made(layout, drained), held);
  }
}

TEST(Planner, ABrokerThatJoinsAndIsDrainedLeavesTheClusterEven) {
  for (const size_t copies : {1U, 2U, 3U}) {
    for (size_t leaver = 0; leaver < 4; ++leaver) {
      SCOPED_TRACE(fmt::format("{} copies, broker {} leaves", copies, leaver));
      Layout layout = brokers_in_racks(4, 4);
      add_topic(layout, 24, copies, 3);
      layout.brokers.back().receives = true;
      const Assignment shared = plan_layout(layout);
      EXPECT_EQ(spread(counts_of(layout, shared)), 0);
      EXPECT_EQ(spread(counts_of(layout, shared, 1)), 0);
      adopt(layout, shared);
      layout.brokers.back().receives = false;
      layout.brokers[leaver].leaves = true;
      const Assignment drained = plan_layout(layout);
      EXPECT_EQ(spread(counts_of(layout, drained)), 0);
      EXPECT_EQ(spread(counts_of(layout, drained, 1)), 0);
    }
  }
}

TEST(Planner, ANewcomerRelievesOnlyItsOwnRackWhenEachRackHoldsEveryPartition) {
  Layout layout = brokers_in_racks(4, 3);
  add_topic(layout, 12, 3, 3);
  layout.brokers.back().receives = true;
  EXPECT_EQ(counts_of(layout, plan_layout(layout)),
            (Counts{{id_at(0), 6}, {id_at(1), 12}, {id_at(2), 12}, {id_at(3), 6}}));
}

TEST(Planner, MendingSpreadsEachPartitionOverAllTheRacksThatItCan) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    Layout layout = random_layout(dice, 3);
    let_all_receive(layout);
    layout.mends_racks = true;
    for (const Replicas& replicas : plan_layout(layout))
      ASSERT_EQ(racks_used(layout, replicas), std::min(replicas.size(), racks_that_stay(layout))) << seed;
  }
}

TEST(Planner, ANewFactorKeepsLeadersDropsLaggardsAndAvoidsBrokersThatAreDown) {
  Layout layout = brokers_in_racks(4, 4);
  layout.evens_leaders = false;
  layout.brokers[1].shunned = true;
  const auto replicas = [](const std::vector<int32_t>& numbers) { return metadata::to_broker_ids(numbers); };
  layout.partitions = {
      {0, replicas({0}), 3}, {1, replicas({3, 2, 0}), 1}, {2, replicas({3, 2, 0}), 2, false, replicas({3})}};
  const Assignment planned = plan_layout(layout);
  EXPECT_EQ(planned[0].front(), id_at(0));
  EXPECT_TRUE(std::ranges::is_permutation(planned[0], replicas({0, 2, 3})));
  EXPECT_EQ(planned[1], replicas({3}));
  EXPECT_EQ(planned[2], replicas({2, 0}));
}

TEST(Planner, TenThousandPartitionsAreSharedTopicByTopic) {
  Layout layout = brokers_in_racks(15, 3);
  for (int topic = 0; topic < 100; ++topic) add_topic(layout, 100, 3, 12);
  for (size_t index = 12; index < 15; ++index) layout.brokers[index].receives = true;
  const Assignment planned = plan_layout(layout);
  expect_sound(layout, planned);
  EXPECT_EQ(spread(counts_of(layout, planned)), 0);
  EXPECT_LE(spread(counts_of(layout, planned, 1)), 1);
  EXPECT_EQ(copies_made(layout, planned), fewest_copies(layout));
  for (auto first = planned.begin(); first != planned.end(); first += 100) {
    // Each broker's due is 20 of the topic's 300.
    for (const auto& [id, count] : counts_of(layout, {first, first + 100})) {
      EXPECT_GE(count, 15);
      EXPECT_LE(count, 25);
    }
  }
}

}  // namespace
}  // namespace millrace::controller
