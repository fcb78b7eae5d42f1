// The floor's bare client: the same records at the same rate, on plain sockets.
#include <sys/epoll.h>

#include "client.h"
#include "floor_wire.h"

namespace millrace::bench {
namespace {

// As much of a partition as a Kafka consumer asks for at a time.
constexpr std::size_t kFetchBytes = 1 << 20;

int connect_to(std::uint16_t port) {
  const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const sockaddr_in address = loopback(port);
  checked(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  disable_nagle(fd);
  return fd;
}

void receive_all(int socket, void* data, std::size_t bytes) {
  for (std::size_t received = 0; received < bytes;) {
    char* rest = static_cast<char*>(data) + received;
    const auto count = checked(recv(socket, rest, bytes - received, MSG_WAITALL), "recv");
    if (count == 0) fail("the floor closed a connection");
    received += static_cast<std::size_t>(count);
  }
}

class FloorClient final : public Client {
 public:
  FloorClient(std::uint16_t port, const Shape& shape, Tally& tally)
      : shape_(shape),
        tally_(tally),
        batch_bytes_(kBatchHeaderBytes + shape.batch_records * shape.stored_record_bytes()),
        outgoing_(sizeof(Request) + batch_bytes_),
        reader_(connect_to(port)) {
    for (std::uint32_t i = 0; i < shape.connections; ++i) producers_.push_back(connect_to(port));
    std::thread([this] { collect_replies(); }).detach();
    if (shape.followed) follow(connect_to(port));
  }

  void send_batch(const Stamp& first) override {
    const auto batch = std::span(outgoing_).subspan(sizeof(Request));
    for (std::uint32_t i = 0; i < shape_.batch_records; ++i) {
      write_record({first.stream, first.sequence + i, first.intended}, record_in(batch, i), shape_.content);
    }
    const Request request{.partition = shape_.partition_of(first.stream),
                          .bytes = static_cast<std::uint32_t>(batch.size()),
                          .crc = crc32c(batch),
                          .token = first.intended.time_since_epoch().count()};
    std::memcpy(outgoing_.data(), &request, sizeof request);
    send_all(producers_[shape_.connection_of(first.stream)], outgoing_.data(), outgoing_.size());
  }

  void read_all(std::span<const std::uint64_t> written, Schedule bytes, RecordChecker& checker) override {
    const std::size_t step = std::max<std::size_t>(1, kFetchBytes / batch_bytes_) * batch_bytes_;
    std::vector<char> incoming(step);
    std::uint64_t received = 0;
    for (std::size_t position = 0;; position += step) {
      const std::vector<Request> fetch = reads_at(position, step, written);
      if (fetch.empty()) return;
      send_all(reader_, fetch.data(), fetch.size() * sizeof(Request));
      for (const Request& read : fetch) {
        receive_all(reader_, incoming.data(), read.bytes);
        for (std::size_t at = 0; at < read.bytes; at += batch_bytes_) {
          for (std::uint32_t i = 0; i < shape_.batch_records; ++i) {
            checker.check(read.partition, record_in(std::span(incoming).subspan(at), i));
          }
        }
        received += read.bytes;
      }
      bytes.wait_for(received);
    }
  }

 private:
  std::span<char> record_in(std::span<char> batch, std::uint32_t index) const {
    return batch.subspan(kBatchHeaderBytes + index * shape_.stored_record_bytes(), shape_.record_bytes);
  }

  std::vector<Request> reads_at(std::size_t position, std::size_t step,
                                std::span<const std::uint64_t> written) const {
    std::vector<Request> reads;
    for (std::uint32_t partition = 0; partition < shape_.partitions; ++partition) {
      const std::size_t end = written[partition] / shape_.batch_records * batch_bytes_;
      if (position >= end) continue;
      reads.push_back({.verb = Verb::read,
                       .partition = partition,
                       .bytes = static_cast<std::uint32_t>(std::min(step, end - position)),
                       .position = static_cast<std::int64_t>(position)});
    }
    return reads;
  }

  [[noreturn]] void collect_replies() {
    const int poller = checked(epoll_create1(0), "epoll_create1");
    for (std::uint32_t i = 0; i < producers_.size(); ++i) {
      epoll_event event{.events = EPOLLIN, .data = {.u32 = i}};
      checked(epoll_ctl(poller, EPOLL_CTL_ADD, producers_[i], &event), "epoll_ctl");
    }
    std::vector<epoll_event> events(producers_.size());
    for (;;) {
      const int ready = epoll_wait(poller, events.data(), static_cast<int>(events.size()), -1);
      for (int i = 0; i < ready; ++i) {
        const std::uint32_t connection = events[i].data.u32;
        Reply reply;
        receive_all(producers_[connection], &reply, sizeof reply);
        tally_.batch_acknowledged(connection, Clock::time_point(Clock::duration(reply.token)));
      }
    }
  }

  void follow(int socket) {
    const Request request{.verb = Verb::follow};
    send_all(socket, &request, sizeof request);
    Reply reply;
    receive_all(socket, &reply, sizeof reply);
    std::thread([this, socket] {
      RecordChecker checker(shape_);
      std::vector<char> incoming(sizeof(Request) + batch_bytes_);
      for (;;) {
        receive_all(socket, incoming.data(), incoming.size());
        Request append;
        std::memcpy(&append, incoming.data(), sizeof append);
        for (std::uint32_t i = 0; i < shape_.batch_records; ++i) {
          const auto record = record_in(std::span(incoming).subspan(sizeof append), i);
          tally_.record_consumed(checker.check(append.partition, record).intended);
        }
      }
    }).detach();
  }

  const Shape shape_;
  Tally& tally_;
  const std::size_t batch_bytes_;
  std::vector<char> outgoing_;
  const int reader_;
  std::vector<int> producers_;
};

}  // namespace

std::unique_ptr<Client> connect_to_floor(const Target& target, const Shape& shape, Tally& tally) {
  return std::make_unique<FloorClient>(target.port, shape, tally);
}

}  // namespace millrace::bench
