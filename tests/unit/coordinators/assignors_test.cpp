#include "coordinators/groups/consumer/assignors.h"

#include <set>

#include <gtest/gtest.h>

#include "sim/world.h"

namespace millrace::coordinators {
namespace {

using config::Assignor;
using Shares = std::vector<Partitions>;

TopicId topic_number(size_t number) { return TopicId{{static_cast<uint8_t>(number + 1)}}; }

// Each member has a subscription of its own: a set of topic numbers.
struct Case {
  std::vector<int32_t> sizes;
  std::vector<std::set<size_t>> wants;
  Shares previous{};

  Shares solve(Assignor assignor) {
    previous.resize(wants.size());
    AssignmentProblem problem;
    for (size_t topic = 0; topic < sizes.size(); ++topic) {
      AssignmentProblem::Topic listed{topic_number(topic), sizes[topic], {}};
      for (size_t member = 0; member < wants.size(); ++member) {
        if (wants[member].contains(topic)) listed.subscriptions.push_back(member);
      }
      if (!listed.subscriptions.empty()) problem.topics.push_back(listed);
    }
    for (size_t member = 0; member < wants.size(); ++member)
      problem.members.push_back({member, &previous[member]});
    return assign_partitions(assignor, problem);
  }

  bool may_take(size_t member, const PartitionId& partition) const {
    return wants[member].contains(partition.topic.bytes[0] - 1U);
  }

  void expect_each_wanted_partition_once(const Shares& shares) const {
    Partitions wanted;
    for (const std::set<size_t>& topics : wants) {
      for (const size_t topic : topics) {
        for (int32_t index = 0; index < sizes[topic]; ++index) wanted.push_back({topic_number(topic), index});
      }
    }
    make_set(wanted);
    Partitions given;
    for (size_t member = 0; member < shares.size(); ++member) {
      for (const PartitionId& partition : shares[member]) EXPECT_TRUE(may_take(member, partition));
      given.insert(given.end(), shares[member].begin(), shares[member].end());
    }
    std::ranges::sort(given);
    EXPECT_TRUE(given == wanted);
  }

  void expect_no_move_would_help(const Shares& shares) const {
    for (const Partitions& heavy : shares) {
      for (size_t light = 0; light < shares.size(); ++light) {
        if (heavy.size() <= shares[light].size() + 1) continue;
        for (const PartitionId& partition : heavy) EXPECT_FALSE(may_take(light, partition));
      }
    }
  }
};

std::string text_of(const Shares& shares) {
  std::string text;
  for (const Partitions& share : shares) {
    for (const PartitionId& one : share)
      text += fmt::format("{:c}{}", 'a' + one.topic.bytes[0] - 1, one.index);
    text += "|";
  }
  return text;
}

Case random_case(io::Random& random, bool alike) {
  Case drawn;
  for (uint64_t topics = 1 + random.below(6); topics > 0; --topics)
    drawn.sizes.push_back(1 + static_cast<int32_t>(random.below(12)));
  drawn.wants.resize(1 + random.below(9));
  for (std::set<size_t>& topics : drawn.wants) {
    for (size_t topic = 0; topic < drawn.sizes.size(); ++topic) {
      if (alike || random.below(2) == 0) topics.insert(topic);
    }
  }
  return drawn;
}

TEST(Assignors, RangeCutsEachTopicAlikeAndRoundRobinDealsThroughAll) {
  Case alike{{3, 3}, {{0, 1}, {0, 1}}};
  EXPECT_EQ(text_of(alike.solve(Assignor::range)), "a0a1b0b1|a2b2|");
  EXPECT_EQ(text_of(alike.solve(Assignor::roundrobin)), "a0a2b1|a1b0b2|");
  Case unlike{{1, 2, 3}, {{0}, {0, 1}, {0, 1, 2}}};
  EXPECT_EQ(text_of(unlike.solve(Assignor::roundrobin)), "a0|b0|b1c0c1c2|");
  EXPECT_EQ(text_of(unlike.solve(Assignor::uniform)), "a0|b0b1|c0c1c2|");
}

TEST(AssignorProperties, EachWantedPartitionGoesToOneSubscriberWhateverCameBefore) {
  sim::SimWorld random(1);
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Case drawn = random_case(random, false);
    for (size_t member = 0; member < drawn.wants.size(); ++member) {
      Partitions& stale = drawn.previous.emplace_back(random.below(30));
      for (PartitionId& one : stale)
        one = {topic_number(random.below(7)), static_cast<int32_t>(random.below(14)) - 1};
      make_set(stale);
    }
    for (const Assignor each : {Assignor::range, Assignor::roundrobin, Assignor::uniform}) {
      drawn.expect_each_wanted_partition_once(drawn.solve(each));
    }
    drawn.previous = drawn.solve(Assignor::uniform);
    drawn.expect_no_move_would_help(drawn.previous);
    EXPECT_EQ(text_of(drawn.solve(Assignor::uniform)), text_of(drawn.previous));
  }
}

TEST(AssignorProperties, UniformMovesOnlyWhatAJoinerTakesOrALeaverLeaves) {
  sim::SimWorld random(2);
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    Case drawn = random_case(random, true);
    const Shares before = drawn.previous = drawn.solve(Assignor::uniform);
    drawn.wants.push_back(drawn.wants.front());
    const Shares joined = drawn.solve(Assignor::uniform);
    drawn.expect_no_move_would_help(joined);
    for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(std::ranges::includes(before[i], joined[i]));

    drawn.previous.assign(joined.begin() + 1, joined.end());
    drawn.wants.pop_back();
    const Shares left = drawn.solve(Assignor::uniform);
    for (size_t i = 0; i < left.size(); ++i) EXPECT_TRUE(std::ranges::includes(left[i], joined[i + 1]));
  }
}

}  // namespace
}  // namespace millrace::coordinators
