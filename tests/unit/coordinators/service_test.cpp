#include "coordinators/groups/service.h"

#include "group_rig.h"
#include "replication/partition.h"
#include "replication/topic_settings.h"

namespace millrace::coordinators {
namespace {

using Operation = sim::SimDisk::Operation;

// The service on a real partition and log, over the simulated disk.
struct Service : testing::Test, replication::PartitionHost {
  BrokerId self() const override { return BrokerId(1); }
  const io::Clock& clock() const override { return world; }
  replication::FollowerClocks& follower_clocks() override { return clocks; }
  replication::FollowerLimits follower_limits() const override { return {}; }
  void maintain_soon(const PartitionId&) override {}
  void review_soon(const PartitionId&) override {}

  Service() {
    EXPECT_TRUE(world.disk().make_folder("/data"));
    start();
  }

  void start() {
    const storage::LogConfig log_config = replication::log_config_of(config, topic_config);
    auto stored =
        storage::open_log(world.disk(), world, {"/data/__consumer_offsets-0", topic_id, log_config});
    partition = std::make_shared<replication::Partition>(
        PartitionId{topic_id, 0}, "__consumer_offsets-0",
        std::make_unique<storage::Log>(storage, std::move(stored.value()), log_config), *this);
    epoch = epoch + 1;
    partition->apply({{self()}, {self()}, self(), epoch}, topic_config, log_config);
    service.emplace(world.runtime(), config, std::make_shared<Capacity>());
    service->on_leading(partition);
    service->on_image(rig.image);
  }

  void crash_and_start() {
    service.reset();
    partition.reset();
    world.drop_pending();
    start();
  }

  template <typename T, typename Work>
  Inbox<T> send(Work work) {
    Inbox<T> inbox;
    service->submit(0, inbox.reply(), [work](GroupCoordinator& groups, Step& step, Reply<T> reply) {
      step.answer(reply, work(groups, step));
    });
    return inbox;
  }

  template <typename T>
  Inbox<T> await(Inbox<T> inbox) {
    EXPECT_TRUE(world.run_until([&] { return inbox.arrived(); }));
    return inbox;
  }

  Inbox<ErrorCode> commit(int64_t offset) {
    return send<ErrorCode>([offset](GroupCoordinator& groups, Step& step) {
      const protocol::OffsetCommitRequest request{
          .group_id = "g", .topics = {{.name = "orders", .partitions = {{0, offset}}}}};
      return groups.commit(step, 9, request).topics[0].partitions[0].error_code;
    });
  }

  int64_t committed() {
    return *await(send<int64_t>([](GroupCoordinator& groups, Step&) {
      const FetchedTopics topics = groups.fetch(9, "g", std::nullopt);
      return topics.empty() ? -1 : topics[0].partitions[0].committed_offset;
    }));
  }

  GroupRig rig;  // For its world and its topics.
  sim::SimWorld& world = rig.world;
  const config::BrokerConfig config;
  config::TopicConfig topic_config;
  const TopicId topic_id = world.uuid();
  LeaderEpoch epoch;
  replication::FollowerClocks clocks{world};
  storage::LoopStorage storage{world, world.disk(), world.pool()};
  std::shared_ptr<replication::Partition> partition;
  std::optional<GroupService> service;
};

TEST_F(Service, TheFirstCommitWaitsForTheLoadAndSurvivesACrash) {
  EXPECT_EQ(*await(commit(7)), ErrorCode::none);
  crash_and_start();
  EXPECT_EQ(committed(), 7);
}

TEST_F(Service, ALogOfManyReadsIsLoadedToItsEnd) {
  for (int64_t offset = 1; offset <= 2500; ++offset) await(commit(offset));
  world.disk().cached = false;
  crash_and_start();
  EXPECT_EQ(committed(), 2500);
}

TEST_F(Service, ACommitThatTheDiskRefusesIsForgotten) {
  await(commit(1));
  world.disk().fault = [](Operation operation, const std::string&) {
    return operation == Operation::write ? std::optional(Errc::no_space) : std::nullopt;
  };
  EXPECT_EQ(await(commit(2)).refusal(), Refusal::not_coordinator);
  EXPECT_EQ(committed(), 1);

  world.disk().fault = nullptr;
  EXPECT_EQ(*await(commit(3)), ErrorCode::none);
}

TEST_F(Service, LeadingAgainTakesInAWriteThatWasUnderWay) {
  await(commit(1));
  const auto interrupted = commit(2);
  service->on_leading(partition);
  EXPECT_EQ(interrupted.refusal(), Refusal::not_coordinator);
  EXPECT_EQ(committed(), 2);
}

TEST_F(Service, ANewImageDropsTheOffsetsOfADeletedTopic) {
  await(commit(1));
  rig.delete_topic("orders");
  service->on_image(rig.image);
  EXPECT_EQ(committed(), -1);
}

TEST_F(Service, APartitionThatIsNotLedHereIsRefused) {
  service->on_resigned(0);
  EXPECT_EQ(commit(1).refusal(), Refusal::not_coordinator);
}

}  // namespace
}  // namespace millrace::coordinators
