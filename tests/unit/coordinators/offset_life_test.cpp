// Offsets inside transactions, and their expiry.
#include "consumer_rig.h"

namespace millrace::coordinators {
namespace {

struct OffsetLife : testing::Test, ConsumerRig {
  OffsetLife() {
    broker_config.offsets_retention_minutes = 2;
    broker_config.offsets_retention_check_interval_ms = 1000;
    restart();
  }

  // Gives the record.
  Record commit_in(int64_t producer, int64_t offset) {
    return run([&](Step& step) {
      groups->commit_in_transaction(
          step, 3, ProducerId(producer),
          {.group_id = "g", .topics = {{.name = "orders", .partitions = {{0, offset}}}}});
      return step.in_transaction.at(0);
    });
  }

  void end(int64_t producer, bool commits) { groups->end_transaction(ProducerId(producer), commits); }

  ErrorCode stable_fetch() {
    return groups->fetch(9, "g", WantedTopics({{.name = "orders", .partition_indexes = {0}}}), true)[0]
        .partitions[0]
        .error_code;
  }

  Client outsider;
  Client ann{.name = "ann", .subscription = subscription_to("orders"), .session_timeout = 30min};
};

TEST_F(OffsetLife, APendingCommitIsUnstableUntilItsMarker) {
  commit(outsider, "orders", 0, 1);
  commit_in(7, 2);
  EXPECT_EQ(committed("orders", 0), 1);
  EXPECT_EQ(stable_fetch(), ErrorCode::unstable_offset_commit);
  EXPECT_EQ(groups->fetch(9, "g", std::nullopt, true)[0].partitions[0].error_code,
            ErrorCode::unstable_offset_commit);
  end(7, false);
  EXPECT_EQ(stable_fetch(), ErrorCode::none);
  EXPECT_EQ(committed("orders", 0), 1);
}

// Compaction keeps the record that is last in the log, whichever transaction ends last.
TEST_F(OffsetLife, TheLastRecordThatTakesEffectWins) {
  commit_in(7, 1);
  commit_in(8, 2);
  commit_in(9, 3);
  end(8, true);
  end(7, true);
  end(9, false);
  EXPECT_EQ(committed("orders", 0), 2);
  commit_in(7, 4);
  commit(outsider, "orders", 0, 5);
  end(7, true);
  EXPECT_EQ(committed("orders", 0), 5);
}

TEST_F(OffsetLife, APendingCommitGoesWithItsGroupOrItsTopic) {
  commit_in(7, 1);
  EXPECT_EQ(run([&](Step& step) { return groups->erase(step, "g"); }), ErrorCode::none);
  end(7, true);
  EXPECT_EQ(committed("orders", 0), -1);
  commit_in(7, 2);
  delete_topic("orders");
  create_topic("orders", 3);
  end(7, true);
  EXPECT_EQ(committed("orders", 0), -1);
  EXPECT_EQ(type(), "none");
}

TEST_F(OffsetLife, AReplayedCommitIsStillPending) {
  const Record record = commit_in(7, 1);
  groups = std::make_unique<GroupCoordinator>(settings, world, image);
  ASSERT_TRUE(groups->replay_in_transaction(ProducerId(7), record.key, record.value));
  run([&](Step& step) { groups->start(step); });
  EXPECT_EQ(stable_fetch(), ErrorCode::unstable_offset_commit);
  end(7, true);
  EXPECT_EQ(committed("orders", 0), 1);
  EXPECT_EQ(state(), "Empty");
}

TEST_F(OffsetLife, WithoutMembersEachOffsetAgesFromItsCommit) {
  commit(outsider, "orders", 0, 1);
  pass(1min);
  commit(outsider, "orders", 1, 1);
  restart();
  pass(1min);
  EXPECT_EQ(committed("orders", 0), -1);
  EXPECT_EQ(committed("orders", 1), 1);
  pass(1min);
  EXPECT_EQ(type(), "none");
  EXPECT_EQ(groups->next_deadline(), std::nullopt);
}

TEST_F(OffsetLife, AClassicGroupKeepsWhatItReadsAndAgesFromWhenItEmptied) {
  create_topic("unread", 1);
  stabilise({&ann});
  commit(ann, "orders", 0, 1);
  commit(ann, "unread", 0, 1);
  pass(10min);
  EXPECT_EQ(committed("unread", 0), -1);
  leave(ann);
  restart();
  pass(119s);
  EXPECT_EQ(committed("orders", 0), 1);
  pass(1s);
  compact();
  EXPECT_TRUE(log.empty());
}

TEST_F(OffsetLife, NothingExpiresUnderMembersThatAreNotConsumers) {
  ann.protocol_type = "connect";
  stabilise({&ann});
  commit(ann, "orders", 0, 1);
  pass(10min);
  EXPECT_EQ(committed("orders", 0), 1);
}

TEST_F(OffsetLife, AConsumerGroupKeepsWhatItsPatternMatches) {
  commit(outsider, "orders", 0, 1);
  Beater bob{"bob", {}, "ord.*"};
  for (int beats = 0; beats < 6; ++beats, pass(30s)) beat(bob);
  EXPECT_EQ(committed("orders", 0), 1);
  quit(bob);
  pass(1s);
  compact();
  EXPECT_TRUE(log.empty());
}

TEST_F(OffsetLife, AnOpenTransactionHoldsOffExpiry) {
  commit(outsider, "orders", 0, 1);
  commit_in(7, 2);
  pass(10min);
  EXPECT_EQ(committed("orders", 0), 1);
}

TEST_F(OffsetLife, ARetentionOfTheCommitsOwnIsStored) {
  run([&](Step& step) {
    groups->commit(step, 4,
                   {.group_id = "g",
                    .retention_time_ms = 300'000,
                    .topics = {{.name = "orders", .partitions = {{0, 1}}}}});
  });
  restart();
  pass(299s);
  EXPECT_EQ(committed("orders", 0), 1);
  pass(1s);
  EXPECT_EQ(committed("orders", 0), -1);
}

}  // namespace
}  // namespace millrace::coordinators
