#include "store_contract.h"

#include <algorithm>

namespace millrace::metadata {

void StoreUser::reopen() {
  store.reset();
  store = rig_.open();
}

std::string StoreUser::text() {
  const Tail all = tail();
  std::string text(all.snapshot ? as_text(all.snapshot->records) : "");
  for (const Entry& entry : all.entries) text += as_text(entry.records);
  return text;
}

Tail StoreUser::await_tail(const std::function<bool(const Tail&)>& wanted) {
  for (int round = 0; round < 200; ++round) {
    if (auto read = try_tail(last); read && wanted(*read)) return *read;
    rig_.wait(store->changed());
  }
  ADD_FAILURE() << "the tail never became as wanted";
  return {};
}

void StoreUser::claim(int32_t broker) {
  // A first attempt may act on a stale read.
  auto won = rig_.wait(store->claim(BrokerId(broker), tail().claim.epoch));
  for (int round = 0; !won && round < 50; ++round)
    won = rig_.wait(store->claim(BrokerId(broker), tail().claim.epoch));
  epoch = won.value();
  const Tail all = tail();
  last = !all.entries.empty() ? all.entries.back().position()
         : all.snapshot       ? all.snapshot->position()
                              : Position();
}

Result<> StoreUser::append(const Entry& entry) {
  MILLRACE_TRY(rig_.wait(store->append(entry)));
  if (entry.position() != last) written.push_back(entry);
  last = entry.position();
  return {};
}

Result<> StoreUser::snapshot(Position at, std::string_view text) {
  return rig_.wait(store->save_snapshot({at.index, epoch, to_bytes(as_bytes(text)), at.chain}));
}

namespace {

template <typename T>
std::optional<Errc> code(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error().code);
}

TEST_P(StoreContract, StartsEmptyAndUnclaimed) {
  const Tail tail = user_.tail();
  EXPECT_TRUE(tail.entries.empty());
  EXPECT_FALSE(tail.snapshot || tail.claim.epoch.valid() || tail.claimant_present);
  EXPECT_TRUE(user_.store->reachable());
  EXPECT_EQ(code(user_.append("a")), Errc::not_controller);
}

TEST_P(StoreContract, EntriesOutliveTheProcess) {
  user_.claim();
  ASSERT_TRUE(user_.append("a") && user_.append("") && user_.append("c"));
  user_.reopen();
  EXPECT_EQ(user_.tail().entries, user_.written);
  EXPECT_EQ(user_.tail(user_.written[1].position()).entries, std::vector{user_.written[2]});
  EXPECT_TRUE(user_.tail(user_.last).entries.empty());
  const ControllerEpoch earlier = user_.epoch;
  user_.claim();
  EXPECT_GT(user_.epoch, earlier);
}

TEST_P(StoreContract, AReaderThatIsAheadOrOnAnotherHistoryIsToldSo) {
  user_.claim();
  const Position fork = user_.next("other").position();
  EXPECT_EQ(code(user_.try_tail(fork)), kDiverged);
  ASSERT_TRUE(user_.append("a"));
  EXPECT_EQ(code(user_.try_tail(fork)), kDiverged);
  ASSERT_TRUE(user_.append("b"));
  EXPECT_EQ(code(user_.try_tail(fork)), kDiverged);
  EXPECT_EQ(code(user_.try_tail(user_.next("c").position())), kDiverged);
}

TEST_P(StoreContract, CallsTakeEffectInOrder) {
  user_.claim();
  for (int count = 0; count < 20; ++count) {
    user_.store->append(user_.next("x"));
    user_.last = user_.next("x").position();
  }
  EXPECT_EQ(user_.tail().entries.size(), 20U);
}

TEST_P(StoreContract, ARepeatIsHarmlessAndAGapOrForkIsRefused) {
  user_.claim();
  const Entry fork = user_.next("b");
  ASSERT_TRUE(user_.append("a"));
  EXPECT_TRUE(user_.append(user_.written[0]));
  EXPECT_EQ(code(user_.append(fork)), Errc::invalid_request);
  EXPECT_EQ(code(user_.append(next_entry(fork.position(), user_.epoch, {}))), Errc::invalid_request);
  EXPECT_EQ(code(user_.append(next_entry(user_.next("b").position(), user_.epoch, {}))),
            Errc::invalid_request);
  EXPECT_EQ(user_.text(), "a");
}

TEST_P(StoreContract, OneClaimWinsAndFencesTheEarlierController) {
  user_.claim();
  ASSERT_TRUE(user_.append("a"));
  const auto winner = rig_->wait(user_.store->claim(BrokerId(2), user_.epoch));
  EXPECT_EQ(code(rig_->wait(user_.store->claim(BrokerId(3), user_.epoch))), Errc::not_controller);
  EXPECT_EQ(user_.tail().claim, (Claim{winner.value(), BrokerId(2)}));
  EXPECT_EQ(code(user_.append("b")), Errc::not_controller);
  EXPECT_EQ(code(user_.snapshot(user_.last, "s")), Errc::not_controller);
  EXPECT_EQ(user_.text(), "a");
}

TEST_P(StoreContract, AClaimantIsPresentUntilItReleasesTheRole) {
  user_.claim();
  EXPECT_TRUE(user_.tail().claimant_present);
  user_.store->release();
  user_.await_tail([](const Tail& tail) { return !tail.claimant_present; });
}

TEST_P(StoreContract, AReaderGetsEitherTheSnapshotOrTheEntriesItCovers) {
  user_.claim();
  ASSERT_TRUE(user_.append("a") && user_.append("b") && user_.append("c"));
  const Position second = user_.written[1].position();
  EXPECT_EQ(code(user_.snapshot(user_.next("d").position(), "?")), Errc::invalid_request);
  EXPECT_EQ(code(user_.snapshot({second.index, second.chain + 1}, "?")), Errc::invalid_request);
  ASSERT_TRUE(user_.snapshot(second, "AB"));
  ASSERT_TRUE(user_.snapshot(user_.written[0].position(), "A"));
  ASSERT_TRUE(user_.append("d"));
  user_.reopen();
  EXPECT_EQ(user_.text(), "ABcd");
  EXPECT_EQ(user_.tail().snapshot.value_or(Snapshot()).position(), second);
  EXPECT_FALSE(user_.tail(second).snapshot);
  EXPECT_EQ(user_.tail(second).entries.size(), 2U);
}

TEST_P(StoreContract, AReaderBehindTheTrimmedEntriesStartsFromTheSnapshot) {
  user_.claim();
  std::string text;
  for (const char* letter : {"a", "b", "c", "d"}) {
    ASSERT_TRUE(user_.append(letter) && user_.snapshot(user_.last, text += letter));
  }
  const Tail tail = user_.tail(user_.written[0].position());
  EXPECT_EQ(as_text(tail.snapshot.value_or(Snapshot()).records), "abcd");
  EXPECT_TRUE(tail.entries.empty());
  user_.reopen();
  user_.claim();
  ASSERT_TRUE(user_.append("e"));
  EXPECT_EQ(user_.text(), "abcde");
}

TEST_P(StoreContract, EntriesAndSnapshotsMayBeMegabytes) {
  user_.claim();
  std::string text;
  for (const size_t size : {size_t{500} * 1024, size_t{500} * 1024 + 1, size_t{1} << 21}) {
    std::string large(size, 'x');
    for (size_t at = 0; at < size; at += 1000) large[at] = static_cast<char>(at / 1000);
    ASSERT_TRUE(user_.append(large));
    text += large;
  }
  EXPECT_TRUE(user_.text() == text);
  ASSERT_TRUE(user_.snapshot(user_.last, text));
  user_.reopen();
  EXPECT_TRUE(user_.tail().snapshot && user_.text() == text);
}

TEST_P(StoreContract, AnUnknownOutcomeLeavesTheEntryWholeOrAbsent) {
  user_.claim();
  ASSERT_TRUE(user_.append("a"));
  rig_->obscure_next_write();
  const auto error = code(user_.append("b"));
  EXPECT_TRUE(error != Errc::not_controller && error != Errc::invalid_request && error != Errc::no_space);
  user_.reopen();
  const std::string text = user_.text();
  if (!error || text != "a") EXPECT_EQ(text, "ab");
  user_.claim();
  EXPECT_TRUE(user_.append("c"));
}

TEST_P(SharedStoreContract, AReaderIsToldOfEntriesClaimsAndAControllerThatLeft) {
  EXPECT_FALSE(other_.tail().claim.epoch.valid());
  user_.claim();
  EXPECT_EQ(other_.await_tail([](const Tail& tail) { return tail.claimant_present; }).claim,
            (Claim{user_.epoch, BrokerId(1)}));
  ASSERT_TRUE(user_.append("a"));
  EXPECT_EQ(other_.await_tail([](const Tail& tail) { return !tail.entries.empty(); }).entries, user_.written);
  user_.store.reset();
  other_.await_tail([](const Tail& tail) { return !tail.claimant_present; });
}

TEST_P(SharedStoreContract, AReaderThatHeardOfAnEntryElsewhereIsNotTakenForDiverged) {
  user_.claim();
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(user_.append("x"));
    ASSERT_TRUE(other_.try_tail(user_.last));
  }
}

TEST_P(SharedStoreContract, OfTwoRivalsExactlyOneWins) {
  for (ControllerEpoch seen; seen < ControllerEpoch(10); seen = seen + 1) {
    for (StoreUser* user : {&user_, &other_}) {
      user->await_tail([&](const Tail& tail) { return tail.claim.epoch == seen; });
    }
    auto first = user_.store->claim(BrokerId(1), seen);
    auto second = other_.store->claim(BrokerId(2), seen);
    const std::vector outcomes{code(rig_->wait(first)), code(rig_->wait(second))};
    ASSERT_EQ(std::ranges::count(outcomes, std::optional<Errc>()), 1);
    ASSERT_EQ(std::ranges::count(outcomes, std::optional(Errc::not_controller)), 1);
  }
}

TEST_P(SharedStoreContract, AControllerThatDoesNotKnowItWasReplacedCannotWrite) {
  user_.claim();
  ASSERT_TRUE(user_.append("a"));
  other_.claim(2);
  EXPECT_EQ(code(user_.append("b")), Errc::not_controller);
  EXPECT_EQ(code(user_.snapshot(user_.last, "s")), Errc::not_controller);
  ASSERT_TRUE(other_.append("c"));
  EXPECT_EQ(code(user_.append("b")), Errc::not_controller);
  EXPECT_EQ(other_.text(), "ac");
}

TEST_P(SharedStoreContract, ALostReplyToAnyWriteIsFoundOutAndNothingIsDoneTwice) {
  rig_->obscure_next_write();
  user_.claim();
  rig_->obscure_next_write();
  user_.epoch = rig_->wait(user_.store->claim(BrokerId(1), user_.epoch)).value();
  EXPECT_EQ(user_.epoch, ControllerEpoch(1));
  rig_->obscure_next_write();
  ASSERT_TRUE(user_.append("a"));
  rig_->obscure_next_write();
  ASSERT_TRUE(user_.snapshot(user_.last, "A") && user_.append("b"));
  EXPECT_EQ(user_.text(), "Ab");
}

TEST_P(SharedStoreContract, AnotherHistoryIsRecognisedEvenAfterItsEntriesWereTrimmed) {
  user_.claim();
  const Position fork = user_.next("other").position();
  for (int round = 0; round < 4; ++round) ASSERT_TRUE(user_.append("x") && user_.snapshot(user_.last, "s"));
  ASSERT_TRUE(user_.tail(user_.written[0].position()).snapshot);
  EXPECT_EQ(code(user_.try_tail(fork)), kDiverged);
}

}  // namespace
}  // namespace millrace::metadata
