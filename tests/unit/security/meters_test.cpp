#include "security/meters.h"

#include <gtest/gtest.h>

namespace millrace::security {
namespace {

using namespace std::chrono_literals;

constexpr io::Instant kStart{};
constexpr io::Duration kCredit = 10s;

QuotaEntity client_named(size_t number) {
  return {.client_naming = Naming::named, .client_id = std::to_string(number)};
}

TEST(Meter, AllowsABurstOfTheCreditAndThenHoldsToTheRate) {
  Meter meter;
  EXPECT_EQ(meter.charge(kStart, 10s, kCredit), 0s);
  EXPECT_EQ(meter.charge(kStart, 2s, kCredit), 2s);
  EXPECT_EQ(meter.charge(kStart + 2s, 1s, kCredit), 1s);
  EXPECT_EQ(meter.charge(kStart + 5s, 1s, kCredit), 0s);
}

TEST(Meter, SavesUpNoMoreThanTheCredit) {
  Meter meter;
  meter.charge(kStart, 1s, kCredit);
  EXPECT_EQ(meter.charge(kStart + 1h, 13s, kCredit), 3s);
}

TEST(Meter, OwesAtMostADay) {
  Meter meter;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(meter.charge(kStart, io::Duration::max(), kCredit), 24h);
}

TEST(Meters, RememberADebtThatNobodyHoldsUntilItIsRested) {
  Meters meters;
  meters.find({QuotaKind::fetch_bytes, client_named(1)}, kStart, kCredit)->charge(kStart, 70s, kCredit);
  const auto wait_at = [&](QuotaKind kind, io::Instant now) {
    return meters.find({kind, client_named(1)}, now, kCredit)->charge(now, 0s, kCredit);
  };
  EXPECT_EQ(wait_at(QuotaKind::fetch_bytes, kStart + 20s), 40s);
  EXPECT_EQ(wait_at(QuotaKind::produce_bytes, kStart + 20s), 0s);
  const auto held = meters.find({QuotaKind::fetch_bytes, client_named(2)}, kStart + 100s, kCredit);
  EXPECT_EQ(meters.size(), 1U);
  EXPECT_EQ(meters.find({QuotaKind::fetch_bytes, client_named(2)}, kStart + 200s, kCredit), held);
}

TEST(Meters, MakeNewcomersShareOnePastTheLimit) {
  Meters meters;
  const auto find = [&](size_t number) {
    return meters.find({QuotaKind::fetch_bytes, client_named(number)}, kStart, kCredit);
  };
  for (size_t number = 0; number < Meters::kMostMeters; ++number) find(number);
  EXPECT_EQ(find(Meters::kMostMeters), find(Meters::kMostMeters + 1));
  EXPECT_NE(find(0), find(Meters::kMostMeters));
  EXPECT_EQ(meters.size(), Meters::kMostMeters + 1);
}

}  // namespace
}  // namespace millrace::security
