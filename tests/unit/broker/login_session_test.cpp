#include "broker/login_session.h"

#include <gtest/gtest.h>

namespace millrace::broker {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using protocol::ApiKey;
using protocol::ErrorCode;

class Renewal : public testing::Test, protected io::Clock, protected io::Random {
 protected:
  io::Instant now() const override { return now_; }
  int64_t wall_ms() const override { return 0; }
  uint64_t next() override { return 1; }

  ErrorCode shake_hands(int16_t version = 1) { return session_.shake_hands({"PLAIN"}, version).error_code; }

  void log_in() {
    ASSERT_EQ(shake_hands(), ErrorCode::none);
    ASSERT_EQ(session_.authenticate(as_bytes("\0ann\0pencil"sv), metadata::Image()).session_lifetime_ms,
              60'000);
  }

  io::Instant now_;
  const config::BrokerConfig config_;
  const config::Listener listener_{
      .name = "SASL",
      .security = {.sasl = config::SaslSettings{{config::Mechanism::plain}, {{"ann", "pencil"}}, 60'000}}};
  const Door door_ = Door::open(config_, listener_, *this).value();
  LoginSession session_{door_, *this, *this};
};

TEST_F(Renewal, GivesAWholeNewLifetimeEvenAfterTheOldOneEnded) {
  for (int round = 0; round < 2; ++round) {
    log_in();
    now_ += 60s;
    EXPECT_TRUE(session_.permit(ApiKey::fetch));
    now_ += 1ms;
    EXPECT_FALSE(session_.permit(ApiKey::fetch));
    EXPECT_FALSE(session_.permit(ApiKey::sasl_authenticate));
    EXPECT_TRUE(session_.permit(ApiKey::sasl_handshake));
  }
}

TEST_F(Renewal, IsTurnedDownTooSoonAfterTheLastOrInBareFramesAndTheLoginStands) {
  log_in();
  EXPECT_EQ(shake_hands(0), ErrorCode::illegal_sasl_state);
  log_in();
  now_ += 999ms;
  EXPECT_EQ(shake_hands(), ErrorCode::illegal_sasl_state);
  EXPECT_TRUE(session_.permit(ApiKey::fetch));
  now_ += 1ms;
  log_in();
}

TEST_F(Renewal, ThatFailsEndsTheLoginThatStillHadTime) {
  log_in();
  shake_hands();
  session_.authenticate(as_bytes("\0ann\0guess"sv), metadata::Image());
  for (const ApiKey key : {ApiKey::fetch, ApiKey::sasl_handshake, ApiKey::sasl_authenticate}) {
    EXPECT_FALSE(session_.permit(key));
  }
}

}  // namespace
}  // namespace millrace::broker
