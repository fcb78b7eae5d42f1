#include "broker/lobby.h"

#include <array>

#include "base/log.h"
#include "broker/api/versions.h"
#include "broker/login_session.h"
#include "io/signal.h"
#include "protocol/framing.h"
#include "protocol/send_queue.h"

namespace millrace::broker {
namespace {

using protocol::ApiKey;

// Anybody may come this far, so what they can take is small: an ordinary message each, and a share of this.
constexpr size_t kOrdinaryMessage = 2048;
constexpr size_t kMostLargeBytes = 8 << 20;
// ApiVersions in a version that is not served, and again; the handshake; two for SCRAM; and some to spare.
constexpr int kMostMessages = 8;

io::Outgoing bare_frame(ByteView token) {
  io::Outgoing frame;
  append_big_endian(frame.bytes, static_cast<int32_t>(token.size()));
  frame.bytes.insert(frame.bytes.end(), token.begin(), token.end());
  return frame;
}

template <typename Message>
Result<Message> decode_request(ByteView frame, int16_t version) {
  if (version < Message::kMinVersion || version > Message::kMaxVersion) {
    return fail(Errc::unsupported, "it sent {} version {}, and versions {} to {} are served",
                name(Message::kApiKey), version, Message::kMinVersion, Message::kMaxVersion);
  }
  protocol::Reader reader(frame);
  MILLRACE_TRY(protocol::parse_request_header(reader, protocol::is_flexible<Message>(version)));
  return protocol::decode<Message>(reader.rest(), version);
}

}  // namespace

// One connection's way in.
class Lobby::Visit {
 public:
  Visit(Lobby& lobby, const Door& door, std::unique_ptr<io::Stream> stream)
      : lobby_(lobby), host_(lobby.host_), door_(door), stream_(std::move(stream)) {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { lobby_.large_bytes_ -= large_bytes_; }

  io::Task<Result<>> shake_hands() {
    Result<io::TlsSession> session = co_await door_.tls()->accept(std::move(stream_), time_left());
    if (!session) co_return fail(session.error().code == Errc::timed_out ? too_slow() : session.error());
    stream_ = std::move(session->stream);
    if (door_.sasl() || !session->peer_subject) co_return Result<>();
    Result<std::string> principal = door_.principal_of(*session->peer_subject);
    if (!principal) co_return fail(std::move(principal.error()));
    identity_.principal = std::move(*principal);
    co_return Result<>();
  }

  io::Task<Result<>> log_in() {
    identity_.login = std::make_shared<LoginSession>(door_, host_.runtime.clock, host_.runtime.random);
    stream_->watch([ready = ready_]() mutable { ready.notify(); });
    for (int count = 0; login().principal().empty(); ++count) {
      if (count == kMostMessages)
        co_return fail(Errc::malformed, "it sent {} requests and did not log in", count);
      const Result<Bytes> frame = co_await read_frame();
      Result<io::Outgoing> reply = frame ? answer(*frame) : fail(frame.error());
      if (!reply) co_return fail(std::move(reply.error()));
      if (login().refusal()) {
        farewell_ = std::move(*reply);
        co_return fail(*login().refusal());
      }
      if (Result<> sent = co_await send(std::move(*reply)); !sent) co_return sent;
    }
    stream_->unwatch();
    identity_.principal = login().principal();
    co_return Result<>();
  }

  // The wait slows down whoever guesses passwords, and clients that retry at once.
  io::Task<> see_off() {
    if (!farewell_) co_return;
    co_await io::sleep(io::Millis(host_.config.connection_failed_authentication_delay_ms));
    if (!farewell_->bytes.empty()) (void)co_await send(std::move(*farewell_));
  }

  void enter() {
    identity_.is_broker = door_.takes_for_broker(identity_.principal);
    host_.welcome(door_, std::move(stream_), std::move(identity_));
  }

  const std::string& principal() const { return identity_.principal; }

 private:
  LoginSession& login() const { return *identity_.login; }
  io::Duration time_left() const { return deadline_ - host_.runtime.clock.now(); }

  Error too_slow() const {
    return {Errc::timed_out, fmt::format("it did not {} within connections.max.login.ms ({})",
                                         identity_.login ? "log in" : "finish the TLS handshake",
                                         host_.config.connections_max_login_ms)};
  }

  metadata::ImagePtr image() const {
    const metadata::ImagePtr newest = host_.image();
    return newest ? newest : std::make_shared<const metadata::Image>();
  }

  Result<io::Outgoing> answer(ByteView frame) {
    if (bare_tokens_) {
      MILLRACE_TRY_VALUE(response, authenticate(frame));
      return login().refusal() ? io::Outgoing() : bare_frame(response.auth_bytes);
    }
    MILLRACE_TRY_VALUE(prefix, protocol::peek_request(frame));
    const auto [key, version, id] = prefix;
    if (key == ApiKey::sasl_handshake) {
      MILLRACE_TRY_VALUE(request, decode_request<protocol::SaslHandshakeRequest>(frame, version));
      bare_tokens_ = version == 0;
      return protocol::frame_response(id, login().shake_hands(request, version), version);
    }
    if (key == ApiKey::sasl_authenticate && login().is_under_way()) {
      MILLRACE_TRY_VALUE(request, decode_request<protocol::SaslAuthenticateRequest>(frame, version));
      MILLRACE_TRY_VALUE(response, authenticate(request.auth_bytes));
      return protocol::frame_response(id, response, version);
    }
    if (key == ApiKey::api_versions && !login().is_under_way()) {
      return answer_api_versions(frame, host_.config, *image());
    }
    if (login().is_under_way() || key == ApiKey::sasl_authenticate) {
      return fail(Errc::malformed, "it sent {} out of turn in its SASL login", name(key));
    }
    return fail(Errc::malformed, "it sent {} without logging in: set its security.protocol to {}", name(key),
                door_.tls() ? "SASL_SSL" : "SASL_PLAINTEXT");
  }

  // Clients give up for good on a refused login, and try another broker after a closed connection.
  Result<protocol::SaslAuthenticateResponse> authenticate(ByteView token) {
    protocol::SaslAuthenticateResponse response = login().authenticate(token, *image());
    if (login().refusal() && !host_.image() && !door_.is_own_user(login().claimed_user())) {
      return fail(Errc::not_found, "this broker is starting, and does not know the cluster's users yet");
    }
    return response;
  }

  // It reads nothing past the frame, so that what follows the login stays in the stream.
  io::Task<Result<Bytes>> read_frame() {
    std::array<uint8_t, sizeof(int32_t)> prefix{};
    Result<> outcome = co_await fill(prefix);
    if (outcome) outcome = make_room(prefix);
    if (!outcome) co_return fail(std::move(outcome.error()));
    Bytes frame(load_big_endian<uint32_t>(prefix.data()));
    if (Result<> filled = co_await fill(frame); !filled) co_return fail(std::move(filled.error()));
    co_return frame;
  }

  Result<> make_room(ByteView prefix) {
    const std::string_view start = as_text(prefix);
    if (start.starts_with("\x16\x03")) {
      return fail(Errc::malformed,
                  "it began TLS on a plaintext listener: set its security.protocol to "
                  "SASL_PLAINTEXT");
    }
    if (start == "GET " || start == "POST")
      return fail(Errc::malformed, "it sent HTTP, not Kafka's protocol");
    const auto size = load_big_endian<int32_t>(prefix.data());
    if (size < 0 || size > host_.config.sasl_server_max_receive_size) {
      return fail(Errc::malformed,
                  "it announced {} bytes before logging in, and sasl.server.max.receive.size allows {}", size,
                  host_.config.sasl_server_max_receive_size);
    }
    lobby_.large_bytes_ -= std::exchange(large_bytes_, 0);
    const auto bytes = static_cast<size_t>(size);
    if (bytes <= kOrdinaryMessage) return {};
    if (lobby_.large_bytes_ > 0 && lobby_.large_bytes_ + bytes > kMostLargeBytes) {
      return fail(Errc::no_space, "it announced {} bytes before logging in, as too many others have", size);
    }
    large_bytes_ = bytes;
    lobby_.large_bytes_ += bytes;
    return {};
  }

  io::Task<Result<>> fill(MutableBytes into) {
    while (!into.empty()) {
      const Result<size_t> count = stream_->read(into);
      if (!count) co_return fail(count.error());
      into = into.subspan(*count);
      if (*count == 0 && !co_await wait()) co_return fail(too_slow());
    }
    co_return Result<>();
  }

  io::Task<Result<>> send(io::Outgoing reply) {
    protocol::SendQueue sending;
    sending.push(std::move(reply));
    while (true) {
      if (Result<> sent = sending.flush(*stream_); !sent || sending.empty()) co_return sent;
      if (!co_await wait()) co_return fail(too_slow());
    }
  }

  io::Task<bool> wait() {
    const io::Duration left = time_left();
    if (left <= io::Duration()) co_return false;
    co_await ready_.wait(left);
    co_return true;
  }

  Lobby& lobby_;
  const Host& host_;
  const Door& door_;
  const io::Instant deadline_ = host_.runtime.clock.now() + io::Millis(host_.config.connections_max_login_ms);
  std::unique_ptr<io::Stream> stream_;
  io::Signal ready_;
  Identity identity_;
  bool bare_tokens_ = false;
  size_t large_bytes_ = 0;                // Its part of the lobby's.
  std::optional<io::Outgoing> farewell_;  // The answer to a refused login.
};

io::Task<> Lobby::vet(const Door& door, std::unique_ptr<io::Stream> stream) {
  const std::string peer = stream->peer_address().to_string();
  Visit visit(*this, door, std::move(stream));
  io::LogLimiter* limiter = &host_.logs.handshakes;
  Result<> outcome;
  if (door.tls()) outcome = co_await visit.shake_hands();
  if (outcome && door.sasl()) {
    outcome = co_await visit.log_in();
    const bool guessed = !outcome && outcome.error().code == Errc::authentication_failed;
    limiter = guessed ? &host_.logs.passwords : &host_.logs.others;
  }
  if (outcome) {
    log::debug("{} has connected from {} to {}", visit.principal(), peer, door.listener().name);
    co_return visit.enter();
  }
  if (outcome.error().code != Errc::connection_closed) {
    limiter->warn("refusing the connection from {} to {}: {}", peer, door.listener().name,
                  outcome.error().message);
  }
  co_await visit.see_off();
}

}  // namespace millrace::broker
