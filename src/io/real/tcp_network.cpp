#include "io/real/tcp_network.h"

#include <cerrno>

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/log.h"
#include "io/real/epoll_loop.h"
#include "io/real/tcp_stream.h"

namespace millrace::io {
namespace {

class TcpListener final : public Listener, EpollLoop::Watcher {
 public:
  explicit TcpListener(Descriptor socket) : socket_(std::move(socket)) {}

  ~TcpListener() override {
    if (loop_ != nullptr) loop_->unwatch(socket_.get(), *this);
  }

  void accept(std::move_only_function<void(std::unique_ptr<Stream>)> on_stream) override {
    on_stream_ = std::move(on_stream);
    loop_ = &EpollLoop::here();
    if (auto watched = loop_->watch(socket_.get(), *this); !watched)
      log::error("{}", watched.error().message);
  }

  Address address() const override { return local_address_of(socket_.get()); }

 private:
  void on_events(uint32_t /*events*/) override {
    while (true) {
      Descriptor client(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (client) {
        on_stream_(make_tcp_stream(std::move(client)));
      } else if (errno == EAGAIN) {
        failing_ = false;
        return;
      } else if (errno != ECONNABORTED && errno != EINTR) {
        // Out of descriptors, most likely. Those who wait in the backlog bring no new edge.
        const Error error = system_error("accept", "a connection").error();
        if (!std::exchange(failing_, true)) log::warn("{}; new clients wait until it can", error.message);
        retry_.start(Millis(100), [this] { on_events(0); });
        return;
      }
    }
  }

  Descriptor socket_;
  EpollLoop* loop_ = nullptr;
  std::move_only_function<void(std::unique_ptr<Stream>)> on_stream_;
  Timer retry_;
  bool failing_ = false;
};

Result<std::unique_ptr<Listener>> listen_on(const addrinfo& where, bool both_families, const Address& named) {
  Descriptor socket(::socket(where.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return system_error("listen on", named.to_string());
  const int on = 1;
  const int only_v6 = both_families ? 0 : 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (where.ai_family == AF_INET6)
    setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &only_v6, sizeof only_v6);
  if (::bind(socket.get(), where.ai_addr, where.ai_addrlen) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    return system_error("listen on", named.to_string());
  }
  return std::make_unique<TcpListener>(std::move(socket));
}

bool has_ipv6() { return static_cast<bool>(Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0))); }

using Resolved = std::shared_ptr<const addrinfo>;

Result<Resolved> resolve(const Address& address, int flags) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (code != 0) return fail(Errc::not_found, "cannot resolve {}: {}", address.host, gai_strerror(code));
  // Java prefers a name's IPv4 address, so that is where Kafka's clients look for "localhost".
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  return Resolved(std::shared_ptr<addrinfo>(found, freeaddrinfo), chosen != nullptr ? chosen : found);
}

// Waits for the first event on a socket that is connecting.
class Handshake final : EpollLoop::Watcher {
 public:
  Handshake(int socket, Duration timeout) : socket_(socket) {
    timer_.start(timeout, [this] { finish(false); });
    if (!loop_.watch(socket_, *this)) finish(false);
  }
  ~Handshake() override { loop_.unwatch(socket_, *this); }

  Future<bool> answered() const { return answered_; }

 private:
  void on_events(uint32_t /*events*/) override { finish(true); }
  void finish(bool answered) {
    if (!answered_.ready()) promise_.set(answered);
  }

  const int socket_;
  EpollLoop& loop_ = EpollLoop::here();
  Promise<bool> promise_;
  const Future<bool> answered_ = promise_.future();
  Timer timer_;
};

}  // namespace

Result<std::unique_ptr<Listener>> TcpNetwork::listen(const Address& address) {
  const bool everywhere = address.host.empty() || address.host == "::";
  const std::string host = !address.host.empty() ? address.host : has_ipv6() ? "::" : "0.0.0.0";
  MILLRACE_TRY_VALUE(resolved, resolve({host, address.port}, 0));
  return listen_on(*resolved, everywhere, address);
}

Task<Result<std::unique_ptr<Stream>>> TcpNetwork::connect(Address address, Duration timeout) {
  Result<Resolved> resolved = resolve(address, AI_NUMERICHOST);
  if (!resolved) resolved = co_await run_on(pool_, [address] { return resolve(address, 0); });
  if (!resolved) co_return fail(resolved.error());

  const addrinfo& where = **resolved;
  Descriptor socket(::socket(where.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket || (::connect(socket.get(), where.ai_addr, where.ai_addrlen) != 0 && errno != EINPROGRESS)) {
    co_return system_error("connect to", address.to_string());
  }
  if (Handshake handshake(socket.get(), timeout); !co_await handshake.answered()) {
    co_return fail(Errc::timed_out, "{} did not answer", address.to_string());
  }
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error == 0) co_return make_tcp_stream(std::move(socket));
  errno = error;
  co_return system_error("connect to", address.to_string());
}

}  // namespace millrace::io
