// The floor: the least that any broker must do. One loop receives, checksums, appends and replies, or calls
// sendfile. It trusts its client, and ends on anything unexpected.
#include <map>
#include <memory>

#include <sys/epoll.h>
#include <unistd.h>

#include "floor_log.h"
#include "floor_wire.h"

namespace millrace::bench {
namespace {

constexpr off_t kCachedBytes = 256 << 20;
constexpr std::size_t kBufferBytes = 2 * kMaxBatchBytes;

struct Connection {
  // Left uninitialised, so that only the part in use is resident.
  std::unique_ptr<char[]> buffer = std::make_unique_for_overwrite<char[]>(kBufferBytes);
  std::size_t filled = 0;
  std::size_t handled = 0;
  std::vector<Reply> replies;
};

class Floor {
 public:
  Floor(std::uint16_t port, std::string_view folder, int partitions)
      : listener_(checked(socket(AF_INET, SOCK_STREAM, 0), "socket")),
        poller_(checked(epoll_create1(0), "epoll_create1")) {
    for (int partition = 0; partition < partitions; ++partition) {
      logs_.emplace_back(fmt::format("{}/{}.log", folder, partition), kCachedBytes / partitions);
    }
    const int on = 1;
    checked(setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
    const sockaddr_in address = loopback(port);
    checked(bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    checked(listen(listener_, SOMAXCONN), "listen");
    watch(listener_);
  }

  // Everything that arrived together is appended together.
  void turn() {
    std::array<epoll_event, 128> events;
    const int ready = epoll_wait(poller_, events.data(), events.size(), -1);
    for (int i = 0; i < ready; ++i) {
      if (events[i].data.fd == listener_) {
        accept_one();
      } else {
        receive(events[i].data.fd);
      }
    }
    for (FloorLog& log : logs_) log.flush();
    for (const auto append : for_follower_) send_all(follower_, append.data(), append.size());
    for_follower_.clear();
    for (const int socket : heard_from_) reply(socket);
    heard_from_.clear();
  }

 private:
  void watch(int fd) const {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    checked(epoll_ctl(poller_, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
  }

  void accept_one() {
    const int socket = checked(accept(listener_, nullptr, nullptr), "accept");
    disable_nagle(socket);
    watch(socket);
  }

  void receive(int socket) {
    Connection& connection = connections_[socket];
    char* const buffer = connection.buffer.get();
    const auto count = recv(socket, buffer + connection.filled, kBufferBytes - connection.filled, 0);
    if (count <= 0) {
      connections_.erase(socket);
      close(socket);
      return;
    }
    connection.filled += static_cast<std::size_t>(count);
    while (connection.filled - connection.handled >= sizeof(Request)) {
      Request request;
      std::memcpy(&request, buffer + connection.handled, sizeof request);
      const std::size_t batch_bytes = request.verb == Verb::append ? request.bytes : 0;
      if (batch_bytes > kMaxBatchBytes || request.partition >= logs_.size())
        fail("a request is out of range");
      const std::size_t frame_bytes = sizeof request + batch_bytes;
      if (connection.filled - connection.handled < frame_bytes) break;
      handle(socket, connection, request, {buffer + connection.handled, frame_bytes});
      connection.handled += frame_bytes;
    }
    if (connection.handled > 0) heard_from_.push_back(socket);
  }

  void handle(int socket, Connection& connection, const Request& request, std::span<char> frame) {
    FloorLog& log = logs_[request.partition];
    if (request.verb == Verb::read) return log.send(socket, request.position, request.bytes);
    if (request.verb == Verb::follow) {
      follower_ = socket;
    } else {
      const auto batch = frame.subspan(sizeof request);
      if (crc32c(batch) != request.crc) fail("a batch has the wrong checksum");
      log.stage(batch);
      if (follower_ >= 0) for_follower_.push_back(frame);
    }
    connection.replies.push_back({.token = request.token});
  }

  void reply(int socket) {
    Connection& connection = connections_[socket];
    send_all(socket, connection.replies.data(), connection.replies.size() * sizeof(Reply));
    connection.replies.clear();
    connection.filled -= connection.handled;
    std::memmove(connection.buffer.get(), connection.buffer.get() + connection.handled, connection.filled);
    connection.handled = 0;
  }

  const int listener_;
  const int poller_;
  int follower_ = -1;
  std::vector<FloorLog> logs_;
  std::map<int, Connection> connections_;
  std::vector<int> heard_from_;
  std::vector<std::span<char>> for_follower_;
};

}  // namespace
}  // namespace millrace::bench

int main(int argc, char** argv) {
  using namespace millrace::bench;
  if (argc != 4) fail("usage: bench_floor PORT FOLDER PARTITIONS");
  Floor floor(parse_number<std::uint16_t>(argv[1]), argv[2], parse_number<std::uint16_t>(argv[3]));
  fmt::print(stderr, "ready on 127.0.0.1:{}\n", argv[1]);
  for (;;) floor.turn();
}
