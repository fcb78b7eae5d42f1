#include "client/rejection.h"

#include <array>

#include "io/signal.h"
#include "protocol/api_versions.h"
#include "protocol/framing.h"
#include "protocol/send_queue.h"

namespace millrace::client {
namespace {

constexpr int32_t kQuestionId = 0x6d696c6c;
constexpr std::string_view kTlsAlert = "\x15\x03";

std::string_view protocol_name(bool tls, bool login) {
  if (login) return tls ? "SASL_SSL" : "SASL_PLAINTEXT";
  return tls ? "SSL" : "PLAINTEXT";
}

// Nothing if it answers neither as TLS does nor as a broker.
io::Task<std::optional<bool>> speaks_tls(io::Network& plain, io::Address address, io::Duration timeout) {
  io::Signal ready;
  bool is_late = false;
  io::Timer deadline;
  deadline.start(timeout, [&] {
    is_late = true;
    ready.notify();
  });
  const auto connected = co_await plain.connect(std::move(address), timeout);
  if (!connected) co_return std::nullopt;
  io::Stream& stream = **connected;
  stream.watch([&ready] { ready.notify(); });
  protocol::SendQueue question;
  question.push(protocol::frame_request(kQuestionId, "millrace", protocol::ApiVersionsRequest(), 0));

  std::array<uint8_t, 2 * sizeof(int32_t)> start{};  // A size and a correlation id.
  for (size_t filled = 0; filled < start.size();) {
    if (is_late || (!question.empty() && !question.flush(stream))) co_return std::nullopt;
    const Result<size_t> count = stream.read(std::span(start).subspan(filled));
    if (!count) co_return std::nullopt;
    filled += *count;
    if (as_text(start).starts_with(kTlsAlert)) co_return true;
    if (*count == 0) co_await ready.wait();
  }
  if (load_big_endian<int32_t>(start.data() + sizeof(int32_t)) == kQuestionId) co_return false;
  co_return std::nullopt;
}

}  // namespace

std::unexpected<Error> reject(Fault fault, std::string cause) {
  const Errc code = fault <= Fault::handshake ? Errc::tls_failure : Errc::authentication_failed;
  return fail(Error{code, std::move(cause), std::to_underlying(fault)});
}

std::optional<Fault> fault_of(const Error& error) {
  if (error.code != Errc::tls_failure && error.code != Errc::authentication_failed) return std::nullopt;
  if (error.element >= 0) return static_cast<Fault>(error.element);
  return error.code == Errc::tls_failure ? Fault::handshake : Fault::credentials;
}

std::string remedy(Fault fault, config::SecurityProtocol protocol) {
  using enum config::SecurityProtocol;
  const bool tls = protocol == ssl || protocol == sasl_ssl;
  const bool login = protocol == sasl_plaintext || protocol == sasl_ssl;
  switch (fault) {
    case Fault::tls_missing:
      return login ? "set security.protocol=SASL_SSL"
                   : "set security.protocol=SSL, or SASL_SSL to log in too";
    case Fault::tls_unwanted:
      return fmt::format("use a port with TLS, or set security.protocol={}", protocol_name(false, login));
    case Fault::handshake:
      return "check ssl.truststore.location or ssl.ca.location, and, if the broker asks for a certificate, "
             "ssl.keystore.location or ssl.certificate.location";
    case Fault::login_missing:
      return fmt::format("set security.protocol={}, sasl.mechanism, sasl.username and sasl.password",
                         protocol_name(tls, true));
    case Fault::login_unwanted:
      return fmt::format("use a port with SASL, or set security.protocol={}", protocol_name(tls, false));
    case Fault::mechanism:
      return "set sasl.mechanism to one of those";
    case Fault::credentials:
      return "check sasl.mechanism, and sasl.username and sasl.password or sasl.jaas.config";
  }
  std::unreachable();
}

io::Task<Error> look_for_mismatch(io::Network& plain, io::Address address, bool used_tls, Error loss,
                                  io::Duration timeout) {
  if (loss.code == Errc::timed_out || timeout <= io::Duration(0)) co_return loss;
  const std::optional<bool> has_tls = co_await speaks_tls(plain, address, timeout);
  if (!has_tls || *has_tls == used_tls) co_return loss;
  co_return reject(used_tls ? Fault::tls_unwanted : Fault::tls_missing,
                   fmt::format("{} {} TLS", address.to_string(), used_tls ? "does not speak" : "speaks only"))
      .error();
}

}  // namespace millrace::client
