#include "reports.h"

namespace millrace::explain {
namespace {

using Standing = OpenTransaction::Standing;
constexpr int64_t kMiB = 1 << 20;

// One partition on brokers 1 to 3, with offsets 10 to 99 that are kept for ten hours.
class TopicFindings : public testing::Test {
 protected:
  TopicFindings() {
    facts.min_in_sync = 2;
    facts.now_ms = kNow;
    facts.cleanup.retention_ms = 10 * kHour;
    partition.state = {.leader = 1, .replicas = {1, 2, 3}, .in_sync = {1, 2, 3}};
    partition.extent = {10, 100, 100};
    partition.oldest = partition.first_kept = partition.newest = TimedOffset{10, kNow - kHour};
    for (const int32_t id : {1, 2, 3})
      facts.brokers[id].folders = {{"/data", false, 9000 * kMiB, 5000 * kMiB, {{0, 30 * kMiB}}}};
  }

  Sighting& asks_about(int64_t offset, int64_t age_ms = kHour) {
    facts.question = {"orders", 0, offset};
    Sighting& seen = facts.sighting.emplace(offset);
    seen.what = Sighting::What::record;
    seen.timestamp = kNow - age_ms;
    seen.key.emplace();
    seen.read_to = 100;
    return seen;
  }

  Report report() const { return explain(facts); }

  TopicFacts facts{.question = {"orders"}};
  PartitionFacts& partition = facts.partitions[0];
};

TEST_F(TopicFindings, AHealthyTopicGetsOneLine) {
  EXPECT_EQ(report().summary,
            "Topic 'orders' is healthy: 1 partition, every replica in sync. It keeps records for 10 hours.");
  EXPECT_TRUE(report().findings.empty());
}

TEST_F(TopicFindings, AMissingReplicaIsTracedToItsCause) {
  partition.state.in_sync = {1, 2};
  Folder& folder = facts.brokers[3].folders[0];
  folder.replica_bytes[0] = kMiB;
  EXPECT_EQ(problems_in(report()), (Codes{"under_replicated", "follower_lagging"}));
  EXPECT_TRUE(says(report(), "follower_lagging", "with 1 MiB of the leader's 30 MiB"));
  folder.free_bytes = 100 * kMiB;
  EXPECT_EQ(problems_in(report()), (Codes{"under_replicated", "disk_full"}));
  folder = {"/data", true};
  partition.state.offline = {3};
  EXPECT_TRUE(says(report(), "folder_failed", "cannot use /data"));
  facts.brokers.erase(3);
  EXPECT_EQ(problems_in(report()), (Codes{"under_replicated", "broker_down"}));
}

TEST_F(TopicFindings, MinIsrIsNeverMoreThanTheReplicas) {
  partition.state.in_sync = {1};
  EXPECT_EQ(problems_in(report()).front(), "below_min_isr");
  partition.state.replicas = {1};
  EXPECT_EQ(problems_in(report()), Codes{});
}

TEST_F(TopicFindings, AnOfflinePartitionNamesTheBrokerThatCanLead) {
  partition = {.state = {.replicas = {1, 2, 3}}, .eligible = {2}};
  facts.brokers.erase(2);
  EXPECT_EQ(problems_in(report()), (Codes{"partition_offline", "broker_down"}));
  EXPECT_TRUE(says(report(), "partition_offline", "Bring back broker 2, which had every record"));
}

TEST_F(TopicFindings, AReplicaThatIsBeingAddedIsNotMissing) {
  partition.state.in_sync = {1, 2};
  partition.adding = {3};
  partition.removing = {1};
  EXPECT_EQ(problems_in(report()), Codes{});
  EXPECT_TRUE(says(report(), "reassigning", "broker 1 will be dropped"));
}

TEST_F(TopicFindings, AnOverdueRecordIsExplainedByWhatHoldsIt) {
  asks_about(20, 15 * kHour);
  EXPECT_TRUE(says(report(), "overdue", "offset 10 before it has a timestamp that expires in 9 hours"));
  partition.first_kept->offset = 30;
  EXPECT_TRUE(says(report(), "overdue", "segment.ms=3600000"));
  facts.cleanup.trims_segments = true;
  EXPECT_TRUE(says(report(), "overdue", "a tenth over"));
  facts.cleanup.segment_bytes = kMiB;
  EXPECT_TRUE(says(report(), "overdue", "Only whole segments"));
  partition.first_kept.reset();
  facts.cleanup.check_interval_ms = 5 * kMinute;
  EXPECT_TRUE(says(report(), "overdue", "log.retention.check.interval.ms sets to every 5 minutes"));
}

TEST_F(TopicFindings, OnlyAPartitionWellOverItsLimitsIsMentioned) {
  partition.oldest->timestamp = kNow - 11 * kHour;
  facts.cleanup.retention_bytes = 28 * kMiB;
  EXPECT_EQ(notes_in(report()), Codes{});
  partition.oldest->timestamp = kNow - 20 * kHour;
  facts.cleanup.retention_bytes = 10 * kMiB;
  EXPECT_EQ(notes_in(report()), (Codes{"overdue", "over_size"}));
  facts.cleanup.retention_ms = facts.cleanup.retention_bytes = INT64_MAX;
  EXPECT_EQ(notes_in(report()), Codes{});
}

TEST_F(TopicFindings, ARecordBeforeTheStartIsBlamedOnALimitThatCouldHaveTakenIt) {
  asks_about(3);
  facts.cleanup.retention_bytes = 30 * kMiB;
  EXPECT_TRUE(says(report(), "deleted", "at its retention.bytes of 30 MiB"));
  facts.cleanup.retention_bytes = 300 * kMiB;
  EXPECT_TRUE(says(report(), "deleted", "10 hours old (retention.ms)"));
  facts.cleanup.retention_ms = -1;
  EXPECT_TRUE(says(report(), "deleted", "someone trimmed it"));
}

TEST_F(TopicFindings, ACompactedTopicSaysWhatARecordWaitsFor) {
  facts.cleanup.deletes = false;
  facts.cleanup.compacts = true;
  Sighting& seen = asks_about(20, 100 * kHour);
  EXPECT_TRUE(says(report(), "kept", "cleanup.policy lacks `delete`"));
  EXPECT_TRUE(says(report(), "newest_of_key", "is the newest"));
  seen.read_to = 50;
  EXPECT_TRUE(says(report(), "newest_of_key", "the search ended"));
  seen.replaced_at = 40;
  EXPECT_TRUE(says(report(), "awaits_compaction", "max.compaction.lag.ms=1h"));
  facts.cleanup.min_compaction_lag_ms = 240 * kHour;
  EXPECT_TRUE(says(report(), "awaits_compaction", "until it is 10 days old"));
  facts.cleanup.cleaner_enabled = false;
  EXPECT_TRUE(says(report(), "awaits_compaction", "log.cleaner.enable=false"));
}

TEST_F(TopicFindings, ATransactionMattersMoreTheLongerItIsOpen) {
  facts.transactions = {{{"orders", 0}, 7, 50, 100, Standing::running, "pay-1", kMinute}};
  EXPECT_TRUE(report().findings.empty());
  facts.transactions[0].age_ms = 2000;
  EXPECT_EQ(notes_in(report()), Codes{"open_transaction"});
  facts.transactions[0].age_ms = 20'000;
  EXPECT_EQ(problems_in(report()), Codes{"open_transaction"});
  EXPECT_TRUE(says(report(), "open_transaction", "timeout aborts it in 40 seconds"));
}

TEST_F(TopicFindings, OnlyATransactionThatSurelyHangsIsToBeAbortedByHand) {
  for (const Standing standing :
       {Standing::running, Standing::ending, Standing::unknown, Standing::hanging}) {
    facts.transactions = {{{"orders", 0}, 7, 50, kHour, standing}};
    EXPECT_EQ(report().findings.at(0).fix.contains("abort --topic orders --partition 0 --start-offset 50"),
              standing == Standing::hanging);
  }
}

}  // namespace
}  // namespace millrace::explain
