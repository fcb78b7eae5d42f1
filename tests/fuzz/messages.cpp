// Every generated codec, in every version. The input is a message's number, a version and a body.

#include "base/check.h"
#include "fuzz/samples.h"
#include "fuzz/targets.h"
#include "protocol/framing.h"
#include "unit/protocol/sample.h"

namespace millrace::fuzz {
namespace {

using protocol::Message;

// What was read once is written in a form that reads the same.
template <Message M>
void round_trip(ByteView body, int16_t version) {
  const Result<M> message = protocol::decode<M>(body, version);
  if (!message) return;
  const Bytes written = protocol::to_bytes(*message, version);
  const Result<M> again = protocol::decode<M>(written, version);
  MILLRACE_CHECK(again && protocol::to_bytes(*again, version) == written);
}

template <Message M>
Bytes sample_of(int16_t version) {
  M message;
  protocol::Sampler().fill(message);
  return protocol::to_bytes(message, version);
}

struct MessageKind {
  int16_t min_version;
  int16_t max_version;
  void (*round_trip)(ByteView, int16_t);
  Bytes (*sample)(int16_t);
  std::optional<protocol::ApiKey> request_key;
  int16_t first_flexible_version;
};

const std::vector<MessageKind>& message_kinds() {
  static const auto kinds = [] {
    std::vector<MessageKind> all;
    protocol::for_each_message([&]<Message M>(const char*, const M&) {
      all.push_back(
          {M::kMinVersion, M::kMaxVersion, round_trip<M>, sample_of<M>, {}, M::kFirstFlexibleVersion});
      if constexpr (requires { typename M::Response; }) all.back().request_key = M::kApiKey;
    });
    MILLRACE_CHECK(all.size() <= UINT8_MAX + 1);
    return all;
  }();
  return kinds;
}

void decode_message(ByteView input) {
  if (input.size() < 2) return;
  const MessageKind& kind = message_kinds()[input[0] % message_kinds().size()];
  const int versions = kind.max_version - kind.min_version + 1;
  kind.round_trip(input.subspan(2), static_cast<int16_t>(kind.min_version + input[1] % versions));
}

std::vector<Bytes> message_seeds() {
  std::vector<Bytes> seeds;
  for (const MessageKind& kind : message_kinds()) {
    for (int16_t version = kind.min_version; version <= kind.max_version; ++version) {
      Bytes& seed = seeds.emplace_back(kind.sample(version));
      seed.insert(seed.begin(), {static_cast<uint8_t>(&kind - message_kinds().data()),
                                 static_cast<uint8_t>(version - kind.min_version)});
    }
  }
  return seeds;
}

}  // namespace

std::vector<Bytes> sample_requests() {
  std::vector<Bytes> requests;
  for (const MessageKind& kind : message_kinds()) {
    if (!kind.request_key) continue;
    for (const int16_t version : {kind.min_version, kind.max_version}) {
      const protocol::RequestHeader header{std::to_underlying(*kind.request_key), version, 1, "fuzz"};
      Bytes& request = requests.emplace_back(protocol::to_bytes(
          header, protocol::detail::request_header_version(version >= kind.first_flexible_version)));
      std::ranges::copy(kind.sample(version), std::back_inserter(request));
    }
  }
  return requests;
}

Target messages_target() { return {"messages", decode_message, message_seeds}; }

}  // namespace millrace::fuzz
