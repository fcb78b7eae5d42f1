#include <random>
#include <set>

#include "controller/broker_list.h"
#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using metadata::Partition;

constexpr int32_t kBrokers = 5;

// Random events against one partition, beside a model of which replicas hold every committed record.
class Walk : public Stage {
 public:
  explicit Walk(uint32_t seed) : dice_(seed) {
    start_all({1, 2, 3, 4, 5});
    create({1, 2, 3});
    complete_ = partition().replicas;
  }

  void step() {
    const Partition before = partition();
    act(1 + roll(kBrokers));
    check_shape(partition());
    check_epochs(before, partition());
    // The best of several damaged logs may lack something; from here on it defines what is committed.
    if (before.isr.empty() || restarted_ == before.leader) accept_last_resort(before);
    std::erase_if(complete_, [&](BrokerId id) { return !contains(partition().replicas, id); });
    EXPECT_TRUE(without(joined(partition().isr, partition().elr), complete_).empty()) << state();
    if (std::ssize(partition().isr) >= partition().min_isr) complete_ = partition().isr;
  }

 private:
  int32_t roll(int32_t sides) { return static_cast<int32_t>(dice_() % static_cast<uint32_t>(sides)); }

  void act(int32_t broker) {
    restarted_.reset();
    switch (roll(12)) {
      case 0:
        return fence(broker);
      case 1:
        return roll(3) == 0 ? shut_down(broker) : fence(broker);
      case 2:
        return start(broker, Start::clean);
      case 3:
        return crash(broker);
      case 4:
        std::ignore = set("min.insync.replicas", std::to_string(1 + roll(3)));
        return;
      case 5:
        std::ignore = reassign(roll(3) == 0 ? std::nullopt : std::optional(some_brokers()));
        return;
      case 6:
        std::ignore = elect(Election::preferred);
        return;
      case 7:
        report(broker, 0, contains(complete_, BrokerId(broker)) ? 1 : 0);
        return;
      case 8:
        return unfence(broker);
      default:
        return change_isr(BrokerId(broker));
    }
  }

  Numbers some_brokers() {
    const int32_t first = roll(kBrokers);
    Numbers brokers;
    for (int32_t count = 2 + roll(2); count > 0; --count) brokers.push_back(1 + (first + count) % kBrokers);
    return brokers;
  }

  void crash(int32_t broker) {
    restarted_ = BrokerId(broker);
    std::erase(complete_, BrokerId(broker));
    start(broker, Start::after_crash);
  }

  void change_isr(BrokerId follower) {
    const Partition now = partition();
    if (!now.leader.valid() || follower == now.leader || !contains(now.replicas, follower)) return;
    const bool leaves = contains(now.isr, follower);
    if (!leaves) complete_ = joined(complete_, {follower});
    const Replicas isr = leaves ? without(now.isr, {follower}) : joined(now.isr, {follower});
    std::ignore = send(proposal(metadata::to_numbers(isr)), now.leader.value);
  }

  void accept_last_resort(const Partition& before) {
    const BrokerId leader = partition().leader;
    if (!leader.valid() || contains(complete_, leader)) return;
    const Replicas candidates = joined(joined(before.isr, before.elr), before.last_known_elr);
    EXPECT_TRUE(contains(candidates, leader)) << state();
    EXPECT_EQ(without(candidates, complete_), candidates) << "a complete log was passed over: " << state();
    complete_ = {leader};
  }

  void check_shape(const Partition& now) const {
    const Replicas electable = joined(joined(now.isr, now.elr), now.last_known_elr);
    EXPECT_FALSE(electable.empty());
    EXPECT_EQ(electable.size(), now.isr.size() + now.elr.size() + now.last_known_elr.size()) << state();
    EXPECT_TRUE(without(joined(electable, joined(now.adding, now.removing)), now.replicas).empty())
        << state();
    EXPECT_TRUE(now.leader.valid() ? contains(now.isr, now.leader) : now.isr.empty()) << state();
    if (std::ssize(now.isr) >= now.min_isr) EXPECT_EQ(electable, now.isr) << state();
    for (const BrokerId id : now.isr) EXPECT_TRUE(image().is_live(id)) << state();
    for (const BrokerId id : now.elr) EXPECT_TRUE(now.leader.valid() || !image().is_eligible(id)) << state();
  }

  void check_epochs(const Partition& before, const Partition& now) const {
    EXPECT_TRUE(now == before || now.partition_epoch > before.partition_epoch);
    EXPECT_GE(now.leader_epoch, before.leader_epoch);
    if (now.leader != before.leader || restarted_ == before.leader)
      EXPECT_GT(now.leader_epoch, before.leader_epoch);
  }

  std::mt19937 dice_;
  Replicas complete_;
  std::optional<BrokerId> restarted_;
};

TEST(Invariants, EveryElectableReplicaHoldsEveryCommittedRecord) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Walk walk(seed);
    for (int step = 0; step < 150; ++step) {
      walk.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace millrace::controller
