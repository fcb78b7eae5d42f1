// Feeds the simulator's checkers each anomaly that they exist to find, and its innocent twin.
#include "checkers_fixture.h"
#include "sim/cluster/replica_files.h"
#include "sim/cluster/requests.h"
#include "storage/file_names.h"

namespace millrace::sim::checker_tests {
namespace {

using protocol::ErrorCode;

TEST_F(Checkers, FindAWatermarkThatLeavesAnInSyncReplicaBehind) {
  commit({1});
  EXPECT_EQ(failed(), Names{});
  hold(1, {1, 2}, 2);
  EXPECT_EQ(failed(), Names{"candidate-incomplete"});
}

TEST_F(Checkers, FindAnInSyncReplicaThatTruncatesWhatWasCommitted) {
  commit({1, 2});
  hold(2, {1}, 1);
  EXPECT_EQ(failed(), Names{"candidate-incomplete"});
}

TEST_F(Checkers, FindALaggardThatBecomesEligibleOrInSync) {
  commit({1});
  state.elr = {BrokerId(3)};
  change();
  EXPECT_EQ(failed(), Names{"candidate-incomplete"});
  state.isr.push_back(std::exchange(state.elr, {}).front());
  change();
  EXPECT_EQ(failed(), Names{"candidate-incomplete"});
}

TEST_F(Checkers, FindAForkOnlyBelowTheWatermark) {
  commit({1, 2});
  hold(3, {1, 9}, 1);
  EXPECT_EQ(failed(), Names{});
  hold(3, {1, 9}, 2);
  EXPECT_EQ(failed(), Names{"committed-diverged"});
}

TEST_F(Checkers, FindAWatermarkPastTheLog) {
  hold(1, {}, 1);
  EXPECT_EQ(failed(), Names{"watermark-unfounded"});
}

TEST_F(Checkers, FindADeletionThatNobodyAskedFor) {
  commit({1, 2, 3});
  invariants.allow_deletion(kId, Offset(1));
  hold(1, {1, 2, 3}, 3, 1);
  EXPECT_EQ(failed(), Names{});
  hold(1, {1, 2, 3}, 3, 2);
  EXPECT_EQ(failed(), Names{"wrongly-deleted"});
}

TEST_F(Checkers, FindALossUnlessAnotherReplicaHasDeletedIt) {
  const auto give_up = [&](size_t offset) {
    Batch& batch = invariants.replica(kId, BrokerId(1)).batches[offset];
    batch = {.base = batch.base, .end = batch.end, .epoch = batch.epoch, .kind = Batch::Kind::lost};
    invariants.on_replica_changed(kId, BrokerId(1));
  };
  commit({1, 2, 3});
  invariants.allow_deletion(kId, Offset(2));
  hold(2, {1, 2, 3}, 3, 2);
  give_up(1);
  EXPECT_EQ(failed(), Names{});
  give_up(2);
  EXPECT_EQ(failed(), (Names{"committed-diverged", "candidate-incomplete"}));
  hold(1, {1, 9, 3}, 3);
  EXPECT_EQ(failed(), (Names{"committed-diverged", "candidate-incomplete"}));
}

TEST_F(Checkers, CountTheBytesOfADeposedLeadersForkForItsRetention) {
  invariants.on_committed(after({metadata::TopicConfigRecord{kId.topic, "retention.bytes", "100"}}));
  const auto hold_sized = [&](int32_t broker, Tag last, size_t last_size, int64_t high_watermark,
                              int64_t start) {
    ReplicaState& replica = invariants.replica(kId, BrokerId(broker));
    replica = {Offset(start), Offset(2), Offset(high_watermark), {batch_at(0, 1), batch_at(1, last)}};
    replica.batches[1].size = last_size;
    invariants.on_replica_changed(kId, BrokerId(broker));
  };
  hold_sized(2, 2, 99, 0, 0);
  hold_sized(1, 2, 99, 2, 0);
  hold_sized(3, 9, 100, 1, 1);
  EXPECT_EQ(failed(), Names{});
  hold_sized(1, 2, 99, 2, 2);
  EXPECT_EQ(failed(), Names{"wrongly-deleted"});
}

TEST_F(Checkers, FindANewLeaderInAnOldEpoch) {
  state.leader = BrokerId(2);
  change();
  EXPECT_EQ(failed(), Names{"epoch-regressed"});
}

TEST_F(Checkers, FindALeaderOutsideTheIsr) {
  state.isr = {BrokerId(2)};
  change();
  EXPECT_EQ(failed(), Names{"malformed-state"});
}

TEST_F(Checkers, FindEpochsThatFallInTheLog) {
  for (const int32_t broker : {2, 1}) {
    invariants.replica(kId, BrokerId(broker)) = {
        Offset(0), Offset(2), Offset(2), {batch_at(0, 1, 3), batch_at(1, 2, 2)}};
  }
  invariants.on_replica_changed(kId, BrokerId(1));
  EXPECT_EQ(failed(), Names{"epoch-regressed"});
}

TEST_F(Checkers, FindABrokerThatGoesBackOrAheadOfTheStore) {
  const metadata::ImagePtr first = invariants.image();
  change();
  invariants.on_applied(BrokerId(1), *first, *invariants.image());
  EXPECT_EQ(failed(), Names{});
  invariants.on_applied(BrokerId(1), *invariants.image(), *first);
  EXPECT_EQ(failed(), Names{"epoch-regressed"});
  state.isr = {BrokerId(1)};
  invariants.on_applied(BrokerId(1), *first, *after({metadata::PartitionRecord{kId, state}}));
  EXPECT_EQ(failed(), Names{"metadata-diverged"});
  invariants.on_applied(BrokerId(1), *first, metadata::Image());
  EXPECT_EQ(failed(), Names{"metadata-diverged"});
}

TEST_F(Checkers, FindAnAcknowledgementOfWhatIsNotCommittedThere) {
  const Tag first = send(), second = send();
  commit({first});
  history.on_answered(first, ErrorCode::none, Offset(0));
  EXPECT_EQ(failed(), Names{});
  history.on_answered(second, ErrorCode::none, Offset(0));
  history.on_answered(second, ErrorCode::none, Offset(1));
  EXPECT_EQ(failed(), (Names{"lost-write", "lost-write"}));
}

TEST_F(Checkers, AllowALastUnseenWriteToADeletedTopic) {
  const Tag first = send(), second = send();
  commit({first});
  invariants.on_committed(after({metadata::TopicRemovalRecord{kId.topic}}));
  history.on_answered(second, ErrorCode::none, Offset(1));
  EXPECT_EQ(failed(), Names{});
  history.on_answered(second, ErrorCode::none, Offset(0));
  EXPECT_EQ(failed(), Names{"lost-write"});
}

TEST_F(Checkers, FindADuplicateUnlessAPlainProducerRetried) {
  const Tag retried = send(ProducerId(), 2), once = send(), idempotent = send(kProducer, 2);
  commit({retried, retried, once, once, idempotent, idempotent});
  history.finish();
  EXPECT_EQ(failed(), (Names{"duplicate", "duplicate"}));
}

TEST_F(Checkers, FindReorderingWithinOneProducer) {
  const Tag first = send(kProducer), second = send(kProducer), others = send(kProducer + 1);
  commit({others, second, first});
  history.finish();
  EXPECT_EQ(failed(), Names{"reordered"});
}

TEST_F(Checkers, FindAStoredWriteThatWasRefusedForCertain) {
  const Tag timed_out = send(), refused = send();
  history.on_answered(timed_out, ErrorCode::request_timed_out, Offset());
  history.on_answered(refused, ErrorCode::not_enough_replicas, Offset());
  commit({timed_out, refused});
  history.finish();
  EXPECT_EQ(failed(), Names{"refused-but-stored"});
}

TEST_F(Checkers, FindAnErrorWithAnOffsetAndAWriteFromNowhere) {
  history.on_answered(send(), ErrorCode::request_timed_out, Offset(0));
  commit({99});
  history.finish();
  EXPECT_EQ(failed(), (Names{"offset-with-error", "foreign-write"}));
}

TEST_F(Checkers, FindReadsThatSkipDifferOrRunAhead) {
  commit({1, 2});
  history.on_fetched(kId, Offset(0), std::vector{batch_at(0, 1), batch_at(1, 2)});
  history.on_out_of_range(kId, Offset(3));
  EXPECT_EQ(failed(), Names{});
  history.on_fetched(kId, Offset(0), std::vector{batch_at(1, 2)});
  history.on_fetched(kId, Offset(1), std::vector{batch_at(1, 9)});
  history.on_fetched(kId, Offset(2), std::vector{batch_at(2, 3)});
  history.on_out_of_range(kId, Offset(2));
  EXPECT_EQ(failed(), Names(4, "wrong-read"));
}

TEST_F(Checkers, FindLatestOffsetsThatFallLagOrRunAhead) {
  commit({1, 2});
  history.on_latest_offset(kId, Offset(2), Offset(2));
  EXPECT_EQ(failed(), Names{});
  history.on_latest_offset(kId, Offset(1), Offset(0));
  history.on_latest_offset(kId, Offset(1), Offset(2));
  history.on_latest_offset(kId, Offset(3), Offset(0));
  EXPECT_EQ(failed(), Names(3, "wrong-latest-offset"));
}

TEST_F(Checkers, FindALostOffsetCommit) {
  for (const int64_t offset : {1, 2, 3}) history.on_commit_sent(Offset(offset));
  history.on_commit_acknowledged(Offset(1));
  history.on_commit_acknowledged(Offset(2));
  history.on_commit_fetched(Offset(2));
  history.on_commit_fetched(Offset(3));
  EXPECT_EQ(failed(), Names{});
  history.on_commit_fetched(Offset(1));
  EXPECT_EQ(failed(), Names{"lost-commit"});
}

TEST(ReplicaFiles, FollowsAppendsAndTruncationsAndNoticesAMissingBatch) {
  SimWorld world;
  ASSERT_TRUE(world.disk().make_folder("/t-0"));
  const auto append = [&](int64_t segment, int64_t offset, Tag tag) {
    const auto file = *world.disk().open(storage::segment_path("/t-0", Offset(segment), storage::kLogSuffix),
                                         io::OpenMode::write);
    const SharedBytes batch = make_batch({tag}, 0);
    records::stamp_base_offset(batch.span(), Offset(offset));
    ASSERT_TRUE(file->write_at(*file->size(), batch.view()));
  };
  ReplicaFiles files(world.disk(), "/t-0");
  ReplicaState replica;
  const auto tags_to = [&](int64_t end) {
    replica.end = Offset(end);
    return files.read(replica) ? std::optional(replica.tags()) : std::nullopt;
  };
  append(0, 0, 1);
  EXPECT_EQ(tags_to(1), std::vector<Tag>{1});
  append(0, 1, 2);
  EXPECT_EQ(tags_to(2), (std::vector<Tag>{1, 2}));
  EXPECT_EQ(tags_to(1), std::vector<Tag>{1});
  append(1, 1, 3);
  append(1, 2, 4);
  EXPECT_EQ(tags_to(3), (std::vector<Tag>{1, 3, 4}));
  EXPECT_EQ(tags_to(4), std::nullopt);
}

TEST(ReplicaFolders, TheOneInUseIsFoundBesideAnOutdatedOne) {
  SimWorld world;
  const TopicId topic{{1}};
  for (const std::string folder : {"/data/t-0", "/other/t-0"}) {
    ASSERT_TRUE(world.disk().make_folder(folder));
    ASSERT_TRUE(world.disk().open(folder + "/topic-id.v1." + topic.to_string(), io::OpenMode::write));
  }
  EXPECT_EQ(find_replica_folder(world.disk(), "t-0", topic, "/other"), "/other/t-0");
  EXPECT_EQ(find_replica_folder(world.disk(), "t-0", topic, "/gone"), "/data/t-0");
}

}  // namespace
}  // namespace millrace::sim::checker_tests
