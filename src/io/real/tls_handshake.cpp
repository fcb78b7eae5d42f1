#include "io/real/tls_handshake.h"

#include <array>
#include <tuple>

#include <openssl/x509v3.h>

#include "base/log.h"
#include "io/real/tls_names.h"
#include "io/real/tls_stream.h"
#include "io/signal.h"

namespace millrace::io::tls {
namespace {

// Waits for a stream, within one limit for the whole handshake.
class Patience {
 public:
  explicit Patience(Duration limit) : limit_(limit) {
    timer_.start(limit, [this] { changed_.notify(); });
  }

  void watch(Stream& stream) {
    stream.watch([changed = changed_]() mutable { changed.notify(); });
  }

  Task<Result<>> wait() {
    if (timer_.pending()) {
      co_await changed_.wait();
      co_return Result<>();
    }
    co_return fail(Errc::timed_out, "the TLS handshake did not finish in {} ms",
                   std::chrono::duration_cast<Millis>(limit_).count());
  }

 private:
  Duration limit_;
  Signal changed_;
  Timer timer_;
};

Task<Result<>> shake_hands(TlsStream& stream, Patience& patience) {
  patience.watch(stream);
  while (true) {
    Result<bool> done = stream.shake_hands();
    if (!done) co_return fail(std::move(done.error()));
    if (*done) break;
    if (Result<> waited = co_await patience.wait(); !waited) co_return waited;
  }
  stream.unwatch();
  co_return Result<>();
}

// A certificate that fails its check fails the handshake, so any that is there is verified.
TlsSession session_of(std::unique_ptr<TlsStream> stream) {
  const X509* peer = SSL_get0_peer_certificate(stream->ssl());
  TlsSession session{std::move(stream)};
  if (peer != nullptr) session.peer_subject = spell(X509_get_subject_name(peer));
  return session;
}

// Clients know a TLS listener by this alert. Their request is read first: closing on it would reset them.
void turn_away(Stream& stream) {
  std::array<uint8_t, 1024> request;
  constexpr std::array<uint8_t, 7> kAlert{
      SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, SSL_AD_UNEXPECTED_MESSAGE};
  const ByteView alert = kAlert;
  if (stream.read(request)) std::ignore = stream.write(std::span(&alert, 1), false);
}

Result<> aim_at(SSL* ssl, std::string host, bool verify_host) {
  if (host.ends_with('.')) host.pop_back();
  const bool is_address =
      Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free>(a2i_IPADDRESS(host.c_str())) != nullptr;
  // Only a name may be announced. One that cannot be is no reason to give up.
  if (!is_address) SSL_set_tlsext_host_name(ssl, host.c_str());
  if (!verify_host) return {};
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl);
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // To OpenSSL an empty name means any host, and one that begins with a dot any within that domain.
  const bool set = is_address ? X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 1
                              : !host.empty() && !host.starts_with('.') &&
                                    X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) == 1;
  if (!set) return fail(Errc::tls_failure, "no certificate can be for the host \"{}\"", log::printable(host));
  return {};
}

}  // namespace

Task<Result<TlsSession>> accept(std::shared_ptr<SSL_CTX> context, std::unique_ptr<Stream> stream,
                                Duration timeout) {
  // OpenSSL's state is made once the peer has spoken, so that a silent connection costs little.
  Patience patience(timeout);
  patience.watch(*stream);
  std::array<uint8_t, 4> first{};
  Result<size_t> count = stream->read(first);
  for (; count && *count == 0; count = stream->read(first)) {
    if (Result<> waited = co_await patience.wait(); !waited) co_return fail(std::move(waited.error()));
  }
  if (!count) co_return fail(std::move(count.error()));
  stream->unwatch();
  const ByteView greeting = std::span(first).first(*count);
  if (Result<> checked = check_greeting(greeting); !checked) {
    turn_away(*stream);
    co_return fail(std::move(checked.error()));
  }

  auto secured = TlsStream::make(std::move(stream), context.get(), greeting, "");
  if (!secured) co_return fail(std::move(secured.error()));
  SSL_set_accept_state((*secured)->ssl());
  Result<> shaken = co_await shake_hands(**secured, patience);
  if (shaken) co_return session_of(std::move(*secured));
  if (shaken.error().code != Errc::connection_closed) co_return fail(std::move(shaken.error()));
  co_return fail(Errc::tls_failure,
                 "it left in the middle of the handshake, and may not trust our certificate");
}

Task<Result<TlsSession>> connect(std::shared_ptr<SSL_CTX> context, std::unique_ptr<Stream> stream,
                                 std::string host, bool verify_host, Duration timeout) {
  Patience patience(timeout);
  auto secured = TlsStream::make(std::move(stream), context.get(), {}, host);
  if (!secured) co_return fail(std::move(secured.error()));
  SSL_set_connect_state((*secured)->ssl());
  if (Result<> aimed = aim_at((*secured)->ssl(), host, verify_host); !aimed)
    co_return fail(std::move(aimed.error()));
  Result<> shaken = co_await shake_hands(**secured, patience);
  if (shaken) co_return session_of(std::move(*secured));
  if (shaken.error().code != Errc::connection_closed) co_return fail(std::move(shaken.error()));
  // A broker that is stopping or full does the same, so these are worth another try.
  if ((*secured)->heard_from_peer())
    co_return fail(Errc::connection_closed, "it closed the connection in the middle of the TLS handshake");
  co_return fail(Errc::connection_closed,
                 "it closed the connection without answering TLS, as a plaintext listener does: check the "
                 "port and security.protocol");
}

}  // namespace millrace::io::tls
