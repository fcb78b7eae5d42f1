// The faults of the simulated disk, on which the tests of recovery and repair rest.
#include <gtest/gtest.h>

#include "io/files.h"
#include "sim/process.h"
#include "sim/world.h"

namespace millrace::sim {
namespace {

class SimDiskFaults : public testing::Test {
 protected:
  SimDiskFaults() {
    EXPECT_TRUE(io::make_durable_folder(disk, "/a") && io::make_durable_folder(disk, "/b"));
    file = create("/a/f");
  }

  std::shared_ptr<io::File> create(const std::string& path) {
    auto made = disk.open(path, io::OpenMode::replace).value();
    EXPECT_TRUE(disk.sync_folder(io::parent_of(path)));
    return made;
  }
  Result<> append(std::string_view text) { return file->write_at(*file->size(), as_bytes(text)); }
  std::string contents() { return std::string(as_text(io::read_file(disk, "/a/f").value())); }

  SimWorld world;
  SimDisk& disk = world.disk();
  std::shared_ptr<io::File> file;
};

TEST_F(SimDiskFaults, AFlippedBitIsNotCachedAndOutlastsAPowerLoss) {
  ASSERT_TRUE(append("abcd") && file->sync());
  disk.flip_bit("/a/f", 2, 5);
  Bytes read(4);
  EXPECT_EQ(file->read_cached_at(0, read), 2U);
  EXPECT_TRUE(file->is_cached(0, 2));
  EXPECT_FALSE(file->is_cached(0, 3));
  disk.lose_power();
  EXPECT_EQ(contents(), "abCd");
  EXPECT_EQ(as_text(disk.peek("/a/f")->bytes), "abcd");
}

TEST_F(SimDiskFaults, AFailedSyncDropsItsBytesThoughLaterOnesSucceed) {
  ASSERT_TRUE(append("a") && file->sync() && append("b"));
  disk.volume("/a").failing_syncs = 1;
  EXPECT_FALSE(file->sync());
  EXPECT_TRUE(append("c") && file->sync());
  EXPECT_EQ(contents(), "abc");
  disk.drop_cache();
  EXPECT_EQ(contents(), std::string("a\0c", 3));
}

TEST_F(SimDiskFaults, APowerLossTearsOnlyWhatWasNotSynced) {
  disk.tears_writes = true;
  bool out_of_order = false, garbage = false;
  for (int round = 0; round < 40; ++round) {
    file = create("/a/f");
    ASSERT_TRUE(append(std::string(700, 's')) && file->sync() && append(std::string(2000, 'u')));
    disk.lose_power();
    const std::string left = contents();
    ASSERT_TRUE(left.starts_with(std::string(700, 's')));
    out_of_order |= left.contains(std::string(32, '\0') + std::string(32, 'u'));
    garbage |= left.find_first_not_of(std::string_view("u\0", 2), 700) != std::string::npos;
  }
  EXPECT_TRUE(out_of_order);
  EXPECT_TRUE(garbage);
}

TEST_F(SimDiskFaults, AFullVolumeCutsAWriteShortAndSparesTheOthers) {
  disk.volume("/a").capacity = 10;
  const auto other = create("/a/g");
  other->preallocate(0, 4);
  EXPECT_EQ(disk.space("/a/f").usable_bytes, 6);
  EXPECT_EQ(append("0123456789").error().code, Errc::no_space);
  EXPECT_EQ(contents(), "012345");
  EXPECT_TRUE(other->write_at(0, as_bytes("0123")));
  EXPECT_TRUE(io::replace_file(disk, "/b/f", Bytes(100)));
  ASSERT_TRUE(disk.remove("/a/f"));
  EXPECT_EQ(disk.space("/a").usable_bytes, 0);
  file.reset();
  EXPECT_EQ(disk.space("/a").usable_bytes, 6);
}

TEST_F(SimDiskFaults, AFailedVolumeRefusesEverythingAndAReadOnlyOneChanges) {
  disk.volume("/a").state = Volume::State::read_only;
  EXPECT_FALSE(append("abc"));
  EXPECT_EQ(contents(), "");
  disk.volume("/a").state = Volume::State::failed;
  EXPECT_FALSE(io::read_file(disk, "/a/f"));
  EXPECT_FALSE(disk.list("/a"));
  EXPECT_TRUE(disk.list("/b"));
}

TEST_F(SimDiskFaults, OpenFilesHaveALimit) {
  disk.max_open_files = 1;
  EXPECT_EQ(disk.open("/a/f", io::OpenMode::read).error().code, Errc::no_descriptors);
  file.reset();
  EXPECT_TRUE(disk.open("/a/f", io::OpenMode::read));
}

TEST_F(SimDiskFaults, AHungVolumeStopsAJobHalfway) {
  Process process(world, "host", disk, 1);
  process.may_block = [&] { return disk.has_hung_volume(); };
  disk.block_while = [&](const std::function<bool()>& hung) { process.block_while(hung); };
  disk.volume("/a").state = Volume::State::hung;
  std::string progress;
  process.runtime().pool.post([&] {
    progress += "began ";
    const bool wrote = append("x").has_value();
    progress += wrote ? "wrote" : "failed";
  });
  world.run_for(std::chrono::seconds(1));
  process.runtime().pool.post([&] { progress += disk.exists("/b") ? "overtaken " : ""; });
  world.settle();
  EXPECT_EQ(progress, "began overtaken ");
  disk.volume("/a").state = Volume::State::working;
  world.settle();
  EXPECT_EQ(progress, "began overtaken wrote");
}

io::Task<> send_from_failing_disk(io::Runtime& runtime, io::FileRange range, Volume& volume) {
  const auto listener = runtime.network.listen({"127.0.0.1", 0}).value();
  io::Promise<std::unique_ptr<io::Stream>> accepted;
  const auto arrival = accepted.future();
  listener->accept([&](std::unique_ptr<io::Stream> stream) { accepted.set(std::move(stream)); });
  const auto reader =
      (co_await runtime.network.connect(listener->address(), std::chrono::seconds(30))).value();
  const auto sender = co_await arrival;
  EXPECT_EQ(sender->send_file(range), 1U);
  volume.state = Volume::State::failed;
  co_await io::sleep(std::chrono::seconds(1));
  Bytes byte(1);
  EXPECT_FALSE(reader->read(byte));
}

TEST_F(SimDiskFaults, AFailureInMidSendEndsTheConnectionAndInventsNoBytes) {
  ASSERT_TRUE(append("x"));
  world.wait(send_from_failing_disk(world.runtime(), {file, 0, 1}, disk.volume("/a")));
}

}  // namespace
}  // namespace millrace::sim
