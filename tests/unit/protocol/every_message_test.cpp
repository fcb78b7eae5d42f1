#include <random>

#include <gtest/gtest.h>

#include "unit/protocol/sample.h"

namespace millrace::protocol {
namespace {

// One message in one version, with the type erased so that the tests are compiled once.
struct Case {
  std::string_view name;
  int16_t version;
  Bytes sample;
  Result<Bytes> (*recode)(ByteView, int16_t);
};

template <Message M>
Result<Bytes> recode(ByteView bytes, int16_t version) {
  MILLRACE_TRY_VALUE(message, decode<M>(bytes, version));
  return to_bytes(message, version);
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for_each_message([&]<Message M>(const char*, M message) {
    Sampler().fill(message);
    for (int16_t version = M::kMinVersion; version <= M::kMaxVersion; ++version) {
      cases.push_back({M::kName, version, to_bytes(message, version), recode<M>});
    }
  });
  return cases;
}

TEST(EveryMessage, SurvivesARoundTrip) {
  for (const Case& each : all_cases()) {
    EXPECT_EQ(each.recode(each.sample, each.version).value(), each.sample)
        << each.name << " v" << each.version;
  }
}

TEST(EveryMessage, IsRefusedWhenCutAtAnyByte) {
  for (const Case& each : all_cases()) {
    for (size_t size = 0; size < each.sample.size(); ++size) {
      // A copy, so that the sanitizer sees a read past the cut.
      const Bytes cut = millrace::to_bytes(ByteView(each.sample).first(size));
      const Result<Bytes> outcome = each.recode(cut, each.version);
      ASSERT_FALSE(outcome) << each.name << " v" << each.version << " cut at " << size;
      ASSERT_EQ(outcome.error().code, Errc::malformed);
    }
  }
}

TEST(EveryMessage, IsRefusedOrStableWhenDamaged) {
  std::mt19937 random(1);
  for (const Case& each : all_cases()) {
    for (size_t position = 0; position < each.sample.size(); ++position) {
      for (const auto byte : {uint8_t{0}, uint8_t{0x7f}, uint8_t{0xff}, static_cast<uint8_t>(random())}) {
        Bytes damaged = each.sample;
        damaged[position] = byte;
        if (const Result<Bytes> accepted = each.recode(damaged, each.version)) {
          ASSERT_EQ(each.recode(*accepted, each.version).value(), *accepted)
              << each.name << " v" << each.version;
        }
      }
    }
  }
}

}  // namespace
}  // namespace millrace::protocol
