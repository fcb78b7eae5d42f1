#include "client/dialer.h"

#include <mutex>

#include <fmt/format.h>

#include "client/connection.h"
#include "client/rejection.h"
#include "config/text.h"
#include "protocol/sasl_authenticate.h"
#include "protocol/sasl_handshake.h"
#include "security/sasl_client.h"
#include "security/scram.h"

namespace millrace::client {
namespace {

using protocol::ErrorCode;

// Every broker since Kafka 2.2 serves these, so they need no ApiVersions first.
constexpr int16_t kHandshakeVersion = 1;
constexpr int16_t kAuthenticateVersion = 1;
// Kafka refuses a renewal that begins within a second of the last.
constexpr io::Duration kBetweenRenewals = std::chrono::seconds(1);
constexpr io::Millis kLongestLogin = std::chrono::days(365);

// Whom a dialer logs in as. Any loop.
class Account {
 public:
  explicit Account(config::Login login) : login_(std::move(login)) {}

  const config::Login& login() const { return login_; }

  // Hashing holds a loop for milliseconds, and a user's salt is the same at every broker, so the last hash is
  // kept.
  Bytes salted_password(ByteView salt, int32_t iterations) {
    std::unique_lock lock(mutex_);
    if (iterations == last_.iterations && std::ranges::equal(salt, last_.salt)) return last_.hash;
    lock.unlock();
    Bytes hash = security::salt_password(login_.mechanism, login_.password, salt, iterations);
    lock.lock();
    last_ = {to_bytes(salt), iterations, hash};
    return hash;
  }

 private:
  struct Salted {
    Bytes salt;
    int32_t iterations = 0;
    Bytes hash;
  };

  const config::Login login_;
  std::mutex mutex_;
  Salted last_;
};

io::Task<Result<>> choose_mechanism(Connection& connection, config::Mechanism mechanism,
                                    io::Duration timeout) {
  const protocol::SaslHandshakeRequest request{std::string(config::name(mechanism))};
  const auto reply = co_await connection.call_ahead(request, kHandshakeVersion, timeout);
  if (!reply) co_return fail(reply.error());
  const ErrorCode code = reply->body.error_code;
  if (code == ErrorCode::none) co_return Result<>();
  if (code != ErrorCode::unsupported_sasl_mechanism)
    co_return reject(Fault::login_unwanted, "it takes no login");
  co_return reject(Fault::mechanism, fmt::format("it does not offer {}, only {}", request.mechanism,
                                                 fmt::join(reply->body.mechanisms, ", ")));
}

// Gives how long the login lasts, or 0 if as long as the connection. `timeout` is for each step.
io::Task<Result<io::Millis>> log_in(Connection& connection, Account& account, io::Random& random,
                                    io::Duration timeout) {
  const config::Login& login = account.login();
  if (const Result<> chosen = co_await choose_mechanism(connection, login.mechanism, timeout); !chosen)
    co_return fail(chosen.error());
  const auto refused = [&](std::string_view why) {
    return reject(Fault::credentials,
                  fmt::format("the login of {} with {} failed: {}", config::in_quotes(login.user),
                              config::name(login.mechanism), why));
  };
  const auto sasl =
      security::SaslClient::start(login, random, std::bind_front(&Account::salted_password, &account));
  protocol::SaslAuthenticateRequest request{sasl->first_message()};
  while (true) {
    const auto reply = co_await connection.call_ahead(request, kAuthenticateVersion, timeout);
    if (!reply) co_return fail(reply.error());
    const protocol::SaslAuthenticateResponse& response = reply->body;
    if (response.error_code != ErrorCode::none)
      co_return refused(response.error_message.value_or(std::string(protocol::name(response.error_code))));
    Result<std::optional<Bytes>> next = sasl->answer(response.auth_bytes);
    if (!next) co_return refused(next.error().message);
    if (!*next) co_return std::min(io::Millis(response.session_lifetime_ms), kLongestLogin);
    request.auth_bytes = std::move(**next);
  }
}

// A stream whose listener has connections.max.reauth.ms.
class RenewedStream final : public LapsingStream {
 public:
  RenewedStream(std::unique_ptr<io::Stream> stream, std::shared_ptr<Account> account, io::Clock& clock,
                io::Random& random)
      : stream_(std::move(stream)), account_(std::move(account)), clock_(clock), random_(random) {}

  // The last quarter is for requests that the broker is slow to read.
  void note_login(io::Instant began, io::Duration lifetime) {
    due_ = lifetime > io::Duration(0) ? began + lifetime / 4 * 3 : io::Instant::max();
  }

  bool is_due() const override { return clock_.now() >= due_; }

  io::Task<Result<>> renew(Connection& connection, io::Duration timeout) override {
    if (const io::Instant now = clock_.now(); now < earliest_) co_await io::sleep(earliest_ - now);
    const io::Instant began = clock_.now();
    const Result<io::Millis> lifetime = co_await log_in(connection, *account_, random_, timeout);
    if (!lifetime) co_return fail(lifetime.error());
    note_login(began, *lifetime);
    earliest_ = clock_.now() + kBetweenRenewals;
    co_return Result<>();
  }

  void watch(io::Callback on_ready) override { stream_->watch(std::move(on_ready)); }
  void unwatch() override { stream_->unwatch(); }
  Result<size_t> read(MutableBytes into) override { return stream_->read(into); }
  Result<size_t> write(std::span<const ByteView> parts, bool more) override {
    return stream_->write(parts, more);
  }
  Result<size_t> send_file(const io::FileRange& range) override { return stream_->send_file(range); }
  io::Address local_address() const override { return stream_->local_address(); }
  io::Address peer_address() const override { return stream_->peer_address(); }

 private:
  const std::unique_ptr<io::Stream> stream_;
  const std::shared_ptr<Account> account_;
  io::Clock& clock_;
  io::Random& random_;
  io::Instant due_ = io::Instant::max();
  io::Instant earliest_ = io::Instant::min();
};

class Dialer final : public io::Network {
 public:
  Dialer(io::Network& plain, io::Clock& clock, io::Random& random, std::shared_ptr<io::TlsContext> tls,
         std::optional<config::Login> login)
      : plain_(plain),
        clock_(clock),
        random_(random),
        tls_(std::move(tls)),
        account_(login ? std::make_shared<Account>(std::move(*login)) : nullptr) {}

  Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override {
    return plain_.listen(address);
  }

  io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override {
    if (!tls_ && !account_) return plain_.connect(std::move(address), timeout);
    return dial(std::move(address), timeout);
  }

 private:
  using Dialled = io::Task<Result<std::unique_ptr<io::Stream>>>;

  io::Duration left(io::Instant deadline) const { return std::max(deadline - clock_.now(), io::Duration(0)); }

  Dialled dial(io::Address address, io::Duration timeout) {
    const io::Instant deadline = clock_.now() + timeout;
    auto stream = co_await plain_.connect(address, timeout);
    if (stream && tls_) stream = co_await encrypt(std::move(*stream), address, deadline);
    if (stream && account_) stream = co_await enter(std::move(*stream), address, deadline);
    co_return stream;
  }

  Dialled encrypt(std::unique_ptr<io::Stream> stream, io::Address address, io::Instant deadline) {
    auto session = co_await tls_->connect(std::move(stream), address.host, left(deadline));
    if (session) co_return std::move(session->stream);
    Error error{session.error().code,
                fmt::format("TLS with {} failed: {}", address.to_string(), session.error().message)};
    if (error.code == Errc::tls_failure) co_return fail(std::move(error));
    co_return fail(co_await look_for_mismatch(plain_, address, true, std::move(error), left(deadline)));
  }

  Dialled enter(std::unique_ptr<io::Stream> stream, io::Address address, io::Instant deadline) {
    const io::Instant began = clock_.now();
    Connection connection(std::move(stream), address.to_string(), "millrace");
    io::Timer limit;
    limit.start(left(deadline), [&connection] { connection.close({Errc::timed_out, "no login in time"}); });
    const Result<io::Millis> lifetime = co_await log_in(connection, *account_, random_, left(deadline));
    if (!lifetime) {
      Error error = lifetime.error();
      // The connection's own errors name the peer already.
      if (error.code == Errc::authentication_failed)
        error.message = fmt::format("connection to {}: {}", address.to_string(), error.message);
      if (tls_ || fault_of(error)) co_return fail(std::move(error));
      co_return fail(co_await look_for_mismatch(plain_, address, false, std::move(error), left(deadline)));
    }
    auto entered = connection.release();
    if (!entered || *lifetime <= io::Millis(0)) co_return entered;
    auto renewed = std::make_unique<RenewedStream>(std::move(*entered), account_, clock_, random_);
    renewed->note_login(began, *lifetime);
    co_return renewed;
  }

  io::Network& plain_;
  io::Clock& clock_;
  io::Random& random_;
  const std::shared_ptr<io::TlsContext> tls_;
  const std::shared_ptr<Account> account_;  // Null: no login.
};

}  // namespace

std::unique_ptr<io::Network> make_dialer(io::Network& plain, io::Clock& clock, io::Random& random,
                                         std::shared_ptr<io::TlsContext> tls,
                                         std::optional<config::Login> login) {
  return std::make_unique<Dialer>(plain, clock, random, std::move(tls), std::move(login));
}

}  // namespace millrace::client
