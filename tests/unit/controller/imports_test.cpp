#include "controller/imports.h"

#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using Action = ImportStep::Action;

constexpr int64_t kBillion = 1'000'000'000;

struct Imports : ThreeBrokers {
  Result<ImportStatus> steer(Action action, std::string name, int32_t epoch = -1, int64_t producer = -1,
                             std::string source = "there") {
    const ImportStep step{
        action, {std::move(name), 2, 3}, std::move(source), LeaderEpoch(epoch), ProducerId(producer)};
    Result<ImportStatus> status = steer_imports(draft, config, random, {step}).front();
    changed = commit();
    return status;
  }

  ProducerId take_block() { return allocate_producer_ids(draft, BrokerId(1), epoch_of(1)).value().first; }

  bool changed = false;
};

TEST_F(Imports, ATopicIsMadeClosedAndAboveItsSourceInOneEntry) {
  const TopicId id = steer(Action::begin, "copy", 7, 42).value().id;
  EXPECT_TRUE(image().find_topic(id)->is_importing());
  EXPECT_EQ(partition("copy", 1).leader_epoch, LeaderEpoch(8));
  EXPECT_EQ(steer(Action::begin, "copy", 7, 42).value().id, id);
  EXPECT_FALSE(changed);
  EXPECT_EQ(take_block(), ProducerId(2 * kBillion));
}

TEST_F(Imports, OnlyTheSameSourceMaySteer) {
  ASSERT_TRUE(steer(Action::begin, "copy"));
  EXPECT_EQ(refusal(steer(Action::begin, "copy", 0, 0, "other")), Errc::topic_exists);
  EXPECT_EQ(refusal(steer(Action::cut_over, "copy", 0, 0, "other")), Errc::policy_violation);
  EXPECT_EQ(refusal(steer(Action::begin, "t")), Errc::topic_exists);
  EXPECT_EQ(refusal(steer(Action::raise, "t", 9)), Errc::policy_violation);
  EXPECT_EQ(refusal(steer(Action::raise, "missing")), Errc::unknown_topic);
  EXPECT_EQ(refusal(steer(Action::begin, "__consumer_offsets")), Errc::invalid_topic);
  EXPECT_EQ(refusal(steer(Action::begin, "new", 0, 0, "")), Errc::invalid_request);
  EXPECT_EQ(refusal(steer(Action::raise, "copy", INT32_MAX)), Errc::invalid_request);
  EXPECT_EQ(refusal(steer(Action::raise, "copy", 0, INT64_MAX)), Errc::invalid_request);
  EXPECT_FALSE(steer(Action::describe, "t").value().state);
}

TEST_F(Imports, TheCutOverBeginsAnEpochAboveBothClustersOnceOnly) {
  ASSERT_TRUE(steer(Action::begin, "copy", 7));
  ASSERT_TRUE(steer(Action::raise, "copy", 3));
  EXPECT_FALSE(changed);
  fence(partition("copy", 0).leader.value);
  ASSERT_EQ(partition("copy", 0).leader_epoch, LeaderEpoch(9));

  EXPECT_EQ(steer(Action::cut_over, "copy", 8).value().state->own_epoch, LeaderEpoch(10));
  for (const int32_t index : {0, 1}) EXPECT_EQ(partition("copy", index).leader_epoch, LeaderEpoch(10));
  for (const Action action : {Action::begin, Action::raise, Action::cut_over}) {
    EXPECT_FALSE(steer(action, "copy", 99).value().state->is_open());
    EXPECT_FALSE(changed);
  }
}

TEST_F(Imports, OnlyIdsThatThisClusterGaveOutCountAsShared) {
  take_block();
  EXPECT_EQ(steer(Action::begin, "a").value().state->shared_producers_below, ProducerId(1000));
  take_block();
  EXPECT_EQ(steer(Action::begin, "b", 0, 5000).value().state->shared_producers_below, ProducerId(1000));

  const metadata::Import raised = *steer(Action::raise, "b", 0, 2 * kBillion).value().state;
  EXPECT_EQ(raised.shared_producers_below, ProducerId(2 * kBillion + 1000));
  EXPECT_EQ(raised.producer_ceiling, ProducerId(4 * kBillion));
  EXPECT_EQ(take_block(), raised.producer_ceiling);
}

}  // namespace
}  // namespace millrace::controller
