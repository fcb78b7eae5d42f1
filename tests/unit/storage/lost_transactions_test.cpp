#include <random>

#include <gtest/gtest.h>

#include "records/builder.h"
#include "records/control.h"
#include "storage/transactions.h"

namespace millrace::storage {
namespace {

constexpr int64_t kHistory = 24;

// One batch for each offset, by three producers.
std::vector<SharedBytes> random_history(std::mt19937_64& random) {
  std::vector<SharedBytes> history;
  for (int64_t offset = 0; offset < kHistory; ++offset) {
    const ProducerId producer(static_cast<int64_t>(random() % 3));
    records::BatchBuilder data({.producer_id = producer, .producer_epoch = 0, .transactional = true});
    history.push_back(random() % 3 == 0 ? records::marker_batch({producer, 0, 0, random() % 2 == 0}, 1)
                                        : data.add(1, std::nullopt, as_bytes("value")).build());
    records::stamp_base_offset(history.back().span(), Offset(offset));
  }
  return history;
}

void add(Transactions& to, const std::vector<SharedBytes>& history, int64_t from, int64_t end) {
  for (int64_t offset = from; offset < end; ++offset) to.add(records::BatchView(history[offset].view()));
}

Bytes encoded(const Transactions& transactions, int64_t end) {
  Bytes bytes;
  transactions.encode(Offset(end), bytes);
  return bytes;
}

TEST(LostOffsets, AReplicaThatCopiesThemKnowsTheSameTransactions) {
  for (uint64_t seed = 1; seed <= 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const std::vector<SharedBytes> history = random_history(random);
    const auto pick = [&](int64_t least, int64_t most) {
      return least + static_cast<int64_t>(random() % static_cast<uint64_t>(most - least + 1));
    };
    const int64_t from = pick(0, kHistory - 1);
    const int64_t to = pick(from + 1, kHistory);
    const int64_t given_up_at = pick(to, kHistory);

    Transactions leader;
    add(leader, history, 0, given_up_at);
    leader.settle(Offset(pick(0, given_up_at)));
    const SharedBytes lost = leader.lost_batch(Offset(from), Offset(to), LeaderEpoch(0));
    ASSERT_TRUE(records::BatchView::parse(lost.view())->crc_ok());
    add(leader, history, given_up_at, kHistory);

    Transactions copier;
    add(copier, history, 0, from);
    const Bytes before = encoded(copier, from);
    copier.add(records::BatchView(lost.view()));
    ASSERT_EQ(encoded(copier, from), before) << "a cut undoes it";

    const Bytes saved = encoded(copier, to);
    FieldReader in(saved);
    Transactions restarted;
    restarted.decode(in, Offset(to));
    ASSERT_TRUE(in.ok());
    add(restarted, history, to, kHistory);
    ASSERT_EQ(restarted.stable_offset(Offset(kHistory)), leader.stable_offset(Offset(kHistory)));
    for (Offset each(0); each < Offset(kHistory); each = each + 1)
      ASSERT_EQ(restarted.aborted_between(each, each + 1), leader.aborted_between(each, each + 1))
          << each.value;
  }
}

}  // namespace
}  // namespace millrace::storage
