// Commits offsets or transactions as fast as one broker answers, with one request in flight on each
// connection. A full client would cost more than the broker that it measures. Once every connection has
// committed, it prints {}. Each line of input is then a number of seconds to run, and is answered with a line
// of JSON; the figure named after a group or a transactional id is all that it has committed so far.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "conversations.h"
#include "tally.h"

namespace millrace::bench {
namespace {

// The partition or the coordinator is not ready (3, 6, 14, 15, 16), or the last transaction is still ending.
constexpr std::array<std::int16_t, 6> kRetriable{3, 6, 14, 15, 16, 51};
constexpr std::chrono::milliseconds kBackOff{1};

class Connection {
 public:
  Connection(std::uint16_t port, std::string name, std::unique_ptr<Conversation> conversation)
      : name_(std::move(name)),
        conversation_(std::move(conversation)),
        socket_(checked(socket(AF_INET, SOCK_STREAM, 0), "socket")) {
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    checked(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    const int on = 1;
    checked(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  }

  const std::string& name() const { return name_; }
  const Conversation& conversation() const { return *conversation_; }
  int descriptor() const { return socket_; }

  void ask() const {
    const Writer request = conversation_->request();
    Writer frame;
    frame.i32(request.size()).raw(request.bytes());
    const auto sent =
        checked(send(socket_, frame.bytes().data(), frame.bytes().size(), MSG_NOSIGNAL), "send");
    if (sent != frame.size()) fail("{} sent only part of a request", name_);
  }

  // Returns false if the request must be repeated.
  bool take_reply() {
    std::array<char, 1024> buffer;
    std::size_t held = 0;
    const auto reply = [&] { return Reader({buffer.data(), held}); };
    while (held < 4 || held - 4 < reply().fixed<std::uint32_t>()) {
      const auto more = checked(recv(socket_, buffer.data() + held, buffer.size() - held, 0), "recv");
      if (more == 0) fail("the broker closed the connection of {}, or its reply is too long", name_);
      held += static_cast<std::size_t>(more);
    }
    Reader body = reply();
    body.take(9);  // The length, the correlation id and an empty list of tags.
    const auto error = conversation_->take_reply(body);
    if (error != 0 && std::ranges::find(kRetriable, error) == kRetriable.end()) {
      fail("{} got error {} after {} commits", name_, error, conversation_->committed());
    }
    return error == 0;
  }

 private:
  std::string name_;
  std::unique_ptr<Conversation> conversation_;
  int socket_;
};

class Crowd {
 public:
  explicit Crowd(std::vector<Connection> connections)
      : connections_(std::move(connections)),
        events_(connections_.size()),
        poller_(checked(epoll_create1(0), "epoll_create1")) {
    for (Connection& connection : connections_) {
      epoll_event event{.events = EPOLLIN, .data = {.ptr = &connection}};
      checked(epoll_ctl(poller_, EPOLL_CTL_ADD, connection.descriptor(), &event), "epoll_ctl");
    }
  }

  std::string run(double seconds) {
    const auto start = Clock::now();
    const auto before = committed();
    converse_until(start +
                   std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds)));
    std::string json =
        fmt::format(R"({{"records": {}, "seconds": {}, "retries": {})", committed() - before,
                    std::chrono::duration<double>(Clock::now() - start).count(), std::exchange(retries_, 0));
    for (const Connection& connection : connections_) {
      json += fmt::format(R"(, "{}": {})", connection.name(), connection.conversation().committed());
    }
    return json + "}";
  }

 private:
  std::int64_t committed() const {
    std::int64_t sum = 0;
    for (const Connection& connection : connections_) sum += connection.conversation().committed();
    return sum;
  }

  void converse_until(Clock::time_point end) {
    for (const Connection& connection : connections_) connection.ask();
    std::vector<Connection*> refused;
    auto retry_at = Clock::now();
    for (auto active = connections_.size(); active > 0;) {
      const int wait_ms = refused.empty() ? 1000 : static_cast<int>(kBackOff.count());
      const int ready = checked(
          epoll_wait(poller_, events_.data(), static_cast<int>(events_.size()), wait_ms), "epoll_wait");
      const auto now = Clock::now();
      if (now > end + kPatience) fail("{} connections did not finish, after {} retries", active, retries_);
      for (const epoll_event& event : std::span(events_).first(static_cast<std::size_t>(ready))) {
        auto* connection = static_cast<Connection*>(event.data.ptr);
        const Conversation& conversation = connection->conversation();
        if (!connection->take_reply()) {
          if (refused.empty()) retry_at = now + kBackOff;
          refused.push_back(connection);
          ++retries_;
        } else if (now >= end && conversation.at_rest() && conversation.committed() > 0) {
          --active;
        } else {
          connection->ask();
        }
      }
      if (now >= retry_at) {
        for (const Connection* connection : std::exchange(refused, {})) connection->ask();
      }
    }
  }

  std::vector<Connection> connections_;
  std::vector<epoll_event> events_;
  int poller_;
  std::uint64_t retries_ = 0;
};

void run(std::span<char*> arguments) {
  const std::string_view kind = arguments.empty() ? "" : arguments[0];
  if (arguments.size() != 6 || (kind != "commit" && kind != "transact")) {
    fail("usage: bench_requests commit|transact PORT TOPIC RECORD_BYTES PARTITIONS CONNECTIONS");
  }
  const auto partitions = parse_number<std::uint16_t>(arguments[4]);
  const auto count = parse_number<std::uint16_t>(arguments[5]);
  if (partitions == 0 || count == 0) fail("a count is zero");
  std::vector<Connection> connections;
  for (int index = 0; index < count; ++index) {
    const Party party{.name = fmt::format("{}-{}", arguments[2], index),
                      .topic = arguments[2],
                      .partition = index % partitions,
                      .record_bytes = parse_number<std::size_t>(arguments[3])};
    connections.emplace_back(parse_number<std::uint16_t>(arguments[1]), party.name,
                             (kind == "commit" ? committing_offsets : committing_transactions)(party));
  }
  Crowd crowd(std::move(connections));
  crowd.run(0);
  answer("{}");
  std::array<char, 64> line{};
  while (std::fgets(line.data(), line.size(), stdin) != nullptr) {
    answer(crowd.run(parse_number<double>({line.data(), std::strcspn(line.data(), "\n")})));
  }
}

}  // namespace
}  // namespace millrace::bench

int main(int argc, char** argv) { millrace::bench::run({argv + 1, argv + argc}); }
