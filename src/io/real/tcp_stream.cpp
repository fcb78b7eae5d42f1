#include "io/real/tcp_stream.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "io/real/epoll_loop.h"
#include "io/real/posix_file.h"
#include "io/wake_ups.h"

namespace millrace::io {
namespace {

// A socket takes megabytes at once, and every other connection of the loop would wait for that.
// Sending in such shares costs a sixth more, so a connection that has the loop to itself does not.
constexpr size_t kFileBytesPerTurn = 256 * 1024;

Address address_of(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_in6 raw{};  // Also holds an IPv4 address, whose port is in the same place.
  socklen_t size = sizeof raw;
  auto* generic = reinterpret_cast<sockaddr*>(&raw);
  std::array<char, NI_MAXHOST> text{};
  if (query(socket, generic, &size) != 0) return {};
  getnameinfo(generic, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  std::string_view host = text.data();
  // An IPv4 client of a listener on every interface knows only the IPv4 address.
  if (raw.sin6_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&raw.sin6_addr))
    host.remove_prefix(host.rfind(':') + 1);
  return {std::string(host), ntohs(raw.sin6_port)};
}

class TcpStream final : public Stream, public LowWater, EpollLoop::Watcher {
 public:
  explicit TcpStream(Descriptor socket) : socket_(std::move(socket)) {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  }

  ~TcpStream() override { TcpStream::unwatch(); }

  void watch(Callback on_ready) override {
    loop_ = &EpollLoop::here();
    on_ready_ = std::move(on_ready);
    // A socket that cannot be watched reads as closed.
    if (!loop_->watch(socket_.get(), *this)) ::shutdown(socket_.get(), SHUT_RDWR);
  }

  void unwatch() override {
    next_turn_.cancel();
    if (loop_ != nullptr) std::exchange(loop_, nullptr)->unwatch(socket_.get(), *this);
  }

  Result<size_t> read(MutableBytes into) override {
    if (!readable_) return 0;
    const ssize_t count = ::recv(socket_.get(), into.data(), into.size(), 0);
    if (count == 0) return fail(Errc::connection_closed, "closed by the peer");
    // A short read has emptied the socket, which saves the call that would say so. A hang-up that came
    // with the last bytes has no edge of its own.
    if (count < static_cast<ssize_t>(into.size())) readable_ = hung_up_;
    return moved(count, "read from");
  }

  Result<size_t> write(std::span<const ByteView> parts, bool more) override {
    std::array<iovec, 64> vector;
    const size_t count = std::min(parts.size(), vector.size());
    const int flags = MSG_NOSIGNAL | (more || count < parts.size() ? MSG_MORE : 0);
    if (count == 1) return moved(::send(socket_.get(), parts[0].data(), parts[0].size(), flags), "write to");
    for (size_t i = 0; i < count; ++i) vector[i] = {const_cast<uint8_t*>(parts[i].data()), parts[i].size()};
    const msghdr message{.msg_iov = vector.data(), .msg_iovlen = count};
    return moved(::sendmsg(socket_.get(), &message, flags), "write to");
  }

  Result<size_t> send_file(const FileRange& range) override {
    const bool takes_turns = loop_ != nullptr && loop_->is_shared();
    if (takes_turns && file_bytes_sent_ >= kFileBytesPerTurn) {
      next_turn_.start(Duration(0), [this] { on_events(0); });
      return 0;
    }
    auto position = static_cast<off_t>(range.position);
    const int file = static_cast<PosixFile&>(*range.file).descriptor();
    const size_t size = takes_turns ? std::min<size_t>(range.size, kFileBytesPerTurn) : range.size;
    const ssize_t count = ::sendfile(socket_.get(), file, &position, size);
    if (count == 0) return fail(Errc::io_failure, "the file is shorter than the range being sent");
    if (count > 0) file_bytes_sent_ += static_cast<size_t>(count);
    return moved(count, "send a file to");
  }

  // Lowering the mark brings an edge if enough bytes wait.
  void set_low_water(size_t count) override {
    const int mark = static_cast<int>(count);
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
  }

  // On so short a path the window still passes about as much in a second as a loop can decrypt and store.
  void narrow_window() override {
    constexpr uint32_t kNearMicroseconds = 100;
    constexpr int kWindow = 64 * 1024;
    tcp_info path{};
    socklen_t size = sizeof path;
    if (getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &path, &size) == 0 &&
        path.tcpi_min_rtt <= kNearMicroseconds)
      setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &kWindow, sizeof kWindow);
  }

  Address local_address() const override { return address_of(socket_.get(), ::getsockname); }
  Address peer_address() const override { return address_of(socket_.get(), ::getpeername); }

 private:
  static Result<size_t> moved(ssize_t count, std::string_view action) {
    if (count >= 0) return static_cast<size_t>(count);
    if (errno == EAGAIN) return 0;
    return system_error(action, "the connection");
  }

  void on_events(uint32_t events) override {
    hung_up_ = hung_up_ || (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    readable_ = readable_ || hung_up_ || (events & EPOLLIN) != 0;
    file_bytes_sent_ = 0;
    on_ready_();
  }

  Descriptor socket_;
  EpollLoop* loop_ = nullptr;
  Callback on_ready_;
  size_t file_bytes_sent_ = 0;  // Since the last event.
  Timer next_turn_;
  bool readable_ = true;
  bool hung_up_ = false;
};

}  // namespace

std::unique_ptr<Stream> make_tcp_stream(Descriptor socket) {
  return std::make_unique<TcpStream>(std::move(socket));
}

Address local_address_of(int socket) { return address_of(socket, ::getsockname); }

}  // namespace millrace::io
