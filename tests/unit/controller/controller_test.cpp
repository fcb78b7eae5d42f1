#include "controller/controller.h"

#include <set>

#include <gtest/gtest.h>

#include "base/log.h"
#include "io/files.h"
#include "metadata/embedded/store.h"
#include "sim/world.h"

namespace millrace::controller {
namespace {

using Operation = sim::SimDisk::Operation;

class RunningController : public testing::Test {
 protected:
  RunningController() {
    log::set_level(log::Level::off);
    io::make_durable_folder(world_.disk(), "/data").value();
  }

  // After a power loss, if there was an earlier start.
  io::Future<Result<>> begin_start() {
    controller_.reset();
    store_.reset();
    world_.drop_pending();
    world_.disk().fault = nullptr;
    world_.disk().lose_power();
    store_ = metadata::open_embedded_store(world_.disk(), world_.pool(), "/data", BrokerId(1)).value();
    controller_.emplace(world_.runtime(), config_, *store_, [this](metadata::ImagePtr image) {
      image_ = std::move(image);
      ++published_;
      io::Promise<io::Done> promise;
      auto future = promise.future();
      if (hold_) {
        held_ = std::move(promise);
      } else {
        promise.set({});
      }
      return future;
    });
    return controller_->start({BrokerId(1), {{"PLAINTEXT", "", 9092}}, "rack"});
  }

  Result<> start() { return world_.wait(begin_start()); }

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

TEST_F(RunningController, RepliesWaitUntilTheImageIsServedAndLaterRequestsShareAnEntry) {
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

TEST_F(RunningController, ARequestMadeDuringTheStartWaitsForIt) {
  begin_start();
  EXPECT_TRUE(create("t"));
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
  store_->claim(BrokerId(2), metadata::ControllerEpoch(0));
  EXPECT_EQ(create("t").error().code, Errc::not_controller);
  EXPECT_EQ(published_, 1);
}

TEST_F(RunningController, TheQueueIsBoundedAndStoppingFinishesOnlyTheBatchInHand) {
  ASSERT_TRUE(start());
  hold_ = true;
  auto in_hand = controller_->create_topics({{"t"}});
  auto waiting = controller_->create_topics({{"u"}});
  for (size_t i = 1; i < Controller::kMaxWaitingRequests; ++i) controller_->next_producer_id();
  EXPECT_EQ(create("v").error().code, Errc::timed_out);
  auto stopped = controller_->stop();
  EXPECT_EQ(world_.wait(waiting)[0].error().code, Errc::not_controller);
  world_.settle();
  EXPECT_FALSE(stopped.ready());
  release();
  world_.wait(stopped);
  EXPECT_TRUE(world_.wait(in_hand)[0]);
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
