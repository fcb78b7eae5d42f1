#include "controller/controller.h"

#include <set>

#include <gtest/gtest.h>

#include "base/log.h"
#include "controller/sequencer.h"
#include "io/files.h"
#include "metadata/embedded/store.h"
#include "sim/world.h"

namespace millrace::controller {
namespace {

using Operation = sim::SimDisk::Operation;

// A single node's. Clusters are tested with whole brokers.
class RunningController : public testing::Test, Host {
 protected:
  RunningController() {
    log::set_level(log::Level::off);
    io::make_durable_folder(world_.disk(), "/data").value();
  }

  io::Task<Result<>> publish(metadata::View view) override {
    image_ = std::move(view.image);
    ++published_;
    if (hold_) co_await held_.emplace().future();
    co_return Result<>();
  }
  io::Task<std::vector<LogPosition>> log_positions(std::vector<PartitionId> /*partitions*/) override {
    co_return std::vector<LogPosition>();
  }
  io::Task<bool> lost_data() override { co_return false; }

  io::Future<Result<>> on_control(io::Task<Result<>> task) {
    return io::ask<Result<>>(world_.runtime().control,
                             [this, task = std::move(task)](io::Promise<Result<>> promise) mutable {
                               calls_.spawn(std::move(task), std::move(promise));
                             });
  }

  io::Task<Result<>> stop() {
    co_await controller_->stop();
    co_return Result<>();
  }

  // After a power loss, if there was an earlier start.
  Result<> start() {
    controller_.reset();
    store_.reset();
    world_.drop_pending();
    world_.disk().fault = nullptr;
    world_.disk().lose_power();
    store_ = metadata::open_embedded_store(world_.disk(), world_.pool(), "/data", BrokerId(1)).value();
    controller_.emplace(world_.runtime(), config_, *store_, metadata::View(), static_cast<Host&>(*this));
    return world_.wait(on_control(controller_->start({BrokerId(1), {{"PLAINTEXT", "", 9092}}, "rack"})));
  }

  Result<CreatedTopic> create(std::string name, int32_t partitions = 1, Mode mode = Mode::commit) {
    return world_.wait(controller_->create_topics({{std::move(name), partitions}}, mode))[0];
  }

  void fail_all(Operation which, Errc code) {
    world_.disk().fault = [=](Operation operation, const std::string&) {
      return operation == which ? std::optional(code) : std::nullopt;
    };
  }

  void release() {
    hold_ = false;
    held_->set({});
  }

  sim::SimWorld world_;
  config::BrokerConfig config_;
  metadata::ImagePtr image_;
  int published_ = 0;
  bool hold_ = false;
  std::optional<io::Promise<io::Done>> held_;
  std::unique_ptr<metadata::Store> store_;
  std::optional<Controller> controller_;
  io::Scope calls_;
};

TEST_F(RunningController, ARestartKeepsEverythingAndRaisesEpochs) {
  ASSERT_TRUE(start());
  const TopicId id = create("t").value().id;
  const metadata::ImagePtr before = image_;
  ASSERT_TRUE(start());
  EXPECT_EQ(image_->cluster_id().size(), 22U);
  EXPECT_EQ(image_->cluster_id(), before->cluster_id());
  EXPECT_EQ(image_->find_topic(id)->partitions[0].leader_epoch.value, 1);
  EXPECT_GT(image_->find_broker(BrokerId(1))->epoch, before->find_broker(BrokerId(1))->epoch);
  EXPECT_EQ(image_->find_broker(BrokerId(1))->rack, "rack");
}

TEST_F(RunningController, RefusesAnotherClustersFolderWithTheRemedy) {
  config_.cluster_id = "first";
  ASSERT_TRUE(start());
  config_.cluster_id = "second";
  EXPECT_TRUE(start().error().message.contains("set cluster.id=first"));
  EXPECT_EQ(create("t").error().code, Errc::not_controller);
  EXPECT_EQ(published_, 1);
}

TEST_F(RunningController, RepliesWaitUntilTheImageIsServedAndLaterChangesShareAnImage) {
  ASSERT_TRUE(start());
  hold_ = true;
  auto first = controller_->create_topics({{"t"}});
  auto again = controller_->ensure_topics({"t"});
  auto second = controller_->create_topics({{"u"}});
  auto rival = controller_->create_topics({{"u"}});
  auto offsets = controller_->ensure_offsets_topic();
  world_.settle();
  EXPECT_NE(image_->find_topic("t"), nullptr);
  EXPECT_FALSE(first.ready() || again.ready());
  release();
  EXPECT_TRUE(world_.wait(first)[0] && world_.wait(again)[0] && world_.wait(second)[0] &&
              world_.wait(offsets));
  EXPECT_EQ(world_.wait(rival)[0].error().code, Errc::topic_exists);
  EXPECT_EQ(published_, 3);
}

TEST_F(RunningController, AStartCostsOneEntryAndThenNothingWakesUp) {
  ASSERT_TRUE(start());
  ASSERT_TRUE(create("t"));
  const metadata::LogIndex before = world_.wait(controller_->published_index());
  ASSERT_TRUE(start());
  EXPECT_EQ(world_.wait(controller_->published_index()), before + 1);
  EXPECT_FALSE(image_->find_broker(BrokerId(1))->fenced);
  world_.settle();
  const io::Instant settled = world_.now();
  EXPECT_FALSE(world_.run_until([&] { return world_.now() > settled; }, std::chrono::hours(1)));
}

TEST_F(RunningController, ValidatingChangesNothing) {
  ASSERT_TRUE(start());
  EXPECT_EQ(create("t", 3, Mode::validate_only).value().partitions, 3);
  EXPECT_EQ(published_, 1);
  EXPECT_TRUE(create("t"));
}

TEST_F(RunningController, ProducerIdsAreNeverGivenTwice) {
  std::set<int64_t> given;
  const auto take = [&](int count) {
    for (; count > 0; --count) {
      ASSERT_TRUE(given.insert(world_.wait(controller_->next_producer_id()).value().value).second);
    }
  };
  ASSERT_TRUE(start());
  take(kProducerIdBlockSize);
  EXPECT_EQ(published_, 1);
  fail_all(Operation::write, Errc::no_space);
  EXPECT_FALSE(world_.wait(controller_->next_producer_id()));
  world_.disk().fault = nullptr;
  take(5);
  ASSERT_TRUE(start());
  take(5);
}

TEST_F(RunningController, AFullDiskPassesButAnUnknownOutcomeEndsAllChanges) {
  ASSERT_TRUE(start());
  fail_all(Operation::write, Errc::no_space);
  EXPECT_EQ(create("t").error().code, Errc::no_space);
  world_.disk().fault = nullptr;
  EXPECT_TRUE(create("t"));
  fail_all(Operation::sync, Errc::io_failure);
  EXPECT_EQ(create("u").error().code, Errc::io_failure);
  world_.disk().fault = nullptr;
  EXPECT_EQ(create("v").error().code, Errc::io_failure);
  EXPECT_EQ(image_->topics().size(), 1U);
}

TEST_F(RunningController, ADeposedControllerWritesNothing) {
  ASSERT_TRUE(start());
  world_.wait(io::run_on(world_.runtime().control,
                         [&] { store_->claim(BrokerId(2), metadata::ControllerEpoch(0)); }));
  EXPECT_EQ(create("t").error().code, Errc::not_controller);
  EXPECT_EQ(published_, 1);
}

TEST_F(RunningController, TheQueueIsBoundedAndStoppingFinishesOnlyTheBatchInHand) {
  ASSERT_TRUE(start());
  controller_->create_topics({{"t"}});
  auto waiting = controller_->create_topics({{"u"}});
  for (size_t i = 1; i < Sequencer::kMaxWaiting; ++i) controller_->ensure_offsets_topic();
  auto excess = controller_->create_topics({{"v"}});
  EXPECT_TRUE(world_.wait(on_control(stop())));
  EXPECT_EQ(world_.wait(excess)[0].error().code, Errc::timed_out);
  EXPECT_EQ(world_.wait(waiting)[0].error().code, Errc::not_controller);
  ASSERT_TRUE(start());
  EXPECT_NE(image_->find_topic("t"), nullptr);
  EXPECT_EQ(image_->topics().size(), 1U);
}

TEST_F(RunningController, SnapshotsKeepTheLogShort) {
  ASSERT_TRUE(start());
  ASSERT_TRUE(create("kept"));
  TopicId removed;
  for (int round = 0; round < 12; ++round) {
    removed = create("passing", 1000).value().id;
    ASSERT_TRUE(world_.wait(controller_->delete_topics({{"passing"}}))[0]);
  }
  ASSERT_TRUE(start());
  EXPECT_LT(io::read_file(world_.disk(), "/data/metadata/log")->size(), 400'000U);
  EXPECT_NE(image_->find_topic("kept"), nullptr);
  EXPECT_EQ(image_->removed_topics().size(), 12U);
  EXPECT_TRUE(image_->was_removed(removed));
}

}  // namespace
}  // namespace millrace::controller
