#include "base/log_sink.h"
#include "disks_fixture.h"
#include "io/files.h"
#include "protocol/find_coordinator.h"
#include "protocol/init_producer_id.h"
#include "protocol/offset_commit.h"
#include "protocol/offset_fetch.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

class Durability : public TwoDisks {
 protected:
  using TwoDisks::TwoDisks;

  // "t" has two records and no leader, and both of its brokers have stopped cleanly and are in its ELR.
  void stop_both_replicas() {
    create_topic("t", {first_, second_});
    for (const Tag tag : {1, 2}) ASSERT_EQ(write(first_, "t", tag), ErrorCode::none);
    stop_and_wait(second_);
    stop_and_wait(first_);
    ASSERT_EQ(state("t").elr.size(), 2U);
    expect_damage("t");
  }

  void expect_first_waits_for_the_other_copy() {
    start_and_wait(first_);
    run_for(5s);
    EXPECT_FALSE(is_counted_on(first_, "t"));
    EXPECT_EQ(leader("t"), -1);
    start_and_wait(second_);
    ASSERT_TRUE(becomes_whole());
    EXPECT_EQ(leader("t"), second_);
    EXPECT_TRUE(run_until([&] { return is_intact(first_, "t"); }));
    EXPECT_EQ(replica(second_, "t").tags(), (Tags{1, 2}));
  }

  void cut_last_byte(int32_t id) {
    const auto file = broker(id).disk().open(segments(id, "t").back(), io::OpenMode::write).value();
    ASSERT_TRUE(file->truncate(file->size().value() - 1) && file->sync());
  }

  // Counts each broker's syncs of segments from now on.
  void count_syncs() {
    for (const int32_t id : {1, 2, 3}) {
      broker(id).fault = [syncs = syncs_, id](SimDisk::Operation operation, const std::string& path) {
        if (operation == SimDisk::Operation::sync && path.ends_with(".log")) ++syncs->at(id - 1);
        return std::optional<Errc>();
      };
    }
  }

  using Syncs = std::array<size_t, 3>;
  const std::shared_ptr<Syncs> syncs_ = std::make_shared<Syncs>();

  // The other replica of "t" lacks the second of its two records.
  void stop_the_last_one_in_sync() {
    create_topic("t", {first_, second_}, {{"min.insync.replicas", "1"}});
    ASSERT_EQ(write(first_, "t", 1), ErrorCode::none);
    stop_and_wait(second_);
    ASSERT_EQ(write(first_, "t", 2), ErrorCode::none);
    stop_and_wait(first_);
    expect_damage("t");
  }
};

TEST_F(Durability, Rule32_AReplicaThatWasCutAfterACleanStopLeavesTheElr) {
  stop_both_replicas();
  cut_last_byte(first_);
  expect_first_waits_for_the_other_copy();
}

// With ZooKeeper away, nobody can be taken out of the ISR on the way down.
TEST_F(Durability, Rule32_ALeaderThatWasCutAfterACleanStopLeavesTheIsrBeforeItRejoins) {
  create_topic("t", {first_, second_, boss_});
  for (const Tag tag : {1, 2}) ASSERT_EQ(write(first_, "t", tag), ErrorCode::none);
  for (const int32_t id : {1, 2, 3}) isolate(id);
  for (const int32_t id : {1, 2, 3}) stop_and_wait(id);
  ASSERT_EQ(isr("t").size(), 3U);
  ASSERT_TRUE(broker(first_).disk().exists("/data/metadata/clean-shutdown"));
  expect_damage("t");
  cut_last_byte(first_);
  heal();

  start_and_wait(first_);
  EXPECT_FALSE(is_counted_on(first_, "t"));
  run_for(10s);
  EXPECT_EQ(leader("t"), -1);
  for (const int32_t id : {second_, boss_}) start_and_wait(id);
  ASSERT_TRUE(becomes_whole());
  EXPECT_TRUE(run_until([&] { return is_intact(first_, "t"); }));
  EXPECT_EQ(replica(first_, "t").tags(), (Tags{1, 2}));
}

TEST_F(Durability, Rule32_AReplicaThatLostItsCheckpointTooLeavesTheElr) {
  stop_both_replicas();
  cut_last_byte(first_);
  ASSERT_TRUE(broker(first_).disk().remove("/data/t-0/checkpoint"));
  expect_first_waits_for_the_other_copy();
}

TEST_F(Durability, Rule32_TheLastIsrMemberStaysThoughItIsDamaged) {
  stop_the_last_one_in_sync();
  cut_last_byte(first_);
  start_and_wait(first_);
  EXPECT_TRUE(run_until([&] { return leader("t") == first_; }, 5s));
}

TEST_F(Durability, Rule32_ALastIsrMemberThatLostEverythingMustBeComparedWithTheOthers) {
  stop_the_last_one_in_sync();
  ASSERT_TRUE(broker(first_).disk().remove("/data/t-0"));
  start_and_wait(first_);
  run_for(5s);
  EXPECT_EQ(leader("t"), -1);
  EXPECT_EQ(state("t").last_known_elr.size(), 2U);
}

TEST_F(Durability, AMarkOfTheFirstFormatStillCounts) {
  stop_both_replicas();
  Bytes body;
  append_big_endian(body, image().find_broker(BrokerId(first_))->epoch.value);
  ASSERT_TRUE(
      io::replace_file(broker(first_).disk(), "/data/metadata/clean-shutdown", io::seal("MRCS", 1, body)));
  start_and_wait(first_);
  EXPECT_TRUE(run_until([&] { return leader("t") == first_; }, 5s));
}

// Through a stop and the next start, with the power cut at one change to the disk after another.
TEST_F(Durability, Rule31_NoPowerLossLeavesAMarkThatLiesOrFilesThatStopAStart) {
  Machine& machine = broker(first_);
  machine.disk().tears_writes = true;
  for (const std::string topic : {"a", "b"}) create_topic(topic, {first_, second_, boss_});
  const Uuid folder_id = image().find_broker(BrokerId(first_))->data_folder;
  bool crashed = true;
  uint64_t changes = 0;
  for (Tag tag = 1; crashed; ++changes) {
    SCOPED_TRACE(changes);
    for (const std::string topic : {"a", "b"}) ASSERT_TRUE(write_with_retries(topic, tag++));
    const Tags held = replica(first_, "b").tags();
    machine.crash_in_disk_work(Machine::Crash::power_loss, changes);
    stop_and_wait(first_);
    const bool marked = machine.disk().exists("/data/metadata/clean-shutdown");
    if (marked) EXPECT_EQ(replica(first_, "b").tags(), held);
    machine.start();
    ASSERT_TRUE(run_until([&] { return machine.is_serving() || !machine.is_running(); }));
    ASSERT_FALSE(machine.exit_error()) << machine.exit_error()->message;
    crashed = !marked || !machine.is_serving();
    machine.cancel_crash();
    start_and_wait(first_);
    ASSERT_TRUE(becomes_whole());
    EXPECT_EQ(image().find_broker(BrokerId(first_))->data_folder, folder_id);
  }
  EXPECT_GT(changes, 20U);
}

TEST_F(Durability, Rule31_TheMarkIsDurablyGoneBeforeALogIsChanged) {
  create_topic("t", {first_, second_, boss_});
  stop_and_wait(first_);
  ASSERT_TRUE(write_with_retries("t", 1));
  std::string steps;
  broker(first_).fault = [&](SimDisk::Operation operation, const std::string& path) {
    using enum SimDisk::Operation;
    if (operation == remove && path == "/data/metadata/clean-shutdown") steps += "unmark ";
    if (operation == sync_folder && path == "/data/metadata" && !steps.empty()) steps += "sync ";
    if (operation != open && operation != read && path.starts_with("/data/t-0")) steps += "log ";
    return std::optional<Errc>();
  };
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  broker(first_).fault = nullptr;
  EXPECT_TRUE(steps.starts_with("unmark sync ") && steps.contains("log")) << steps;
}

TEST_F(Durability, RecoveryGoesOnPastASlowLogAndReportsItsProgress) {
  for (const char name : std::string_view("abcdefg")) create_topic(std::string(1, name), {first_});
  Machine& machine = broker(first_);
  const std::string slow = folder(first_, "a");
  machine.kill();
  bool held = true;
  machine.fault = [&](SimDisk::Operation, const std::string& path) {
    if (path.starts_with(slow) && path.ends_with(".log")) machine.disk().block_while([&] { return held; });
    return std::optional<Errc>();
  };
  std::string said;
  log::set_level(log::Level::info);
  log::set_sink([&](log::Level, std::string_view message) { said += message; });
  machine.start();
  machine.process()->may_block = [&] { return held; };
  EXPECT_TRUE(run_until([&] { return said.contains("recovery has checked 6 of 7 logs"); }, 10s));
  EXPECT_FALSE(machine.is_serving());
  held = false;
  EXPECT_TRUE(run_until([&] { return machine.is_serving(); }));
  EXPECT_TRUE(said.contains("recovery has checked all 7 logs"));
  machine.kill();
  log::set_level(log::Level::off);
  log::set_sink({});
}

TEST_F(Durability, FlushMessagesSyncsEveryReplicaAfterSoManyRecords) {
  create_topic("t", {1, 2, 3}, {{"flush.messages", "3"}});
  count_syncs();
  for (Tag tag = 1; tag <= 7; ++tag) {
    ASSERT_EQ(write(1, "t", tag), ErrorCode::none);
    const size_t due = tag / 3;
    EXPECT_EQ(*syncs_, (Syncs{due, due, due})) << tag;
  }
}

TEST_F(Durability, FlushMsSyncsEveryReplicaOnceARecordHasWaited) {
  create_topic("t", {1, 2, 3}, {{"flush.ms", "200"}});
  count_syncs();
  for (const size_t earlier : {0U, 1U}) {
    ASSERT_EQ(write(1, "t", earlier + 1), ErrorCode::none);
    run_for(150ms);
    EXPECT_EQ(*syncs_, (Syncs{earlier, earlier, earlier}));
    run_for(100ms);
    EXPECT_EQ(*syncs_, (Syncs{earlier + 1, earlier + 1, earlier + 1}));
  }
}

class SyncedWrites : public Durability {
 protected:
  SyncedWrites()
      : Durability({"log.flush.interval.messages=1", "offsets.topic.num.partitions=1",
                    "transaction.state.log.num.partitions=1"}) {}

  // Asks the coordinator of "g" until `ask` gets an answer.
  template <typename Ask>
  bool coordinator_answers(Ask ask, int8_t key_type = kGroupKey) {
    for (int attempt = 0; attempt < 100; ++attempt, run_for(200ms)) {
      const auto found = wait(call(1, protocol::FindCoordinatorRequest{.key = "g", .key_type = key_type}, 3));
      if (found && found->body.error_code == ErrorCode::none && ask(found->body.node_id)) return true;
    }
    return false;
  }

  bool commit_offset(int64_t offset) {
    const protocol::OffsetCommitRequest request{
        .group_id = "g", .topics = {{.name = "t", .partitions = {{.committed_offset = offset}}}}};
    return coordinator_answers([&](int32_t id) {
      return wait(call(id, request, 8))->body.topics.at(0).partitions.at(0).error_code == ErrorCode::none;
    });
  }

  int64_t committed_offset() {
    const protocol::OffsetFetchRequest request{.group_id = "g",
                                               .topics = {{{.name = "t", .partition_indexes = {0}}}}};
    int64_t offset = -1;
    EXPECT_TRUE(coordinator_answers([&](int32_t id) {
      const auto reply = wait(call(id, request, 7))->body;
      if (reply.error_code == ErrorCode::none) offset = reply.topics.at(0).partitions.at(0).committed_offset;
      return reply.error_code == ErrorCode::none;
    }));
    return offset;
  }

  int16_t next_producer_epoch() {
    const protocol::InitProducerIdRequest request{.transactional_id = "g", .transaction_timeout_ms = 60'000};
    protocol::InitProducerIdResponse reply;
    const auto granted = [&](int32_t id) {
      reply = wait(call(id, request, 4))->body;
      return reply.error_code == ErrorCode::none;
    };
    EXPECT_TRUE(coordinator_answers(granted, kTransactionKey));
    return reply.producer_epoch;
  }

  void black_out_and_expect_all_to_keep(std::string_view internal_topic) {
    const std::string topic(internal_topic);
    const Offset end = replica(leader(topic), topic).end;
    black_out();
    for (const int32_t id : {1, 2, 3}) EXPECT_EQ(replica(id, topic).end, end);
  }

  void black_out() {
    for (const int32_t id : {1, 2, 3}) {
      broker(id).disk().tears_writes = true;
      broker(id).lose_power();
    }
  }

  bool restore_power() {
    for (const int32_t id : {1, 2, 3}) broker(id).start();
    run_for(1s);
    return becomes_whole();
  }
};

// Every copy is looked at, so a follower that reported an offset before its sync would show.
TEST_F(SyncedWrites, EveryReplicaKeepsWhatWasAcknowledgedWhenAllLosePowerAtOnce) {
  create_topic("t", {1, 2, 3});
  Tags acknowledged;
  for (Tag tag = 1; tag <= 6; ++tag) {
    ASSERT_TRUE(write_with_retries("t", tag));
    acknowledged.push_back(tag);
    black_out();
    for (const int32_t id : {1, 2, 3}) EXPECT_EQ(replica(id, "t").tags(), acknowledged);
    ASSERT_TRUE(restore_power());
  }
}

TEST_F(SyncedWrites, ProducersThatWriteAtOnceShareSyncs) {
  create_topic("t", {first_});
  count_syncs();
  std::vector<io::Future<Produced>> writes;
  for (Tag tag = 1; tag <= 100; ++tag) writes.push_back(produce(first_, "t", tag));
  for (const auto& each : writes) EXPECT_EQ(wait(each).error, ErrorCode::none);
  const size_t syncs = syncs_->at(first_ - 1);
  EXPECT_GT(syncs, 0U);
  EXPECT_LT(syncs, writes.size() / 2);
}

TEST_F(SyncedWrites, TheBrokersSettingCoversCommittedOffsets) {
  create_topic("t", {1, 2, 3});
  for (int64_t offset = 1; offset <= 6; ++offset) {
    ASSERT_TRUE(commit_offset(offset));
    black_out_and_expect_all_to_keep(metadata::kOffsetsTopic);
    ASSERT_TRUE(restore_power());
    EXPECT_EQ(committed_offset(), offset);
  }
}

TEST_F(SyncedWrites, TheBrokersSettingCoversTransactionState) {
  for (int16_t epoch = 0; epoch < 4; ++epoch) {
    ASSERT_EQ(next_producer_epoch(), epoch);
    black_out_and_expect_all_to_keep(metadata::kTransactionsTopic);
    ASSERT_TRUE(restore_power());
  }
}

}  // namespace
}  // namespace millrace::sim
