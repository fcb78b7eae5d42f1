#include "replication/disk_moves.h"

#include "base/log.h"
#include "io/files.h"
#include "records/reader.h"
#include "storage/move_folders.h"
#include "unit/replication/rig.h"

namespace millrace::replication {
namespace {

using namespace std::chrono_literals;
using Operation = sim::SimDisk::Operation;
using Names = std::vector<std::string>;

constexpr const char* kRate = "replica.alter.log.dirs.io.max.bytes.per.second";
constexpr size_t kValueSize = 20'000;
constexpr int kKeys = 70;

// One broker with the data folders /a, /b and /c, and one partition, which starts in /a.
class Box final : public controller::LeaderLink {
 public:
  explicit Box(uint64_t seed = 1, bool leads = true) : world(seed) {
    log::set_level(log::Level::off);
    config.node_id = BrokerId(1);
    config.log_dir = "/a";
    config.log_dirs = {"/a", "/b", "/c"};
    config.log_dir_reserve_bytes = 1 << 20;
    config.log_cleaner_backoff_ms = 20;
    config.log_cleaner_dedupe_buffer_size = 1 << 16;
    for (const std::string& folder : config.log_dirs) {
      world.disk().volume(folder);
      EXPECT_TRUE(world.disk().make_folder(folder));
    }
    EXPECT_TRUE(world.disk().sync_folder("/"));
    restart();
    state.replicas = state.isr = leads ? metadata::to_broker_ids({1}) : metadata::to_broker_ids({1, 2});
    state.leader = state.replicas.back();
    state.leader_epoch = LeaderEpoch(0);
    state.partition_epoch = metadata::PartitionEpoch(0);
    change({metadata::TopicRecord{id.topic, "orders"}, metadata::PartitionRecord{id, state},
            metadata::TopicConfigRecord{id.topic, "segment.bytes", "1048576"}});
  }

  void change(const std::vector<metadata::Record>& records) {
    image = metadata::apply_records(image, records).value();
    const auto shared = std::make_shared<const metadata::Image>(image);
    world.wait(replicas->remove_deleted(shared));
    world.wait(replicas->open_and_update(shared));
  }
  void set(const char* name, const char* value) {
    change({metadata::TopicConfigRecord{id.topic, name, value}});
  }
  void throttle(std::optional<std::string> rate) {
    change({metadata::BrokerConfigRecord{BrokerId(1), kRate, std::move(rate)}});
  }

  void kill() {
    replicas.reset();
    world.drop_pending();
    pending_.clear();
  }

  // As the broker starts.
  void restart() {
    kill();
    folders = std::make_shared<DataFolders>(config);
    for (size_t folder = 0; folder < folders->size(); ++folder) {
      if (!find_unfinished_moves(world.disk(), *folders, folder)) folders->set_failed(folder);
    }
    replicas = std::make_unique<Replicas>(world.runtime(), config, *this, 0, 64);
    replicas->use_folders(folders, nullptr);
    change({});
  }

  Partition& replica() const { return *replicas->share(id); }
  bool is_online() const { return replicas->share(id) && replica().log().failure() == nullptr; }
  size_t home() const { return *replicas->folder_holding(id); }
  bool is_moving() const { return replicas->disk_moves().count() > 0; }
  Result<> move_to(size_t folder) { return world.wait(replicas->move_to_folder(id, folder)); }
  void finish_moving() {
    EXPECT_TRUE(world.run_until([&] { return !is_moving(); }));
  }

  SharedBytes next_batch(const records::BatchOptions& options = {}) {
    last_value_ = std::to_string(++serial_);
    last_value_.resize(kValueSize, ' ');
    return records::BatchBuilder(options)
        .add(world.wall_ms(), as_bytes(key_of(last_value_)), as_bytes(last_value_))
        .build();
  }

  void produce() {
    auto answer = replica().append(next_batch(), Acks::all);
    pending_.emplace_back(last_value_, std::move(answer));
  }

  // As the fetcher does. The last few are not committed.
  void replicate() {
    const Offset end = replica().end_offset();
    const SharedBytes batch = next_batch({.base_offset = end, .leader_epoch = LeaderEpoch(0)});
    EXPECT_TRUE(replica().replicate(batch, Offset(std::max<int64_t>(end.value - 80, 0)), Offset(0)));
    stored[end] = last_value_;
  }

  // Returns how many were refused.
  int collect() {
    int refused = 0;
    std::erase_if(pending_, [&](auto& pending) {
      if (!pending.second.ready()) return false;
      const Result<Appended> answer = pending.second.take();
      if (answer) stored[answer->base_offset] = pending.first;
      refused += answer ? 0 : 1;
      return true;
    });
    return refused;
  }

  void fill(int count) {
    for (int i = 0; i < count; ++i) produce();
    drain();
  }

  void drain() {
    int refused = 0;
    EXPECT_TRUE(world.run_until([&] {
      refused += collect();
      return pending_.empty();
    }));
    EXPECT_EQ(refused, 0);
  }

  std::map<Offset, std::string> read_all() {
    std::map<Offset, std::string> found;
    for (Offset next = replica().start_offset(); next < replica().end_offset();) {
      const Result<storage::Fetched> fetched = world.wait(replica().read(next, 1 << 20, true, true));
      if (!fetched && next < replica().start_offset()) return read_all();
      EXPECT_TRUE(fetched) << fetched.error().message;
      if (!fetched) break;
      const SharedBytes bytes = bytes_of(fetched->batches);
      for (const records::BatchView batch : records::Batches(bytes.view())) {
        EXPECT_TRUE(batch.crc_ok());
        EXPECT_TRUE(records::for_each_record(batch, [&](const records::Record& record) {
          found[batch.base_offset()] = as_text(*record.value);
          return true;
        }));
      }
      next = fetched->next_offset;
    }
    return found;
  }

  // All that was acknowledged is there, but for what retention took or a later value of its key replaced.
  void expect_nothing_lost() {
    ASSERT_TRUE(is_online());
    const std::map<Offset, std::string> found = read_all();
    std::map<std::string, Offset> newest;
    for (const auto& [offset, value] : found) newest[key_of(value)] = offset;
    for (const auto& [offset, value] : stored) {
      const auto record = found.find(offset);
      if (record != found.end()) {
        ASSERT_TRUE(record->second == value) << "offset " << offset.value;
      } else if (offset >= replica().start_offset()) {
        ASSERT_TRUE(replica().config().compacts && newest[key_of(value)] > offset)
            << "offset " << offset.value;
      }
    }
    EXPECT_TRUE(replica().log().damage().empty());
  }

  // But for what the broker's sweep removes after each start.
  Names names() {
    Names all;
    for (const char* folder : {"/a", "/b", "/c"}) {
      for (const std::string& name : world.disk().names_in(folder)) {
        if (storage::is_removal_leftover(name)) continue;
        const auto move = storage::MoveFolder::parse(name);
        all.push_back(fmt::format("{}/{}", folder, move ? name.substr(name.rfind('.')) : name));
      }
    }
    return all;
  }

  // From the first operation of which `is_last` holds, nothing reaches the disk.
  void die_after(std::function<bool(Operation, const std::string&)> is_last) {
    dead = false;
    world.disk().fault = [this, is_last = std::move(is_last)](Operation operation, const std::string& path) {
      dead = dead || is_last(operation, path);
      return dead ? std::optional(Errc::io_failure) : std::nullopt;
    };
  }

  void crash(bool loses_power) {
    kill();
    world.disk().fault = nullptr;
    if (loses_power) world.disk().lose_power();
  }

  io::Future<std::vector<Result<metadata::Partition>>> alter_isr(
      std::vector<controller::IsrChange>) override {
    return io::Promise<std::vector<Result<metadata::Partition>>>().future();
  }
  metadata::BrokerEpoch broker_epoch() const override { return metadata::BrokerEpoch(1); }
  io::Instant last_contact() const override { return world.now(); }

  sim::SimWorld world;
  PartitionId id{world.uuid(), 0};
  config::BrokerConfig config;
  metadata::Partition state;
  metadata::Image image;
  std::shared_ptr<DataFolders> folders;
  std::unique_ptr<Replicas> replicas;
  std::map<Offset, std::string> stored;  // What was acknowledged.
  bool dead = false;

 private:
  static std::string key_of(const std::string& value) { return std::to_string(std::stoi(value) % kKeys); }

  std::vector<std::pair<std::string, io::Future<Result<Appended>>>> pending_;
  std::string last_value_;
  int serial_ = 0;
};

bool is_commit(Operation operation, const std::string& path) {
  return operation == Operation::rename && (path.ends_with(".moved") || path == "/a/orders-0");
}

bool is_last_rename(Operation operation, const std::string& path) {
  return operation == Operation::rename && (path.ends_with(".future") || path == "/b/orders-0");
}

TEST(MoveFolder, OnlyItsOwnNamesParse) {
  const storage::MoveFolder folder{{sim::SimWorld().uuid(), 12}, 0xab, storage::MoveFolder::Kind::moved};
  EXPECT_EQ(storage::MoveFolder::parse(folder.name())->partition, folder.partition);
  EXPECT_FALSE(storage::parse_folder_name(folder.name()));
  for (const std::string& name :
       {folder.name() + "-0", "x" + folder.name(), std::string(".moved"), std::string("a-1.future"),
        folder.partition.topic.to_string() + "-1.future"})
    EXPECT_FALSE(storage::MoveFolder::parse(name)) << name;
}

TEST(DiskMoves, ALeaderMovesAtTheThrottledRateAndKeepsItsEpochAndItsWaitingWrites) {
  Box box;
  box.fill(150);
  const Partition* before = &box.replica();
  box.throttle("1000000");
  const io::Instant began = box.world.now();
  ASSERT_TRUE(box.move_to(1));
  box.world.run_for(1s);
  const DiskMoves::Future future = box.replicas->disk_moves().future_of(box.id).value();
  EXPECT_EQ(future.folder, 1);
  EXPECT_NEAR(future.bytes, 1'400'000, 200'000);
  EXPECT_NEAR(future.offset_lag, 80, 10);
  EXPECT_EQ(box.names(), (Names{"/a/orders-0", "/b/.future"}));

  ASSERT_TRUE(box.world.run_until([&] { return box.replica().log().is_paused(); }));
  EXPECT_NEAR((box.world.now() - began) / 1ms, 2750, 300);
  box.produce();
  auto read = box.replica().read(Offset(3), 1, true);
  auto search = box.replica().log().offset_for_time(0, Offset(150));
  auto deletion = box.replica().delete_records(Offset(2), 1min);
  EXPECT_EQ(box.world.wait(read).value().next_offset, Offset(4));
  EXPECT_TRUE(box.world.wait(search).value());
  EXPECT_EQ(box.world.wait(deletion).value(), Offset(2));
  box.drain();
  box.finish_moving();
  EXPECT_EQ(&box.replica(), before);
  EXPECT_TRUE(box.replicas->find(box.id, LeaderEpoch(0)));
  EXPECT_EQ(box.home(), 1);
  EXPECT_EQ(box.names(), Names{"/b/orders-0"});
  box.expect_nothing_lost();
  box.restart();
  box.expect_nothing_lost();
  EXPECT_EQ(box.replica().end_offset(), Offset(151));
}

TEST(DiskMoves, AnotherRequestTurnsAMoveOrCallsItOffAndARestartResumesIt) {
  Box box;
  box.fill(10);
  box.throttle("0");
  ASSERT_TRUE(box.move_to(1));
  ASSERT_TRUE(box.move_to(1));
  ASSERT_TRUE(box.move_to(2));
  EXPECT_EQ(box.names(), (Names{"/a/orders-0", "/c/.future"}));
  ASSERT_TRUE(box.move_to(0));
  EXPECT_EQ(box.names(), Names{"/a/orders-0"});
  EXPECT_FALSE(box.is_moving());

  ASSERT_TRUE(box.move_to(2));
  EXPECT_TRUE(box.world.wait(box.replicas->close()));
  box.restart();
  box.world.run_for(1min);
  EXPECT_EQ(box.replicas->disk_moves().future_of(box.id).value().folder, 2);
  box.throttle(std::nullopt);
  box.finish_moving();
  EXPECT_EQ(box.names(), Names{"/c/orders-0"});
  box.expect_nothing_lost();
}

TEST(DiskMoves, AReplicaThatHasYetToComeIsMadeWhereItWasAskedFor) {
  Box box;
  const PartitionId next{box.id.topic, 1};
  EXPECT_EQ(box.world.wait(box.replicas->move_to_folder(next, 0)).error().code, Errc::not_leader);
  box.change({metadata::PartitionRecord{next, box.state}});
  EXPECT_EQ(box.names(), (Names{"/a/orders-0", "/a/orders-1"}));
}

TEST(DiskMoves, ADeletionOrAStopAtAnyMomentLeavesNothingBehind) {
  for (int moment = 0; moment < 24; ++moment) {
    Box box(moment);
    box.fill(5);
    ASSERT_TRUE(box.move_to(1));
    box.world.run_for(moment / 2 * 200us);
    box.produce();
    if (moment % 2 == 0) {
      box.change({metadata::TopicRemovalRecord{box.id.topic}});
      box.finish_moving();
      EXPECT_EQ(box.names(), Names{});
      continue;
    }
    EXPECT_TRUE(box.world.wait(box.replicas->close()));
    box.drain();
    box.restart();
    box.finish_moving();
    EXPECT_EQ(box.names(), Names{"/b/orders-0"});
    box.expect_nothing_lost();
  }
}

// False once the move ends before that step. The start that follows is cut short too.
bool crash_at(int step, bool loses_power) {
  Box box(step);
  box.world.disk().tears_writes = true;
  if (loses_power) box.set("flush.messages", "1");
  box.fill(56);
  box.die_after([left = step](Operation, const std::string&) mutable { return left-- == 0; });
  std::ignore = box.move_to(1);
  while (box.is_moving() && !box.dead) {
    box.produce();
    box.world.run_for(700us);
    box.collect();
  }
  const bool crashed = box.dead;
  box.crash(loses_power && step % 3 != 0);
  box.die_after([left = box.world.below(12)](Operation, const std::string&) mutable { return left-- == 0; });
  box.restart();
  box.crash(loses_power);
  box.restart();
  box.expect_nothing_lost();
  box.finish_moving();
  EXPECT_EQ(box.names(), Names{box.folders->path(box.home()) + "/orders-0"});
  box.fill(1);
  box.crash(loses_power);
  box.restart();
  box.expect_nothing_lost();
  return crashed;
}

TEST(DiskMoves, OneWholeCopyWinsAfterACrashOrALossOfPowerAtEveryStep) {
  for (const bool loses_power : {false, true}) {
    int step = 0;
    for (bool crashed = true; crashed && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("step {}, loses power: {}", step, loses_power));
      crashed = crash_at(step, loses_power);
    }
    EXPECT_GT(step, 40);
  }
}

TEST(DiskMoves, ACommittedMoveWaitsForItsTargetAndFallsBackOnceThatIsTakenOut) {
  Box box;
  box.set("flush.messages", "1");
  box.fill(5);
  box.die_after(is_last_rename);
  ASSERT_TRUE(box.move_to(1));
  box.finish_moving();
  EXPECT_FALSE(box.is_online());
  box.crash(true);
  EXPECT_EQ(box.names(), (Names{"/a/.moved", "/b/.future"}));

  for (const char* failed : {"/a", "/b"}) {
    box.world.disk().volume(failed).state = sim::Volume::State::failed;
    box.restart();
    EXPECT_FALSE(box.is_online());
    EXPECT_EQ(box.names(), (Names{"/a/.moved", "/b/.future"}));
    box.world.disk().volume(failed).state = sim::Volume::State::working;
  }
  box.config.log_dirs = {"/a"};
  box.restart();
  box.expect_nothing_lost();
  box.fill(1);
  box.config.log_dirs = {"/a", "/b"};
  box.restart();
  box.finish_moving();
  box.expect_nothing_lost();
}

TEST(DiskMoves, ATargetThatFailsOrFillsAtAnyStepBeforeTheCommitCostsOnlyTheMove) {
  for (const Errc error : {Errc::io_failure, Errc::no_space}) {
    for (int step = 0;; ++step) {
      SCOPED_TRACE(step);
      Box box(step);
      box.fill(3);
      bool committed = false, struck = false;
      box.world.disk().fault = [&, left = step](Operation operation, const std::string& path) mutable {
        committed = committed || is_commit(operation, path);
        const bool may_strike = !committed || (error == Errc::no_space && is_last_rename(operation, path));
        if (struck || !may_strike || !path.starts_with("/b") || left-- > 0) return std::optional<Errc>();
        struck = true;
        return std::optional(error);
      };
      std::ignore = box.move_to(1);
      while (box.is_moving()) {
        box.produce();
        box.world.run_for(700us);
      }
      box.drain();
      box.world.disk().fault = nullptr;
      box.expect_nothing_lost();
      EXPECT_EQ(box.names(), Names{struck ? "/a/orders-0" : "/b/orders-0"});
      if (!struck || HasFailure()) break;
    }
  }
}

TEST(DiskMoves, ASegmentThatHasGoneEndsTheMoveAndALostIndexDoesNot) {
  Box box;
  box.fill(120);
  box.world.run_for(1min);
  ASSERT_TRUE(box.world.disk().remove("/a/orders-0/00000000000000000000.index"));
  ASSERT_TRUE(box.world.disk().make_folder("/a/orders-0/set-aside"));
  ASSERT_TRUE(io::replace_file(box.world.disk(), "/a/orders-0/set-aside/kept", as_bytes("bytes")));
  ASSERT_TRUE(box.move_to(1));
  box.finish_moving();
  box.crash(true);
  box.restart();
  box.expect_nothing_lost();
  EXPECT_TRUE(box.world.disk().peek("/b/orders-0/set-aside/kept"));

  ASSERT_TRUE(box.world.wait(box.replicas->close()));
  box.restart();
  ASSERT_TRUE(box.world.disk().remove("/b/orders-0/00000000000000000000.log"));
  ASSERT_TRUE(box.move_to(2));
  box.finish_moving();
  box.world.settle();
  EXPECT_EQ(box.names(), Names{"/b/orders-0"});
  EXPECT_FALSE(box.replica().log().damage().empty());
}

TEST(DiskMoves, ItLeavesAFullDiskAndDoesNotFillItsTarget) {
  Box box;
  box.fill(100);
  sim::SimDisk& disk = box.world.disk();
  const auto leave = [&](size_t folder, int64_t bytes) {
    disk.fill(box.folders->path(folder), bytes);
    box.folders->note_space(folder, disk.space(box.folders->path(folder)));
  };
  leave(1, 2'500'000);
  EXPECT_EQ(box.move_to(1).error().code, Errc::no_space);
  box.throttle("100000");
  ASSERT_TRUE(box.move_to(2));
  box.world.run_for(1s);
  leave(2, 2'000'000);
  box.finish_moving();
  EXPECT_EQ(box.names(), Names{"/a/orders-0"});
  EXPECT_FALSE(box.folders->refuses(2, DataFolders::Writer::user));

  leave(0, 0);
  leave(1, 4'000'000);
  ASSERT_TRUE(box.move_to(1));
  box.finish_moving();
  EXPECT_EQ(box.names(), Names{"/b/orders-0"});
  box.fill(1);
  box.expect_nothing_lost();
}

TEST(DiskMoves, ItEndsUnderWritesRetentionAndEagerCompaction) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Box box(seed);
    box.world.disk().cached = seed % 3 != 0;
    box.set("cleanup.policy", seed % 2 == 0 ? "compact" : "delete");
    box.set("min.cleanable.dirty.ratio", "0.01");
    box.set("max.compaction.lag.ms", "100");
    box.set("retention.bytes", "1500000");
    box.throttle("1000000");
    box.fill(120);
    for (const size_t target : {1, 2, 0}) {
      ASSERT_TRUE(box.move_to(target));
      for (int writes = 0; box.is_moving(); ++writes) {
        ASSERT_LT(writes, 1000);
        box.produce();
        box.world.run_for(io::Millis(box.world.below(120)));
      }
      box.drain();
      EXPECT_EQ(box.names(), Names{box.folders->path(target) + "/orders-0"});
      if (box.world.below(2) == 0) box.restart();
      box.expect_nothing_lost();
    }
    EXPECT_LT(box.read_all().size(), box.stored.size());
  }
}

TEST(DiskMoves, AFollowerIsCutBackAndStartedAfreshWhileItMoves) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Box box(seed, false);
    box.throttle("2000000");
    for (int i = 0; i < 90; ++i) box.replicate();
    ASSERT_TRUE(box.move_to(1));
    int cuts = 0;
    while (box.is_moving()) {
      box.world.run_for(io::Millis(box.world.below(40)));
      Partition& replica = box.replica();
      if (replica.log().is_paused()) continue;
      const std::optional<DiskMoves::Future> future = box.replicas->disk_moves().future_of(box.id);
      const int64_t held = replica.end_offset() - replica.start_offset();
      // Always into what has been copied.
      if (future && cuts < 3 && held - future->offset_lag > 20) {
        const Offset end =
            replica.end_offset() - future->offset_lag - 1 - static_cast<int64_t>(box.world.below(15));
        const bool afresh = ++cuts == 2 && seed % 2 == 0;
        EXPECT_TRUE(box.world.wait(afresh ? replica.restart_at(Offset(0), replica.log().state_at_start())
                                          : replica.truncate(end)));
        box.stored.erase(box.stored.lower_bound(replica.end_offset()), box.stored.end());
        for (uint64_t i = 40 * box.world.below(3); i > 0 && !replica.log().is_paused(); --i) box.replicate();
      } else {
        box.replicate();
      }
    }
    EXPECT_GT(cuts, 0);
    EXPECT_EQ(box.names(), Names{"/b/orders-0"});
    box.restart();
    EXPECT_TRUE(box.read_all() == box.stored);
  }
}

}  // namespace
}  // namespace millrace::replication
