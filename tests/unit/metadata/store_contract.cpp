#include "store_contract.h"

namespace millrace::metadata {

void StoreContract::reopen() {
  store_.reset();
  store_ = rig_->open();
}

Tail StoreContract::tail(int64_t after) { return rig_->wait(store_->tail(LogIndex(after))).value(); }

void StoreContract::claim() { epoch_ = rig_->wait(store_->claim(BrokerId(1), tail().claim.epoch)).value(); }

Entry StoreContract::entry(int64_t index, std::string_view text) const {
  return {LogIndex(index), epoch_, to_bytes(as_bytes(text))};
}

Result<> StoreContract::append(int64_t index, std::string_view text) {
  return rig_->wait(store_->append(entry(index, text)));
}

namespace {

TEST_P(StoreContract, StartsEmptyAndUnclaimed) {
  EXPECT_TRUE(tail().entries.empty());
  EXPECT_FALSE(tail().snapshot);
  EXPECT_FALSE(tail().claim.epoch.valid());
  EXPECT_EQ(append(0, "a").error().code, Errc::not_controller);
}

TEST_P(StoreContract, EntriesOutliveTheProcess) {
  claim();
  ASSERT_TRUE(append(0, "a") && append(1, "") && append(2, "c"));
  reopen();
  EXPECT_EQ(tail().entries, (std::vector{entry(0, "a"), entry(1, ""), entry(2, "c")}));
  EXPECT_EQ(tail(1).entries, std::vector{entry(2, "c")});
  EXPECT_TRUE(tail(2).entries.empty());
  EXPECT_EQ(rig_->wait(store_->tail(LogIndex(3))).error().code, Errc::offset_out_of_range);
  const ControllerEpoch earlier = epoch_;
  claim();
  EXPECT_GT(epoch_, earlier);
}

TEST_P(StoreContract, CallsTakeEffectInOrder) {
  claim();
  for (int64_t index = 0; index < 20; ++index) store_->append(entry(index, "x"));
  EXPECT_EQ(tail().entries.size(), 20U);
}

TEST_P(StoreContract, ARepeatIsHarmlessAndAGapOrForkIsRefused) {
  claim();
  ASSERT_TRUE(append(0, "a"));
  EXPECT_TRUE(append(0, "a"));
  EXPECT_EQ(append(0, "b").error().code, Errc::invalid_request);
  EXPECT_EQ(append(2, "c").error().code, Errc::invalid_request);
  EXPECT_EQ(tail().entries, std::vector{entry(0, "a")});
}

TEST_P(StoreContract, OneClaimWinsAndFencesTheEarlierController) {
  claim();
  ASSERT_TRUE(append(0, "a"));
  const auto winner = rig_->wait(store_->claim(BrokerId(2), epoch_));
  EXPECT_EQ(rig_->wait(store_->claim(BrokerId(3), epoch_)).error().code, Errc::not_controller);
  EXPECT_EQ(tail().claim, (Claim{winner.value(), BrokerId(2)}));
  EXPECT_EQ(append(1, "b").error().code, Errc::not_controller);
  EXPECT_EQ(rig_->wait(store_->save_snapshot(entry(0, "s"))).error().code, Errc::not_controller);
  EXPECT_EQ(tail().entries, std::vector{entry(0, "a")});
}

TEST_P(StoreContract, AReaderGetsEitherTheSnapshotOrTheEntriesItCovers) {
  claim();
  ASSERT_TRUE(append(0, "a") && append(1, "b") && append(2, "c"));
  EXPECT_EQ(rig_->wait(store_->save_snapshot(entry(3, "?"))).error().code, Errc::invalid_request);
  ASSERT_TRUE(rig_->wait(store_->save_snapshot(entry(1, "ab"))));
  ASSERT_TRUE(rig_->wait(store_->save_snapshot(entry(0, "a"))));
  ASSERT_TRUE(append(3, "d"));
  reopen();
  const Tail all = tail();
  std::string text(all.snapshot ? as_text(all.snapshot->records) : "");
  for (const Entry& entry : all.entries) text += as_text(entry.records);
  EXPECT_EQ(text, "abcd");
  EXPECT_FALSE(tail(1).snapshot);
  EXPECT_EQ(tail(1).entries.size(), 2U);
}

TEST_P(StoreContract, AnUnknownOutcomeLeavesTheEntryWholeOrAbsent) {
  claim();
  ASSERT_TRUE(append(0, "a"));
  rig_->obscure_next_append();
  const Result<> outcome = append(1, "b");
  if (!outcome) {
    const Errc code = outcome.error().code;
    EXPECT_TRUE(code != Errc::not_controller && code != Errc::invalid_request && code != Errc::no_space);
  }
  reopen();
  const std::vector<Entry> later = tail(0).entries;
  if (outcome || !later.empty()) EXPECT_EQ(later, std::vector{entry(1, "b")});
  claim();
  EXPECT_TRUE(append(1 + std::ssize(later), "c"));
}

}  // namespace
}  // namespace millrace::metadata
