// A whole simulated broker, sent a connection's requests. The first byte picks the listener, and whether the
// parts are frames or bare bytes.

#include "broker/broker.h"

#include "base/check.h"
#include "config/load.h"
#include "fuzz/samples.h"
#include "fuzz/targets.h"
#include "protocol/add_partitions_to_txn.h"
#include "protocol/consumer_group_heartbeat.h"
#include "protocol/create_topics.h"
#include "protocol/end_txn.h"
#include "protocol/fetch.h"
#include "protocol/find_coordinator.h"
#include "protocol/framing.h"
#include "protocol/init_producer_id.h"
#include "protocol/join_group.h"
#include "protocol/offset_commit.h"
#include "protocol/produce.h"
#include "protocol/sasl_authenticate.h"
#include "protocol/sasl_handshake.h"
#include "records/builder.h"
#include "sim/network.h"
#include "sim/world.h"

namespace millrace::fuzz {
namespace {

constexpr uint8_t kLogsIn = 1;
constexpr uint8_t kBareBytes = 2;
constexpr size_t kMostParts = 12;

// The logged-in user has no ACLs, so that its requests take the paths of denial.
const config::BrokerConfig& small_config() {
  static const auto loaded = config::load(
      {.overrides = {"log.dirs=/data", "listeners=PLAINTEXT://127.0.0.1:1,SASL_PLAINTEXT://127.0.0.1:2",
                     "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256",
                     ("listener.name.sasl_plaintext.plain.sasl.jaas.config="
                      R"(org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="pw";)"),
                     "authorizer.class.name=acl", "super.users=User:ANONYMOUS", "max.partitions=100",
                     "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
                     "group.initial.rebalance.delay.ms=0", "log.dir.reserve.bytes=0"}});
  MILLRACE_CHECK(loaded.has_value());
  return loaded->config;
}

template <typename T, typename Begin>
T on_control(sim::SimWorld& world, io::Scope& scope, Begin begin) {
  return world.wait(io::ask<T>(world.runtime().control,
                               [&](io::Promise<T> promise) { scope.spawn(begin(), std::move(promise)); }));
}

// False once the broker has closed the connection.
bool send_and_drain(sim::SimWorld& world, io::Stream& stream, ByteView bytes) {
  std::array<uint8_t, 4096> ignored{};
  for (int turn = 0; turn < 1000; ++turn) {
    const Result<size_t> sent = bytes.empty() ? 0 : stream.write({&bytes, 1}, false);
    if (!sent) return false;
    bytes = bytes.subspan(*sent);
    world.run_for(io::Millis(bytes.empty() ? 50 : 1));
    const Result<size_t> received = stream.read(ignored);
    if (!received) return false;
    if (*sent == 0 && *received == 0) break;
  }
  return true;
}

void serve_connection(ByteView input) {
  sim::SimWorld world(1, 2);
  broker::Broker broker(world.runtime(), small_config());
  io::Scope scope;
  MILLRACE_CHECK(on_control<Result<>>(world, scope, [&] { return broker.start(); }).has_value());
  if (const auto stream =
          world.wait(world.network().connect(broker.addresses()[input[0] & kLogsIn], io::Millis(1000)))) {
    std::vector<ByteView> parts = parts_of(input.subspan(1));
    parts.resize(std::min(parts.size(), kMostParts));
    for (const ByteView part : parts) {
      Bytes frame;
      if ((input[0] & kBareBytes) == 0) append_big_endian(frame, static_cast<int32_t>(part.size()));
      frame.insert(frame.end(), part.begin(), part.end());
      if (!send_and_drain(world, **stream, frame)) break;
    }
  }
  // No request may leave a log that cannot be closed.
  MILLRACE_CHECK(on_control<bool>(world, scope, [&] { return broker.stop(); }));
  world.drop_pending();
}

template <typename Request>
Bytes part_of(const Request& request, int16_t version) {
  return to_bytes(
      ByteView(protocol::frame_request(1, "fuzz", request, version).bytes).subspan(sizeof(int32_t)));
}

std::vector<Bytes> conversations(const Bytes& create) {
  using namespace protocol;
  const auto find = [](int8_t type) {
    return part_of(FindCoordinatorRequest{.key = "text", .key_type = type}, 1);
  };
  const SharedBytes batch = records::BatchBuilder().add(0, as_bytes("k"), as_bytes("v")).build();
  ProduceRequest produce{.acks = -1, .timeout_ms = 10};
  produce.topic_data.push_back({.name = "text", .partition_data = {{0, batch.view()}}});
  FetchRequest fetch{.session_epoch = 0,
                     .topics = {{.topic = "text", .partitions = {{.partition_max_bytes = 99}}}}};
  const JoinGroupRequest join{.group_id = "text",
                              .session_timeout_ms = 10'000,
                              .protocol_type = "consumer",
                              .protocols = {{"range", Bytes(10)}}};
  const OffsetCommitRequest commit{.group_id = "text", .topics = {{.name = "text", .partitions = {{}}}}};
  ConsumerGroupHeartbeatRequest beat{
      .group_id = "text", .member_id = "m", .rebalance_timeout_ms = 1000, .subscribed_topic_regex = "t.*"};
  beat.topic_partitions.emplace();
  const InitProducerIdRequest init{.transactional_id = "text", .transaction_timeout_ms = 1000};
  const AddPartitionsToTxnRequest add{.v3_and_below_transactional_id = "text",
                                      .v3_and_below_topics = {{"text", {0}}}};
  return {joined(0, {create, part_of(produce, 9), part_of(fetch, 12), part_of(fetch, 7)}),
          joined(0, {create, find(0), part_of(commit, 8), part_of(join, 3)}),
          joined(0, {create, find(0), part_of(beat, 1)}),
          joined(0, {create, find(1), part_of(init, 1), part_of(add, 3),
                     part_of(EndTxnRequest{.transactional_id = "text", .committed = true}, 3)})};
}

std::vector<Bytes> connection_seeds() {
  using namespace protocol;
  using namespace std::string_view_literals;
  const Bytes create = part_of(CreateTopicsRequest{.topics = {{"text", 2, 1}}, .timeout_ms = 1000}, 5);
  const Bytes token = to_bytes(as_bytes("\0ann\0pw"sv));
  const Bytes handshake = part_of(SaslHandshakeRequest{"PLAIN"}, 1);
  const Bytes authenticate = part_of(SaslAuthenticateRequest{token}, 1);
  std::vector<Bytes> seeds = conversations(create);
  seeds.push_back(joined(kLogsIn, {part_of(SaslHandshakeRequest{"PLAIN"}, 0), token, create}));
  seeds.push_back(joined(kLogsIn, {handshake, authenticate, handshake, authenticate}));
  seeds.push_back(joined(
      kLogsIn, {part_of(SaslHandshakeRequest{"SCRAM-SHA-256"}, 0), to_bytes(as_bytes("n,,n=ann,r=x"))}));
  seeds.push_back(joined(kBareBytes, {to_bytes(as_bytes("\x16\x03\x01\x02\x00"sv))}));
  for (const Bytes& request : sample_requests()) {
    seeds.push_back(joined(0, {create, request}));
    seeds.push_back(joined(kLogsIn, {handshake, authenticate, request}));
  }
  return seeds;
}

}  // namespace

Target broker_target() { return {"broker", serve_connection, connection_seeds}; }

}  // namespace millrace::fuzz
