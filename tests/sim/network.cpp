#include "sim/network.h"

#include <algorithm>
#include <array>

#include "base/crc32c.h"
#include "sim/world.h"

namespace millrace::sim {
namespace {

constexpr size_t kWindow = 64 * 1024;
constexpr io::Millis kConnectRetry(200);

// Follows the frames of a stream of Kafka requests.
class RequestSniffer {
 public:
  // The API key of the last request that begins in `bytes`.
  std::optional<int16_t> feed(ByteView bytes) {
    std::optional<int16_t> api;
    while (skip_ < bytes.size()) {
      head_[filled_++] = bytes[skip_];
      bytes = bytes.subspan(std::exchange(skip_, 0) + 1);
      if (filled_ < head_.size()) continue;
      filled_ = 0;
      skip_ = load_big_endian<uint32_t>(head_.data()) - sizeof(int16_t);
      api = load_big_endian<int16_t>(head_.data() + sizeof(uint32_t));
    }
    skip_ -= bytes.size();
    return api;
  }

 private:
  std::array<uint8_t, 6> head_{};
  size_t filled_ = 0;
  size_t skip_ = 0;
};

}  // namespace

// A socket, as its kernel sees it. It outlives its stream while it has something to send.
struct SimNetwork::End : std::enable_shared_from_this<End> {
  struct Splice {
    size_t position;
    io::FileRange range;
  };

  void notify() {
    if (loop == nullptr || std::exchange(notified, true)) return;
    loop->post([self = shared_from_this(), watch = watches] {
      if (self->loop == nullptr || self->watches != watch) return;
      self->notified = false;
      self->on_ready();
    });
  }

  void break_off() {
    broken = true;
    outbox.clear();
    splices.clear();
    notify();
  }

  std::string host, peer_host;
  io::Address address, peer_address;
  std::weak_ptr<End> peer;
  std::shared_ptr<bool> muted;
  std::optional<RequestSniffer> sniffer;  // At the end that connected.
  std::optional<int16_t> api;

  Bytes inbox, outbox;
  std::vector<Splice> splices;  // Parts of the outbox that are still in their files.
  bool sending = false;
  bool wants_room = false;
  bool closed = false;       // Its stream is gone.
  bool peer_closed = false;  // Nothing follows the inbox.
  bool broken = false;

  io::Loop* loop = nullptr;
  io::Callback on_ready;
  uint64_t watches = 0;
  bool notified = false;
};

class SimNetwork::SimStream final : public io::Stream {
 public:
  SimStream(SimNetwork& network, EndPtr self) : network_(network), self_(std::move(self)) {}

  ~SimStream() override {
    self_->loop = nullptr;
    self_->closed = true;
    if (!self_->broken) network_.transmit(self_);
  }

  void watch(io::Callback on_ready) override {
    self_->loop = io::Loop::current();
    self_->on_ready = std::move(on_ready);
    ++self_->watches;
    self_->notified = false;
    self_->notify();
  }

  void unwatch() override { self_->loop = nullptr; }

  Result<size_t> read(MutableBytes into) override {
    Bytes& inbox = self_->inbox;
    const bool ended = self_->peer_closed || self_->broken;
    if (inbox.empty() && ended) return fail(Errc::connection_closed, "closed by the peer");
    const size_t count = some_of(std::min(into.size(), inbox.size()));
    if (count == 0) return 0;
    std::copy_n(inbox.data(), count, into.data());
    inbox.erase(inbox.begin(), inbox.begin() + static_cast<ptrdiff_t>(count));
    if (!inbox.empty() || ended) self_->notify();
    if (const EndPtr peer = self_->peer.lock(); peer && std::exchange(peer->wants_room, false))
      peer->notify();
    return count;
  }

  Result<size_t> write(std::span<const ByteView> parts, bool) override {
    size_t total = 0;
    for (ByteView part : parts) total += part.size();
    MILLRACE_TRY_VALUE(count, admit(total));
    size_t left = count;
    for (ByteView part : parts) {
      part = part.first(std::min(left, part.size()));
      self_->outbox.insert(self_->outbox.end(), part.begin(), part.end());
      sniff(part);
      left -= part.size();
    }
    return count;
  }

  Result<size_t> send_file(const io::FileRange& range) override {
    MILLRACE_TRY_VALUE(size, range.file->size());
    if (size < range.position + range.size)
      return fail(Errc::io_failure, "the file is shorter than the range being sent");
    MILLRACE_TRY_VALUE(count, admit(range.size));
    self_->splices.push_back({self_->outbox.size(), {range.file, range.position, count}});
    self_->outbox.resize(self_->outbox.size() + count);
    return count;
  }

  io::Address local_address() const override { return self_->address; }
  io::Address peer_address() const override { return self_->peer_address; }

 private:
  size_t some_of(size_t size) {
    return size > 1 && network_.world_.below(8) == 0 ? 1 + network_.world_.below(size) : size;
  }

  // How many of `wanted` bytes the caller is to add to the outbox.
  Result<size_t> admit(size_t wanted) {
    if (self_->broken || *self_->muted) return fail(Errc::connection_closed, "closed by the peer");
    const EndPtr peer = self_->peer.lock();
    const size_t room = kWindow - self_->outbox.size() - (peer ? peer->inbox.size() : 0);
    const size_t count = some_of(std::min(wanted, room));
    if (count < wanted && count == room) self_->wants_room = true;
    if (count < wanted && count < room) self_->notify();
    if (count > 0) network_.transmit(self_);
    return count;
  }

  void sniff(ByteView bytes) {
    const std::optional<int16_t> api = self_->sniffer ? self_->sniffer->feed(bytes) : std::nullopt;
    if (!api) return;
    self_->api = api;
    if (const EndPtr peer = self_->peer.lock()) peer->api = api;
    if (network_.on_request) network_.on_request({self_->host, self_->peer_host, api});
  }

  SimNetwork& network_;
  const EndPtr self_;
};

class SimNetwork::SimListener final : public io::Listener {
 public:
  SimListener(SimNetwork& network, std::string host, io::Address address, std::shared_ptr<bool> muted)
      : network_(network), host_(std::move(host)), address_(std::move(address)), muted_(std::move(muted)) {
    network_.listeners_[{host_, address_.port}] = this;
  }
  ~SimListener() override { network_.listeners_.erase({host_, address_.port}); }

  void accept(std::move_only_function<void(std::unique_ptr<io::Stream>)> on_stream) override {
    loop_ = io::Loop::current();
    on_stream_ = std::move(on_stream);
    hand_over();
  }

  io::Address address() const override { return address_; }

  void arrive(EndPtr end) {
    end->muted = muted_;
    backlog_->push_back(std::make_unique<SimStream>(network_, std::move(end)));
    if (loop_ != nullptr) hand_over();
  }

 private:
  void hand_over() {
    loop_->post([this, alive = std::weak_ptr(backlog_)] {
      if (alive.expired()) return;
      for (auto& stream : std::exchange(*backlog_, {})) on_stream_(std::move(stream));
    });
  }

  using Backlog = std::vector<std::unique_ptr<io::Stream>>;

  SimNetwork& network_;
  const std::string host_;
  const io::Address address_;
  const std::shared_ptr<bool> muted_;
  io::Loop* loop_ = nullptr;
  std::move_only_function<void(std::unique_ptr<io::Stream>)> on_stream_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

SimNetwork::Port::Port(SimNetwork& network, std::string host) : network_(network), host_(std::move(host)) {
  network_.hosts_.insert(host_);
}

Result<std::unique_ptr<io::Listener>> SimNetwork::Port::listen(const io::Address& address) {
  io::Address bound{address.host, address.port == 0 ? network_.next_port_++ : address.port};
  if (network_.listeners_.contains({host_, bound.port}))
    return fail(Errc::in_use, "{} is in use", bound.to_string());
  return std::make_unique<SimListener>(network_, host_, std::move(bound), muted_);
}

io::Task<Result<std::unique_ptr<io::Stream>>> SimNetwork::Port::connect(io::Address address,
                                                                        io::Duration timeout) {
  const std::string target = network_.hosts_.contains(address.host) ? address.host : "";
  const io::Instant deadline = network_.world_.now() + timeout;
  co_await io::sleep(network_.draw_latency());
  while (!network_.is_open(host_, target, {}) || !network_.is_open(target, host_, {})) {
    const io::Duration left = deadline - network_.world_.now();
    co_await io::sleep(std::min<io::Duration>(left, kConnectRetry));
    if (left <= kConnectRetry) co_return fail(Errc::timed_out, "{} is silent", address.to_string());
  }
  const auto listener = network_.listeners_.find({target, address.port});
  if (listener == network_.listeners_.end())
    co_return fail(Errc::connection_refused, "{} refused", address.to_string());

  const auto client = std::make_shared<End>();
  const auto server = std::make_shared<End>();
  client->host = server->peer_host = host_;
  server->host = client->peer_host = target;
  client->address = server->peer_address = {host_.empty() ? "127.0.0.1" : host_, network_.next_port_++};
  server->address = client->peer_address = address;
  client->peer = server;
  server->peer = client;
  client->muted = muted_;
  client->sniffer.emplace();
  network_.ends_.insert(network_.ends_.end(), {client, server});
  listener->second->arrive(server);
  co_return std::make_unique<SimStream>(network_, client);
}

SimNetwork::SimNetwork(SimWorld& world) : world_(world) {}
SimNetwork::~SimNetwork() = default;

Result<std::unique_ptr<io::Listener>> SimNetwork::listen(const io::Address& address) {
  return own_port_.listen(address);
}

io::Task<Result<std::unique_ptr<io::Stream>>> SimNetwork::connect(io::Address address, io::Duration timeout) {
  return own_port_.connect(std::move(address), timeout);
}

io::Duration SimNetwork::draw_latency() {
  return io::Duration(world_.below(static_cast<uint64_t>(latency.count()) + 1));
}

bool SimNetwork::is_open(const std::string& from, const std::string& to, std::optional<int16_t> api) const {
  if (powerless_.contains(from) || powerless_.contains(to)) return false;
  return std::ranges::none_of(held_, [&](const Link& link) {
    return link.from == from && link.to == to && (!link.api || link.api == api);
  });
}

void SimNetwork::transmit(const EndPtr& sender) {
  if (std::exchange(sender->sending, true)) return;
  world_.loop().schedule(draw_latency(), [this, sender] { deliver(sender); });
}

void SimNetwork::deliver(const EndPtr& sender) {
  if (sender->broken) return;
  if (!is_open(sender->host, sender->peer_host, sender->api)) return waiting_.push_back(sender);
  sender->sending = false;
  const EndPtr receiver = sender->peer.lock();
  // A receiver that has closed says so only after what it still had to send.
  if (!receiver || receiver->broken || (receiver->closed && !receiver->sending)) return sender->break_off();

  // What a file has lost meanwhile arrives as zeros. A disk that cannot be read fails the send instead.
  for (const auto& [position, range] : std::exchange(sender->splices, {})) {
    if (range.file->read_at(range.position, MutableBytes(sender->outbox).subspan(position, range.size)))
      continue;
    receiver->break_off();
    return sender->break_off();
  }
  const auto now = static_cast<uint64_t>(world_.now().time_since_epoch().count());
  trace_hash_ = (trace_hash_ ^ now ^ crc32c(sender->outbox)) * 0x100000001b3;
  receiver->inbox.insert(receiver->inbox.end(), sender->outbox.begin(), sender->outbox.end());
  sender->outbox.clear();
  receiver->peer_closed = sender->closed;
  receiver->notify();
}

void SimNetwork::retransmit() {
  for (const EndPtr& sender : std::exchange(waiting_, {})) {
    sender->sending = false;
    transmit(sender);
  }
}

void SimNetwork::release(const Link& link) {
  if (const auto found = held_.find(link); found != held_.end()) held_.erase(found);
  retransmit();
}

void SimNetwork::release_all() {
  held_.clear();
  std::ranges::move(std::exchange(stranded_, {}), std::back_inserter(waiting_));
  retransmit();
}

void SimNetwork::strand_held() {
  std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(stranded_));
}

std::vector<SimNetwork::EndPtr> SimNetwork::ends() {
  std::erase_if(ends_, [](const std::weak_ptr<End>& end) { return end.expired(); });
  return {ends_.begin(), ends_.end()};
}

void SimNetwork::reset(const Link& link) {
  for (const EndPtr& end : ends()) {
    if (end->host != link.from || end->peer_host != link.to || (link.api && link.api != end->api)) continue;
    end->break_off();
    if (const EndPtr peer = end->peer.lock()) peer->break_off();
  }
}

void SimNetwork::set_power(const std::string& host, bool on) {
  if (on) {
    powerless_.erase(host);
    return retransmit();
  }
  powerless_.insert(host);
  for (const EndPtr& end : ends()) {
    if (end->host == host) end->break_off();
  }
}

}  // namespace millrace::sim
