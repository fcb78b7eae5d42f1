#include "metadata/recovery.h"

#include "io/files.h"
#include "metadata/cache.h"
#include "metadata/embedded/store.h"
#include "metadata/image_builder.h"
#include "metadata/zookeeper/tools.h"
#include "zookeeper_rig.h"

namespace millrace::metadata {
namespace {

using namespace std::chrono_literals;
using zookeeper::Overwrite;

constexpr TopicId kOrders{{1}};
constexpr BrokerId kOne(1);
constexpr BrokerId kTwo(2);

Bytes encoded(const std::vector<Record>& records) {
  Bytes bytes;
  encode_records(records, bytes);
  return bytes;
}

PartitionRecord shared_partition(int32_t epoch) {
  return {{kOrders, 0}, {{kOne, kTwo}, {kOne, kTwo}, kOne, LeaderEpoch(epoch), PartitionEpoch(epoch)}};
}

Bytes founding(const std::string& cluster = "c") {
  return encoded({ClusterRecord{cluster}, BrokerRecord{{.id = kOne, .epoch = BrokerEpoch(0)}},
                  TopicRecord{kOrders, "orders"}, shared_partition(0),
                  PartitionRecord{{kOrders, 1}, {{kOne}, {kOne}, kOne, LeaderEpoch(0), PartitionEpoch(0)}},
                  TopicConfigRecord{kOrders, "retention.ms", "5"}});
}

View founded(const std::string& cluster = "c") {
  return advance({}, {.entries = {next_entry({}, ControllerEpoch(0), founding(cluster))}}).value();
}

const Partition& partition_of(const View& view, size_t index = 0) {
  return view.image->find_topic(kOrders)->partitions[index];
}

TEST(View, TakesOnlyEntriesOfItsOwnHistory) {
  const View view = founded();
  Entry next = next_entry(view.position, view.epoch, encoded({shared_partition(1)}));
  const View later = advance(view, {.entries = {next}}).value();
  EXPECT_EQ(partition_of(later).leader_epoch, LeaderEpoch(1));
  EXPECT_EQ(advance(later, {.entries = {next}}).value().position, later.position);
  EXPECT_EQ(advance(founded("d"), {.entries = {next}}).error().code, kDiverged);
  EXPECT_EQ(advance(later, {.snapshot = snapshot_of(view)}).error().code, kDiverged);
  EXPECT_EQ(advance(founded("d"), {.snapshot = snapshot_of(later)}).error().code, kDiverged);
  next.records = encoded({shared_partition(2)});
  EXPECT_EQ(advance(view, {.entries = {next}}).error().code, kDiverged);
}

TEST(Cache, MarksTheFolderAsAMembersAndSurvivesAPowerLoss) {
  sim::SimWorld world;
  sim::SimDisk& disk = world.disk();
  ASSERT_TRUE(io::make_durable_folder(disk, "/data"));
  EXPECT_FALSE(load_cache(disk, "/data", kOne).value().position.index.valid());
  ASSERT_TRUE(save_cache(disk, "/data", kOne, View()));
  EXPECT_EQ(load_cache(disk, "/data", kOne).value().position, Position());
  ASSERT_TRUE(save_cache(disk, "/data", kOne, founded()));
  disk.lose_power();
  EXPECT_EQ(snapshot_of(load_cache(disk, "/data", kOne).value()), snapshot_of(founded()));
  EXPECT_TRUE(load_cache(disk, "/data", kTwo).error().message.contains("set node.id=1"));
  EXPECT_TRUE(
      open_embedded_store(disk, world.pool(), "/data", kOne).error().message.contains("zookeeper.connect"));
  ASSERT_TRUE(io::replace_file(disk, cache_path("/data"), as_bytes("MRMV and then rubbish")));
  EXPECT_EQ(load_cache(disk, "/data", kOne).error().code, Errc::corrupt_file);
}

class Restore : public testing::Test {
 protected:
  void SetUp() override {
    user_.claim();
    change(founding());
  }

  void change(Bytes records) {
    const Entry entry = next_entry(view_.position, user_.epoch, std::move(records));
    ASSERT_TRUE(user_.append(entry));
    view_ = advance(view_, {.entries = {entry}}).value();
  }

  // An election, and a block of producer ids.
  void move_on() {
    change(encoded({shared_partition(partition_of(view_).leader_epoch.value + 1),
                    ProducerIdsRecord{kOne, {}, view_.image->next_producer_id() + 1000}}));
  }

  Result<View> restore(std::vector<View> sources, Overwrite overwrite = Overwrite::no) {
    return rig_.world.wait(zookeeper::restore(rig_.new_node(), rig_.settings, std::move(sources), overwrite));
  }

  void expect_to_carry_on_with_higher_counters() {
    const View before = view_;
    rig_.world.settle();
    const Tail tail = user_.tail(view_.position);
    view_ = advance(view_, tail).value();
    EXPECT_FALSE(tail.claim.controller.valid() || tail.claimant_present);
    EXPECT_GT(tail.claim.epoch, user_.epoch);
    EXPECT_GT(view_.position.index, before.position.index);
    EXPECT_GE(view_.image->next_producer_id(), before.image->next_producer_id());
    EXPECT_GT(partition_of(view_).leader_epoch, partition_of(before).leader_epoch);
    EXPECT_GT(partition_of(view_).partition_epoch, partition_of(before).partition_epoch);
    const View restored = view_;
    user_.claim();
    move_on();
    EXPECT_TRUE(may_span_a_restore(*before.image, *view_.image));
    EXPECT_FALSE(may_span_a_restore(*restored.image, *view_.image));
  }

  ZooKeeperRig rig_;
  StoreUser user_{rig_};
  View view_;
};

TEST_F(Restore, NoCounterGoesBackEvenWhenOneOldBackupIsUsedTwice) {
  const View backup = view_;
  for (int round = 0; round < 2; ++round) {
    for (int count = 0; count < 30; ++count) move_on();
    rig_.world.run_for(1min);
    rig_.zookeeper.wipe();
    ASSERT_TRUE(restore({backup}));
    expect_to_carry_on_with_higher_counters();
  }
}

TEST_F(Restore, TrustsNoOldLeaderOrIsr) {
  rig_.zookeeper.wipe();
  const View restored = restore({view_}).value();
  EXPECT_FALSE(partition_of(restored).leader.valid());
  EXPECT_TRUE(partition_of(restored).isr.empty());
  EXPECT_EQ(partition_of(restored).last_known_elr, (std::vector{kOne, kTwo}));
  EXPECT_EQ(partition_of(restored, 1).leader, kOne);
  EXPECT_FALSE(restored.image->is_live(kOne));
  EXPECT_EQ(restored.image->find_topic(kOrders)->configs.at("retention.ms"), "5");
}

TEST_F(Restore, ReplacesALiveTreeOnlyWhenToldAndThenFencesItsController) {
  const View backup = view_;
  const int64_t before = rig_.zookeeper.now();
  EXPECT_EQ(restore({backup}).error().code, Errc::already_exists);
  EXPECT_EQ(rig_.zookeeper.now(), before);
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(restore({backup}, Overwrite::yes));
    EXPECT_FALSE(user_.append("late"));
    EXPECT_EQ(rig_.zookeeper.count_nodes("/apps/events/millrace/log/"), 0U);
    expect_to_carry_on_with_higher_counters();
  }
}

TEST_F(Restore, TakesTheNewestSourceAndRefusesAMixOfClusters) {
  const View older = view_;
  change(encoded({TopicRecord{{{2}}, "later"}}));
  rig_.zookeeper.wipe();
  EXPECT_EQ(restore({view_, founded("d")}).error().code, Errc::invalid_request);
  EXPECT_EQ(restore({View()}).error().code, Errc::invalid_request);
  EXPECT_NE(restore({older, view_, View()}).value().image->find_topic("later"), nullptr);
}

TEST_F(Restore, SucceedsThoughRepliesAreLost) {
  rig_.zookeeper.behaviour().broken_writes_per_thousand = 400;
  for (int round = 0; round < 20; ++round) {
    rig_.zookeeper.wipe();
    const View restored = restore({view_}).value();
    const auto stored = rig_.world.wait(zookeeper::read_stored(rig_.new_node(), rig_.settings));
    EXPECT_EQ(snapshot_of(stored.value().view), snapshot_of(restored));
  }
}

struct SingleNode {
  explicit SingleNode(uint64_t seed = 1) : rig(seed) {
    io::make_durable_folder(disk, "/data").value();
    const auto store = open_alone().value();
    const ControllerEpoch epoch = rig.wait(store->claim(kOne, {})).value();
    rig.wait(store->append(next_entry({}, epoch, founding()))).value();
    rig.world.settle();
  }

  Result<std::unique_ptr<Store>> open_alone() {
    return open_embedded_store(disk, rig.world.pool(), "/data", kOne);
  }
  Result<View> migrate() { return rig.world.wait(zookeeper::migrate(rig.new_node(), rig.settings, "/data")); }
  Result<zookeeper::Stored> stored() {
    return rig.world.wait(zookeeper::read_stored(rig.new_node(), rig.settings));
  }

  ZooKeeperRig rig;
  sim::SimDisk& disk = rig.world.disk();
};

TEST(Migrate, APowerLossAtAnyCallLeavesOneOwnerAndARepeatFinishes) {
  bool finished = false;
  for (uint64_t calls = 0; !finished; ++calls) {
    SCOPED_TRACE(calls);
    SingleNode node(calls);
    node.disk.fault = [left = calls](sim::SimDisk::Operation, const std::string&) mutable {
      return left == 0 ? std::optional(Errc::io_failure) : (--left, std::nullopt);
    };
    finished = node.migrate().has_value();
    node.disk.fault = nullptr;
    node.disk.lose_power();
    EXPECT_FALSE(node.open_alone() && node.stored());

    ASSERT_TRUE(node.migrate());
    EXPECT_FALSE(node.open_alone());
    const View cached = load_cache(node.disk, "/data", kOne).value();
    EXPECT_EQ(snapshot_of(cached), snapshot_of(founded()));
    EXPECT_EQ(snapshot_of(node.stored().value().view), snapshot_of(cached));
    StoreUser member(node.rig);
    member.claim();
    EXPECT_GT(member.epoch, cached.epoch);
    EXPECT_TRUE(member.append(next_entry(cached.position, member.epoch, {})));
  }
}

TEST(Migrate, LeavesTheNodeAsItWasIfZooKeeperIsDownOrTaken) {
  SingleNode node;
  EXPECT_TRUE(load_cache(node.disk, "/data", kOne).error().message.contains("metadata migrate"));
  node.rig.zookeeper.set_down(true);
  EXPECT_EQ(node.migrate().error().code, Errc::timed_out);
  node.rig.zookeeper.set_down(false);
  StoreUser stranger(node.rig);
  stranger.claim();
  ASSERT_TRUE(stranger.append(next_entry({}, stranger.epoch, founding("d"))));
  EXPECT_EQ(node.migrate().error().code, Errc::already_exists);
  EXPECT_TRUE(node.open_alone());
}

}  // namespace
}  // namespace millrace::metadata
