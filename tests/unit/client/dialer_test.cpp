#include "client/dialer.h"

#include <list>

#include <gtest/gtest.h>

#include "client/requests.h"
#include "protocol/describe_acls.h"
#include "protocol/sasl_authenticate.h"
#include "protocol/sasl_handshake.h"
#include "sim/network.h"
#include "sim/world.h"

namespace millrace::client {
namespace {

using namespace std::chrono_literals;
using protocol::ApiKey;
using protocol::DescribeAclsRequest;

const config::Login kAnn{config::Mechanism::plain, "ann", "open sesame"};
const Settings kAsAnn{{"security.protocol", "SASL_PLAINTEXT"},
                      {"sasl.mechanism", "PLAIN"},
                      {"sasl.username", kAnn.user},
                      {"sasl.password", kAnn.password}};

// Treats logins and throttles as Kafka does, knows only PLAIN, and has DescribeAcls for its work.
struct Broker {
  struct Peer {
    std::unique_ptr<io::Stream> stream;
    protocol::FrameReader reader{{.max_size = 10'000, .name = "the limit"}};
    protocol::SendQueue replies;
    int logins = 0;
    io::Instant expiry = io::Instant::min();
    io::Instant renewed = io::Instant::min();
    io::Timer muted;
    io::Timer hanging_up;
  };

  explicit Broker(sim::SimWorld& world) : world(world) {
    listener->accept([this](std::unique_ptr<io::Stream> stream) {
      Peer& peer = peers.emplace_back(std::move(stream));
      peer.stream->watch([this, &peer] { serve(peer); });
    });
  }

  void hang_up(Peer& peer) {
    peer.hanging_up.start(10ms, [&peer] { peer.stream.reset(); });
  }

  void serve(Peer& peer) {
    while (!is_frozen && !peer.muted.pending() && !peer.hanging_up.pending()) {
      const Result<SharedBytes> frame = peer.reader.next(*peer.stream, buffer);
      if (!frame || frame->empty()) break;
      answer(peer, frame->view());
    }
    std::ignore = peer.replies.flush(*peer.stream);
  }

  void answer(Peer& peer, ByteView frame) {
    const auto [key, version, id] = protocol::peek_request(frame).value();
    const auto reply = [&](const auto& response) {
      peer.replies.push(protocol::frame_response(id, response, version));
    };
    if (wants_tls) peer.replies.push({.bytes = {0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 0x0a}});
    if (wants_tls || is_full) return hang_up(peer);
    if (key == ApiKey::api_versions) {
      protocol::ApiVersionsResponse served;
      for (const ApiKey api : {ApiKey::sasl_handshake, ApiKey::describe_acls})
        served.api_keys.push_back({std::to_underlying(api), 1, 1});
      reply(served);
    } else if (key == ApiKey::sasl_handshake) {
      reply(protocol::SaslHandshakeResponse{shake_hands(peer, as_text(frame)), {"PLAIN"}});
    } else if (key == ApiKey::sasl_authenticate) {
      if (!as_text(frame).ends_with(password)) {
        reply(protocol::SaslAuthenticateResponse{ErrorCode::sasl_authentication_failed, "no"});
        return hang_up(peer);
      }
      ++peer.logins;
      peer.expiry = lifetime > 0ms ? world.now() + lifetime : io::Instant::max();
      reply(protocol::SaslAuthenticateResponse{.session_lifetime_ms = lifetime.count()});
    } else if (wants_login && world.now() >= peer.expiry) {
      hang_up(peer);
    } else {
      const io::Millis delay = std::exchange(throttle, 0ms);
      reply(protocol::DescribeAclsResponse{.throttle_time_ms = static_cast<int32_t>(delay.count()),
                                           .error_message = std::to_string(++worked)});
      if (delay > 0ms) peer.muted.start(delay, [this, &peer] { serve(peer); });
    }
  }

  ErrorCode shake_hands(Peer& peer, std::string_view frame) {
    if (!wants_login || world.now() - 1s < peer.renewed) return ErrorCode::illegal_sasl_state;
    if (peer.logins > 0) peer.renewed = world.now();
    return frame.ends_with("PLAIN") ? ErrorCode::none : ErrorCode::unsupported_sasl_mechanism;
  }

  sim::SimWorld& world;
  std::unique_ptr<io::Listener> listener = world.runtime().network.listen({"127.0.0.1", 0}).value();
  protocol::ReceiveBuffer buffer;
  std::list<Peer> peers;
  bool wants_login = true;
  bool wants_tls = false;
  bool is_frozen = false;
  bool is_full = false;
  std::string password = kAnn.password;
  io::Millis lifetime{};
  io::Millis throttle{};  // For the next answer.
  int worked = 0;
};

struct Dialling : testing::Test {
  Result<std::unique_ptr<io::Stream>> dial(io::Duration timeout) {
    dialer = make_dialer(world.network(), world, world, nullptr, kAnn);
    return world.wait(dialer->connect(address, timeout));
  }

  const Context& configure(Settings given) {
    given.emplace("bootstrap.servers", address.to_string());
    const ClientSettings settings = ClientSettings::parse(given).value();
    dialer = settings.protection().dialer(world.network(), world, world).value();
    return context.emplace(world, world, *dialer, settings, world.network());
  }

  std::shared_ptr<Channel> open() { return world.wait(Channel::open(configure(kAsAnn), address)).value(); }

  // With as many tries as a client makes.
  ClientError error_of(const Settings& given) {
    Cluster cluster(configure(given), false);
    Attempts attempts(*context);
    const auto code_of = [](const auto& response) { return response.error_code; };
    return world.wait(ask(cluster, AnyBroker(), DescribeAclsRequest(), attempts, code_of)).error();
  }

  void expect_rejection(const Settings& given, ErrorCode code, std::string_view words) {
    const io::Instant began = world.now();
    const ClientError error = error_of(given);
    EXPECT_EQ(error.kind(), Kind::refused) << error.what();
    EXPECT_EQ(error.broker_code(), std::to_underlying(code));
    EXPECT_TRUE(std::string_view(error.what()).contains(words)) << error.what();
    EXPECT_FALSE(std::string_view(error.what()).contains(kAnn.password));
    EXPECT_LT(world.now() - began, 2s);
  }

  sim::SimWorld world;
  Broker broker{world};
  const io::Address address = broker.listener->address();
  std::unique_ptr<io::Network> dialer;
  std::optional<Context> context;
};

TEST_F(Dialling, AClosedPortIsStillARefusal) {
  broker.listener.reset();
  EXPECT_EQ(dial(1s).error().code, Errc::connection_refused);
}

TEST_F(Dialling, TheTimeoutCoversTheLogin) {
  broker.is_frozen = true;
  const io::Instant began = world.now();
  EXPECT_EQ(dial(3s).error().code, Errc::timed_out);
  EXPECT_NEAR((world.now() - began) / 1ms, 3000, 50);
}

TEST_F(Dialling, AWrongPasswordIsTriedOnce) {
  broker.password = "another";
  expect_rejection(kAsAnn, ErrorCode::sasl_authentication_failed, "the login of 'ann' with PLAIN failed: no");
  EXPECT_EQ(broker.peers.size(), 1);
}

TEST_F(Dialling, ASilentAddressDoesNotHideAWrongPassword) {
  broker.password = "another";
  Broker silent(world);
  silent.is_frozen = true;
  Settings given = kAsAnn;
  given["bootstrap.servers"] = silent.listener->address().to_string() + "," + address.to_string();
  expect_rejection(given, ErrorCode::sasl_authentication_failed, "sasl.password");
}

TEST_F(Dialling, AnotherMechanismNamesThoseOnOffer) {
  Settings given = kAsAnn;
  given.erase("sasl.mechanism");
  expect_rejection(given, ErrorCode::unsupported_sasl_mechanism, "does not offer SCRAM-SHA-256, only PLAIN");
}

TEST_F(Dialling, AMissingLoginNamesTheSetting) {
  expect_rejection({}, ErrorCode::illegal_sasl_state, "with PLAIN; set security.protocol=SASL_PLAINTEXT");
}

TEST_F(Dialling, AnUnwantedLoginNamesTheSetting) {
  broker.wants_login = false;
  expect_rejection(kAsAnn, ErrorCode::illegal_sasl_state, "security.protocol=PLAINTEXT");
}

TEST_F(Dialling, MissingTlsNamesTheSetting) {
  broker.wants_tls = true;
  expect_rejection({}, ErrorCode::none, "speaks only TLS; set security.protocol=SSL");
  expect_rejection(kAsAnn, ErrorCode::none, "speaks only TLS; set security.protocol=SASL_SSL");
}

TEST_F(Dialling, ABrokerThatOnlyHangsUpIsTriedAgain) {
  broker.is_full = true;
  EXPECT_EQ(error_of({}).kind(), Kind::unreachable);
  EXPECT_EQ(error_of(kAsAnn).kind(), Kind::unreachable);
}

TEST_F(Dialling, PipelinedRequestsKeepTheirOrderThroughRenewals) {
  for (const io::Millis lifetime : {300ms, 2000ms}) {
    broker.lifetime = lifetime;
    const auto channel = open();
    int expected = broker.worked;
    for (int round = 0; round < 100; ++round) {
      std::vector<io::Task<Outcome<Reply<protocol::DescribeAclsResponse>>>> calls;
      for (uint64_t left = 1 + world.below(5); left > 0; --left)
        calls.push_back(channel->call(DescribeAclsRequest()));
      for (auto& call : calls) {
        const auto reply = world.wait(std::move(call));
        ASSERT_TRUE(reply) << reply.error().what();
        EXPECT_EQ(reply->body.error_message, std::to_string(++expected));
      }
      world.run_for(io::Millis(world.below(round % 10 == 0 ? 5000 : 400)));
    }
    EXPECT_GT(broker.peers.back().logins, 10);
  }
}

TEST_F(Dialling, ALoginThatDoesNotLapseIsMadeOnce) {
  const auto channel = open();
  world.run_for(24h);
  EXPECT_TRUE(world.wait(channel->call(DescribeAclsRequest())));
  EXPECT_EQ(broker.peers.back().logins, 1);
}

TEST_F(Dialling, ARenewalThatIsRefusedFailsWhatWaitsForIt) {
  broker.lifetime = 2s;
  const auto channel = open();
  broker.password = "another";
  world.run_for(3s);
  auto first = channel->call(DescribeAclsRequest());
  EXPECT_EQ(world.wait(channel->call(DescribeAclsRequest())).error().kind(), Kind::refused);
  EXPECT_EQ(world.wait(std::move(first)).error().kind(), Kind::refused);
  EXPECT_EQ(broker.worked, 0);
}

TEST_F(Dialling, AThrottleIsNoTimeout) {
  const auto channel = open();
  broker.throttle = 5min;
  auto first = channel->call(DescribeAclsRequest());
  auto unread = channel->call(DescribeAclsRequest());
  EXPECT_TRUE(world.wait(std::move(first)));
  auto held = channel->call(DescribeAclsRequest());
  EXPECT_TRUE(world.wait(std::move(unread)));
  EXPECT_TRUE(world.wait(std::move(held)));
}

TEST_F(Dialling, ALoginThatLapsesDuringAThrottleIsRenewedAfterIt) {
  broker.lifetime = 2s;
  const auto channel = open();
  broker.throttle = 5min;
  EXPECT_TRUE(world.wait(channel->call(DescribeAclsRequest())));
  EXPECT_TRUE(world.wait(channel->call(DescribeAclsRequest())));
}

TEST_F(Dialling, SilenceAfterAThrottleIsATimeout) {
  const auto channel = open();
  broker.throttle = 1min;
  EXPECT_TRUE(world.wait(channel->call(DescribeAclsRequest())));
  broker.is_frozen = true;
  const io::Instant began = world.now();
  EXPECT_EQ(world.wait(channel->call(DescribeAclsRequest())).error().kind(), Kind::unreachable);
  EXPECT_NEAR((world.now() - began) / 1s, 90, 1);
}

}  // namespace
}  // namespace millrace::client
