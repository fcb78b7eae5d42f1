#include "replication/data_folders.h"

#include <gtest/gtest.h>

namespace millrace::replication {
namespace {

using enum DataFolders::Writer;

config::BrokerConfig with_two_folders(int64_t reserve) {
  config::BrokerConfig config;
  config.log_dirs = {"/a", "/b/"};
  config.log_dir = "/a";
  config.log_dir_reserve_bytes = reserve;
  return config;
}

TEST(DataFolders, ABurstCannotOutrunTheNextLookAtTheDisk) {
  DataFolders folders(with_two_folders(1000));
  folders.note_space(0, {100'000, 1500});
  EXPECT_TRUE(folders.admit(0, 400, user));
  EXPECT_EQ(folders.admit(0, 400, user).error().code, Errc::no_space);
  EXPECT_TRUE(folders.admit(1, 400, user));
  EXPECT_TRUE(folders.note_space(0, {100'000, 1100}));
  EXPECT_FALSE(folders.admit(0, 1, user));
}

TEST(DataFolders, InternalTopicsMayUseHalfOfTheReserve) {
  DataFolders folders(with_two_folders(1000));
  folders.note_space(0, {100'000, 900});
  EXPECT_FALSE(folders.admit(0, 1, user));
  EXPECT_TRUE(folders.admit(0, 400, internal));
  EXPECT_FALSE(folders.admit(0, 1, internal));
}

TEST(DataFolders, WritesResumeOnlyWithAMarginAboveTheReserve) {
  DataFolders folders(with_two_folders(1000));
  EXPECT_TRUE(folders.note_space(0, {100'000, 999}));
  EXPECT_FALSE(folders.note_space(0, {100'000, 1200}));
  EXPECT_TRUE(folders.note_space(0, {100'000, 1300}));
  EXPECT_TRUE(folders.admit(0, 300, user));
}

TEST(DataFolders, AWriteLargerThanTheDiskDoesNotCloseItForGood) {
  DataFolders folders(with_two_folders(1000));
  folders.note_space(0, {100'000, 90'000});
  EXPECT_FALSE(folders.admit(0, 200'000, user));
  folders.note_space(0, {100'000, 90'000});
  EXPECT_TRUE(folders.admit(0, 100, user));
}

TEST(DataFolders, TheChosenReserveFollowsTheSizeOfTheDisk) {
  const DataFolders folders(with_two_folders(-1));
  EXPECT_EQ(folders.reserve_in({100 << 20, 0}), 5 << 20);
  EXPECT_EQ(folders.reserve_in({int64_t{1} << 40, 0}), 256 << 20);
  EXPECT_EQ(folders.reserve_in({}), 0);
}

TEST(DataFolders, NothingIsPreallocatedOnATightDisk) {
  DataFolders folders(with_two_folders(1000));
  folders.note_space(0, {int64_t{1} << 40, 100 << 20});
  folders.note_space(1, {int64_t{1} << 40, 1 << 30});
  EXPECT_FALSE(folders.may_preallocate("/a/t-0"));
  EXPECT_TRUE(folders.may_preallocate(folders.path(1) + "/t-1"));
}

TEST(DataFolders, ANewReplicaAvoidsFullFoldersAndNeverGoesToAFailedOne) {
  DataFolders folders(with_two_folders(1000));
  EXPECT_EQ(folders.place(), 0U);
  EXPECT_EQ(folders.place(), 1U);
  folders.note_space(0, {100'000, 0});
  EXPECT_EQ(folders.place(), 1U);
  EXPECT_EQ(folders.place(), 1U);
  folders.set_failed(1);
  EXPECT_EQ(folders.place(), 0U);
  folders.set_failed(0);
  EXPECT_EQ(folders.place(), std::nullopt);
}

}  // namespace
}  // namespace millrace::replication
