#include "disks_fixture.h"
#include "io/files.h"
#include "protocol/alter_partition_reassignments.h"
#include "protocol/fetch.h"
#include "sim/cluster/operator.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

// "a" is in /data and "b" in /data2 on every broker. `first_` leads both, and each has one record.
class BadDisks : public TwoDisks {
 protected:
  BadDisks() : TwoDisks({"log.dir.failure.timeout.ms=10000", "log.dir.reserve.bytes=100000"}) {
    for (const std::string topic : {"a", "b"}) {
      create_topic(topic, {first_, second_, boss_});
      EXPECT_EQ(write(first_, topic, 1), ErrorCode::none);
    }
  }

  void break_second_disk() {
    volume(first_, "/data2").state = Volume::State::failed;
    EXPECT_NE(write(first_, "b", 2), ErrorCode::none);
  }

  void move_by_hand(const std::string& from, const std::string& to) {
    SimDisk& disk = broker(first_).disk();
    ASSERT_TRUE(disk.make_folder(to));
    for (const std::string& name : disk.names_in(from))
      ASSERT_TRUE(io::replace_file(disk, fmt::format("{}/{}", to, name),
                                   disk.peek(fmt::format("{}/{}", from, name))->bytes));
    ASSERT_TRUE(disk.remove(from));
  }

  bool leadership_moves(const std::string& topic) {
    return run_until([&] { return leader(topic) == second_ && !is_counted_on(first_, topic); }, 2s);
  }
};

TEST_F(BadDisks, ReplicasAreSpreadOverTheFoldersAndFoundWhereverTheyAre) {
  const auto folders = folders_of(first_);
  ASSERT_EQ(folders.size(), 2U);
  EXPECT_EQ(folders[0].topics.at(0).name, "a");
  EXPECT_EQ(folders[1].log_dir, "/data2");
  EXPECT_EQ(folders[1].topics.at(0).name, "b");
  EXPECT_GT(folders[1].topics[0].partitions.at(0).partition_size, 0);

  stop_and_wait(first_);
  move_by_hand("/data/a-0", "/data2/a-0");
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  EXPECT_FALSE(broker(first_).disk().exists("/data/a-0"));
  EXPECT_EQ(logged("registers as after a crash"), 0U);
  create_topic("c", {first_});
  EXPECT_EQ(folder(first_, "c"), "/data/c-0");
}

TEST_F(BadDisks, AFolderThatFailsTakesOnlyItsOwnReplicasOffline) {
  create_topic("c", {first_});
  create_topic("idle", {first_, second_, boss_});
  break_second_disk();
  EXPECT_TRUE(leadership_moves("b"));
  EXPECT_TRUE(leadership_moves("idle"));
  EXPECT_TRUE(write_with_retries("b", 3));
  EXPECT_EQ(write(first_, "a", 4), ErrorCode::none);
  EXPECT_EQ(isr("a").size(), 3U);

  run_for(1s);
  for (const int32_t id : {first_, second_, boss_}) {
    EXPECT_EQ(shown_by(id, "b").offline_replicas, Brokers{first_});
    EXPECT_EQ(shown_by(id, "a").offline_replicas, Brokers{});
  }
  EXPECT_EQ(folders_of(first_).at(0).error_code, ErrorCode::none);
  EXPECT_EQ(folders_of(first_).at(1).error_code, ErrorCode::kafka_storage_error);
  create_topic("new", {first_});
  EXPECT_EQ(folder(first_, "new"), "/data/new-0");
  run_for(20s);
  EXPECT_TRUE(broker(first_).is_serving());
}

TEST_F(BadDisks, TheFolderWithTheMetadataMayFailToo) {
  volume(first_, "/data").state = Volume::State::failed;
  EXPECT_NE(write(first_, "a", 2), ErrorCode::none);
  EXPECT_TRUE(leadership_moves("a"));
  run_for(20s);
  EXPECT_EQ(write(first_, "b", 3), ErrorCode::none);
  create_topic("new", {first_});
  EXPECT_EQ(write(first_, "new", 4), ErrorCode::none);

  stop_and_wait(first_);
  volume(first_, "/data").state = Volume::State::working;
  start_and_wait(first_);
  EXPECT_TRUE(becomes_whole());
  EXPECT_EQ(replica(first_, "new").tags(), Tags{4});
}

TEST_F(BadDisks, AnIdleFolderIsFoundToHaveFailed) {
  run_for(12s);
  volume(first_, "/data2").state = Volume::State::failed;
  volume(boss_, "/data2").state = Volume::State::read_only;
  EXPECT_TRUE(leadership_moves("b"));
  EXPECT_TRUE(run_until([&] { return !is_counted_on(boss_, "b"); }, 62s));
}

// Its names are in the cache, so files still open.
TEST_F(BadDisks, AFolderThatIsOnlyBeingReadIsFoundToHaveFailed) {
  run_for(32s);
  broker(first_).disk().cached = false;
  broker(first_).fault = [](SimDisk::Operation operation, const std::string& path) {
    const bool fails = operation != SimDisk::Operation::open && path.starts_with("/data2/");
    return fails ? std::optional(Errc::io_failure) : std::nullopt;
  };
  const protocol::FetchRequest request{
      .topics = {{.topic_id = id_of("b").topic, .partitions = {{.partition_max_bytes = 1 << 20}}}}};
  EXPECT_NE(wait(call(first_, request, 16))->body.responses.at(0).partitions.at(0).error_code,
            ErrorCode::none);
  EXPECT_TRUE(leadership_moves("b"));
  run_for(1500ms);
  EXPECT_EQ(folders_of(first_).at(1).error_code, ErrorCode::kafka_storage_error);
}

TEST_F(BadDisks, ANewControllerLearnsWhichReplicasAreOffline) {
  create_topic("c", {first_});
  create_topic("alone", {first_});
  break_second_disk();
  ASSERT_TRUE(leadership_moves("b"));
  broker(boss_).kill();
  start_and_wait(boss_);
  run_for(2s);
  EXPECT_EQ(shown_by(boss_, "alone").offline_replicas, Brokers{first_});
  EXPECT_EQ(shown_by(boss_, "alone").error_code, ErrorCode::leader_not_available);
}

TEST_F(BadDisks, AFolderThatHasFailedAtTheStartIsNotReplacedByAnEmptyOne) {
  stop_and_wait(first_);
  volume(first_, "/data2").state = Volume::State::failed;
  start_and_wait(first_);
  ASSERT_TRUE(run_until([&] { return isr("a").size() == 3; }));
  EXPECT_FALSE(is_counted_on(first_, "b"));
  EXPECT_FALSE(broker(first_).disk().exists("/data/b-0"));
  EXPECT_EQ(shown_by(second_, "b").offline_replicas, Brokers{first_});

  stop_and_wait(first_);
  volume(first_, "/data2").state = Volume::State::working;
  start_and_wait(first_);
  EXPECT_TRUE(becomes_whole());
  run_for(1s);
  EXPECT_EQ(shown_by(second_, "b").offline_replicas, Brokers{});
}

// Its replica of "b" leaves the broker and comes back while the disk is down, so that both disks hold it.
class DoubledReplica : public BadDisks {
 protected:
  void SetUp() override {
    volume(first_, "/data2").state = Volume::State::read_only;
    reassign({second_, boss_});
    ASSERT_TRUE(run_until([&] { return logged("the data folder /data2 has failed") > 0; }, 120s));
    reassign({second_, boss_, first_});
    ASSERT_TRUE(write_with_retries("b", 3));
  }

  void restart_with_the_disk_repaired() {
    stop_and_wait(first_);
    volume(first_, "/data2").state = Volume::State::working;
    ASSERT_TRUE(broker(first_).disk().exists("/data/b-0") && broker(first_).disk().exists("/data2/b-0"));
    start_and_wait(first_);
  }

 private:
  void reassign(const Brokers& to) {
    const protocol::AlterPartitionReassignmentsRequest request{.topics = {{"b", {{0, to}}}}};
    EXPECT_EQ(wait(call(boss_, request, 0))->body.error_code, ErrorCode::none);
    EXPECT_TRUE(
        run_until([&] { return state("b").replicas.size() == to.size() && isr("b").size() == to.size(); }));
  }
};

TEST_F(DoubledReplica, IsCopiedAfreshIfTheClusterCanDoWithoutIt) {
  restart_with_the_disk_repaired();
  ASSERT_TRUE(becomes_whole());
  EXPECT_EQ(replica(first_, "b").tags(), replica(second_, "b").tags());
}

TEST_F(DoubledReplica, WaitsForTheOperatorIfTheClusterCountsOnIt) {
  const int32_t follower = leader("b") == boss_ ? second_ : boss_;
  stop_and_wait(follower);
  restart_with_the_disk_repaired();
  start_and_wait(follower);
  ASSERT_TRUE(run_until([&] { return isr("b").size() == 2; }));
  EXPECT_FALSE(run_until([&] { return is_whole(); }, std::chrono::seconds(10)));

  EXPECT_EQ(remove_outdated_copies(*this, first_), 1U);
  EXPECT_FALSE(broker(first_).disk().exists("/data2/b-0"));
  ASSERT_TRUE(becomes_whole());
  EXPECT_EQ(replica(first_, "b").tags(), replica(second_, "b").tags());
}

TEST_F(BadDisks, AReplacedDiskIsFilledFromTheOtherReplicas) {
  broker(first_).wipe("/data2");
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  EXPECT_EQ(replica(first_, "b").tags(), Tags{1});
}

TEST_F(BadDisks, TheOnlyReplicaInSyncIsWaitedForWhileItsDiskIsAway) {
  create_topic("c", {first_});
  create_topic("t", {first_, second_}, {{"min.insync.replicas", "1"}});
  stop_and_wait(second_);
  ASSERT_EQ(write(first_, "t", 1), ErrorCode::none);
  volume(first_, "/data2").state = Volume::State::failed;
  EXPECT_NE(write(first_, "t", 2), ErrorCode::none);
  start_and_wait(second_);
  run_for(20s);
  EXPECT_EQ(leader("t"), -1);

  broker(first_).kill();
  volume(first_, "/data2").state = Volume::State::working;
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  EXPECT_EQ(replica(second_, "t").tags().at(0), 1U);
}

TEST_F(BadDisks, ABrokerWithoutAWorkingFolderExits) {
  for (const std::string& path : broker(first_).log_dirs())
    volume(first_, path).state = Volume::State::failed;
  for (const std::string topic : {"a", "b"}) EXPECT_NE(write(first_, topic, 2), ErrorCode::none);
  ASSERT_TRUE(run_until([&] { return !broker(first_).is_running(); }, 9s));
  EXPECT_EQ(broker(first_).exit_error().value().code, Errc::io_failure);
}

TEST_F(BadDisks, Rule30_OneFailedWriteStopsItsLogForGoodAndNoOther) {
  int writes = 0;
  broker(first_).fault = [&](SimDisk::Operation operation, const std::string& path) -> std::optional<Errc> {
    if (operation != SimDisk::Operation::write || !path.starts_with("/data2/b-0/")) return {};
    return ++writes == 1 ? std::optional(Errc::io_failure) : std::nullopt;
  };
  EXPECT_NE(write(first_, "b", 2), ErrorCode::none);
  EXPECT_NE(write(first_, "b", 3, 1), ErrorCode::none);
  EXPECT_TRUE(leadership_moves("b"));
  EXPECT_TRUE(write_with_retries("b", 4));
  run_for(40s);
  EXPECT_EQ(writes, 1);
  EXPECT_FALSE(is_counted_on(first_, "b"));
  EXPECT_EQ(folders_of(first_).at(1).error_code, ErrorCode::none);
  EXPECT_EQ(write(first_, "a", 5), ErrorCode::none);
  broker(first_).fault = nullptr;
}

TEST_F(BadDisks, Rule30_AFailedSyncIsNeverRetriedAndBelieved) {
  ASSERT_TRUE(wait(call(first_, alter_topic_request("b", {{"flush.messages", "1"}}), 1)));
  run_for(1s);
  volume(first_, "/data2").failing_syncs = 1;
  EXPECT_NE(write(first_, "b", 2, 1), ErrorCode::none);
  EXPECT_NE(write(first_, "b", 3, 1), ErrorCode::none);
  EXPECT_TRUE(leadership_moves("b"));
  EXPECT_TRUE(write_with_retries("b", 4));

  stop_and_wait(first_);
  EXPECT_FALSE(broker(first_).disk().exists("/data/metadata/clean-shutdown"));
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  broker(first_).disk().drop_cache();
  EXPECT_TRUE(is_intact(first_, "b"));
}

TEST_F(BadDisks, Rule30_NorIsOneThatFailsDuringRecovery) {
  broker(first_).kill();
  volume(first_, "/data2").failing_syncs = 1;
  start_and_wait(first_);
  ASSERT_EQ(volume(first_, "/data2").failing_syncs, 0);
  ASSERT_FALSE(is_counted_on(first_, "b"));

  stop_and_wait(first_);
  start_and_wait(first_);
  ASSERT_TRUE(becomes_whole());
  broker(first_).disk().drop_cache();
  EXPECT_TRUE(is_intact(first_, "b"));
}

TEST_F(BadDisks, Rule30_ALeaderThatCannotTellTheControllerExits) {
  isolate(first_);
  break_second_disk();
  ASSERT_TRUE(run_until([&] { return !broker(first_).is_running(); }, 30s));
  EXPECT_TRUE(broker(first_).exit_error().value().message.contains("the controller could not be told"));
}

TEST_F(BadDisks, ADiskThatHangsFencesItsBrokerUntilItAnswers) {
  volume(first_, "/data2").state = Volume::State::hung;
  EXPECT_TRUE(run_until([&] { return leader("b") == second_; }, 15s));
  volume(first_, "/data2").state = Volume::State::working;
  EXPECT_TRUE(becomes_whole());
}

TEST_F(BadDisks, AFullLeaderHandsOverAndRejoinsByItself) {
  broker(first_).disk().fill("/data2", 50'000);
  EXPECT_TRUE(leadership_moves("b"));
  EXPECT_EQ(leader("a"), first_);
  EXPECT_TRUE(write_with_retries("b", 2));
  run_for(5s);
  EXPECT_EQ(replica(first_, "b").tags(), Tags{1});
  EXPECT_EQ(shown_by(second_, "b").offline_replicas, Brokers{});

  volume(first_, "/data2").capacity = -1;
  ASSERT_TRUE(becomes_whole());
  EXPECT_EQ(replica(first_, "b").tags(), (Tags{1, 2}));
}

TEST_F(BadDisks, WhenEveryDiskIsFullWritesAreRefusedAndNoLeaderGoesBackAndForth) {
  for (const int32_t id : {first_, second_, boss_}) broker(id).disk().fill("/data2", 50'000);
  run_for(3s);
  const metadata::Partition settled = state("b");
  EXPECT_EQ(write(leader("b"), "b", 2), ErrorCode::kafka_storage_error);
  run_for(20s);
  EXPECT_EQ(state("b").leader_epoch, settled.leader_epoch);
  for (const int32_t id : {first_, second_, boss_}) volume(id, "/data2").capacity = -1;
  EXPECT_TRUE(write_with_retries("b", 3));
  EXPECT_TRUE(becomes_whole());
}

TEST_F(BadDisks, ALogThatFindsNoSpaceIsCreatedOnceThereIsSome) {
  broker(first_).fault = [](SimDisk::Operation, const std::string& path) {
    return path.contains("late-0") ? std::optional(Errc::no_space) : std::nullopt;
  };
  create_topic("late", {first_});
  EXPECT_EQ(write(first_, "late", 1), ErrorCode::kafka_storage_error);
  run_for(20s);
  broker(first_).fault = nullptr;
  EXPECT_TRUE(write_with_retries("late", 2));
  EXPECT_EQ(shown_by(first_, "late").leader_id, first_);
}

}  // namespace
}  // namespace millrace::sim
