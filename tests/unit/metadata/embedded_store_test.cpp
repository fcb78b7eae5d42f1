#include <gtest/gtest.h>

#include "base/crc32c.h"
#include "base/log.h"
#include "io/files.h"
#include "metadata/embedded/log_file.h"
#include "metadata/embedded/store.h"
#include "sim/world.h"
#include "store_contract.h"

namespace millrace::metadata {
namespace {

using embedded::LogFile;
using Operation = sim::SimDisk::Operation;

constexpr BrokerId kNode(1);
constexpr const char* kLog = "/data/metadata/log";
constexpr const char* kSynced = "/data/metadata/synced";

void fail_once(sim::SimDisk& disk, Operation which, Errc code) {
  disk.fault = [=, spent = false](Operation operation, const std::string&) mutable {
    return operation == which && !std::exchange(spent, true) ? std::optional(code) : std::nullopt;
  };
}

class EmbeddedRig final : public StoreRig {
 public:
  EmbeddedRig() { io::make_durable_folder(world_.disk(), "/data").value(); }

  std::unique_ptr<Store> open() override {
    world_.settle();
    world_.disk().lose_power();
    return open_embedded_store(world_.disk(), world_.pool(), "/data", kNode).value();
  }

  void run_until(const std::function<bool()>& condition) override {
    ASSERT_TRUE(world_.run_until(condition));
  }
  void obscure_next_write() override { fail_once(world_.disk(), Operation::sync, Errc::io_failure); }

 private:
  sim::SimWorld world_;
};

std::unique_ptr<StoreRig> make_rig() { return std::make_unique<EmbeddedRig>(); }

INSTANTIATE_TEST_SUITE_P(Embedded, StoreContract, testing::Values(make_rig));

// A log in which entry n is one letter, repeated; a snapshot is the entries that it covers.
struct Node {
  explicit Node(uint64_t seed = 1) : world(seed) {
    log::set_level(log::Level::off);
    io::make_durable_folder(disk, "/data").value();
  }

  static std::string text_of(int64_t index) { return std::string(40, static_cast<char>('a' + index)); }

  Result<> start() {
    file.reset();
    MILLRACE_TRY_VALUE(opened, LogFile::open(disk, "/data", kNode));
    MILLRACE_TRY_VALUE(tail, opened.tail({}));
    epoch = opened.claim(kNode, tail.claim.epoch).value();
    if (tail.snapshot) tail.entries.insert(tail.entries.begin(), *tail.snapshot);
    count = tail.entries.empty() ? 0 : tail.entries.back().index.value + 1;
    last = tail.entries.empty() ? Position() : tail.entries.back().position();
    text.clear();
    for (const Entry& entry : tail.entries) text += as_text(entry.records);
    file.emplace(std::move(opened));
    return {};
  }

  Result<> append() {
    const Entry entry = next_entry(last, epoch, to_bytes(as_bytes(text_of(count))));
    MILLRACE_TRY(file->append(entry));
    last = entry.position();
    text += text_of(count++);
    return {};
  }

  Result<> snapshot() {
    return file->save_snapshot({last.index, epoch, to_bytes(as_bytes(text)), last.chain});
  }
  Bytes stored() { return io::read_file(disk, kLog).value(); }
  void store(ByteView bytes) { io::replace_file(disk, kLog, bytes).value(); }

  sim::SimWorld world;
  sim::SimDisk& disk = world.disk();
  std::optional<LogFile> file;
  ControllerEpoch epoch;
  Position last;
  int64_t count = 0;
  std::string text;
};

TEST(EmbeddedStore, PowerLossAtAnyCallKeepsWhatWasAcknowledged) {
  constexpr int kCalls = 40;
  for (uint64_t seed = 0; seed < kCalls * 15; ++seed) {
    Node node(seed);
    // The second round loses power during recovery, or soon after.
    for (uint64_t calls : {seed % kCalls, seed % 15}) {
      const int64_t kept = node.count;
      node.disk.fault = [&](Operation, const std::string&) {
        return calls == 0 ? std::optional(Errc::io_failure) : (--calls, std::nullopt);
      };
      bool alive = node.start().has_value();
      while (alive) alive = node.append() && (node.count % 3 != 0 || node.snapshot());
      ASSERT_GE(node.count, kept);
      node.file.reset();
      node.disk.fault = nullptr;
      node.disk.lose_power();
    }
    const int64_t acknowledged = node.count;
    const Result<> started = node.start();
    ASSERT_TRUE(started) << seed << ": " << started.error().message;
    ASSERT_GE(node.count, acknowledged) << seed;
    std::string expected;
    for (int64_t index = 0; index < node.count; ++index) expected += Node::text_of(index);
    ASSERT_EQ(node.text, expected) << seed;
  }
}

TEST(EmbeddedStore, WhatARestartReadsSurvivesALaterPowerLoss) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Node node(seed);
    ASSERT_TRUE(node.start() && node.append());
    fail_once(node.disk, Operation::sync, Errc::io_failure);
    ASSERT_FALSE(node.append());
    ASSERT_TRUE(node.start());
    const int64_t read = node.count;
    node.disk.lose_power();
    ASSERT_TRUE(node.start());
    EXPECT_EQ(node.count, read);
  }
}

TEST(EmbeddedStore, AnyDamagedByteOfCommittedEntriesIsRefusedAndLeftAsItIs) {
  Node node;
  ASSERT_TRUE(node.start() && node.append() && node.snapshot() && node.append());
  const size_t before_last = node.stored().size();
  ASSERT_TRUE(node.append());
  const Bytes intact = node.stored();
  const auto expect_refusals = [&](size_t end) {
    for (size_t position = 0; position < end; ++position) {
      Bytes damaged = intact;
      damaged[position] ^= 0x10;
      node.store(damaged);
      const Result<> started = node.start();
      ASSERT_FALSE(started) << position;
      EXPECT_EQ(started.error().code, Errc::corrupt_file);
      EXPECT_EQ(node.stored(), damaged);
    }
  };
  expect_refusals(intact.size());
  ASSERT_TRUE(node.disk.remove(kSynced));
  expect_refusals(before_last);
}

TEST(EmbeddedStore, ATornTailIsCut) {
  Node node;
  ASSERT_TRUE(node.start() && node.append());
  const Bytes committed = node.stored();
  ASSERT_TRUE(node.append());
  const Bytes whole = node.stored();
  ASSERT_TRUE(node.disk.remove(kSynced));
  for (size_t size = committed.size(); size < whole.size(); ++size) {
    node.store(ByteView(whole).first(size));
    ASSERT_TRUE(node.start());
    EXPECT_EQ(node.stored(), committed);
  }
}

TEST(EmbeddedStore, AFullDiskLosesNothingAndPasses) {
  Node node;
  ASSERT_TRUE(node.start());
  for (int round = 0; round < 3; ++round) {
    fail_once(node.disk, Operation::write, Errc::no_space);
    EXPECT_EQ(node.append().error().code, Errc::no_space);
    ASSERT_TRUE(node.append());
    fail_once(node.disk, Operation::write, Errc::no_space);
    EXPECT_EQ(node.snapshot().error().code, Errc::no_space);
  }
  ASSERT_TRUE(node.start());
  EXPECT_EQ(node.count, 3);
}

TEST(EmbeddedStore, AFailedSyncIsNeverRetried) {
  Node node;
  ASSERT_TRUE(node.start() && node.append());
  fail_once(node.disk, Operation::sync, Errc::no_space);
  EXPECT_EQ(node.append().error().code, Errc::io_failure);
  EXPECT_EQ(node.append().error().code, Errc::io_failure);
  EXPECT_FALSE(node.snapshot());
}

TEST(EmbeddedStore, AFirstStartSyncsOneFileAndTwoFolders) {
  Node node;
  std::vector<Operation> syncs;
  node.disk.fault = [&](Operation operation, const std::string&) {
    if (operation == Operation::sync || operation == Operation::sync_folder) syncs.push_back(operation);
    return std::nullopt;
  };
  ASSERT_TRUE(node.start() && node.append());
  EXPECT_EQ(syncs, (std::vector{Operation::sync, Operation::sync_folder, Operation::sync_folder}));
}

TEST(EmbeddedStore, RefusesAnotherNodesFolderWithTheRemedy) {
  Node node;
  ASSERT_TRUE(node.start() && node.append());
  EXPECT_TRUE(LogFile::open(node.disk, "/data", BrokerId(2)).error().message.contains("set node.id=1"));
}

TEST(EmbeddedStore, RefusesANewerFormat) {
  Node node;
  ASSERT_TRUE(node.start() && node.append());
  Bytes bytes = node.stored();
  bytes[5] = 2;
  store_big_endian(&bytes[10], crc32c(ByteView(bytes).first(10)));
  node.store(bytes);
  EXPECT_EQ(node.start().error().code, Errc::unsupported);
}

TEST(EmbeddedStore, AMissingLogIsNotTakenForANewCluster) {
  Node node;
  ASSERT_TRUE(node.disk.make_folder("/data/lost+found") && node.start() && node.append());
  ASSERT_TRUE(node.disk.remove(kLog));
  EXPECT_EQ(node.start().error().code, Errc::corrupt_file);
  ASSERT_TRUE(node.disk.remove("/data/metadata") && node.disk.make_folder("/data/orders-0"));
  EXPECT_TRUE(node.start().error().message.contains("orders-0"));
}

}  // namespace
}  // namespace millrace::metadata
