#include "sim/network.h"

#include <algorithm>
#include <vector>

namespace millrace::sim {
namespace {

constexpr size_t kWindow = 64 * 1024;

struct End {
  io::Address address;
  Bytes inbox;
  bool closed = false;
  io::Loop* loop = nullptr;
  io::Callback on_ready;
};

void notify(const std::shared_ptr<End>& end) {
  if (end->loop == nullptr) return;
  end->loop->post([end] {
    if (end->loop == io::Loop::current()) end->on_ready();
  });
}

class SimStream final : public io::Stream {
 public:
  SimStream(io::Random& random, std::shared_ptr<End> self, std::shared_ptr<End> peer)
      : random_(random), self_(std::move(self)), peer_(std::move(peer)) {}

  ~SimStream() override {
    self_->loop = nullptr;
    self_->closed = true;
    notify(peer_);
  }

  void watch(io::Callback on_ready) override {
    self_->loop = io::Loop::current();
    self_->on_ready = std::move(on_ready);
    notify(self_);
  }

  void unwatch() override { self_->loop = nullptr; }

  Result<size_t> read(MutableBytes into) override {
    Bytes& inbox = self_->inbox;
    if (inbox.empty() && peer_->closed) return fail(Errc::connection_closed, "closed by the peer");
    const size_t count = some_of(std::min(into.size(), inbox.size()));
    if (count == 0) return 0;
    std::copy_n(inbox.data(), count, into.data());
    inbox.erase(inbox.begin(), inbox.begin() + static_cast<ptrdiff_t>(count));
    if (!inbox.empty() || peer_->closed) notify(self_);
    notify(peer_);
    return count;
  }

  Result<size_t> write(std::span<const ByteView> parts, bool) override {
    if (peer_->closed) return fail(Errc::connection_closed, "closed by the peer");
    size_t total = 0;
    for (ByteView part : parts) total += part.size();
    const size_t count = some_of(std::min(total, kWindow - peer_->inbox.size()));
    size_t left = count;
    for (ByteView part : parts) {
      part = part.first(std::min(left, part.size()));
      peer_->inbox.insert(peer_->inbox.end(), part.begin(), part.end());
      left -= part.size();
    }
    if (count > 0) notify(peer_);
    if (count < total && peer_->inbox.size() < kWindow) notify(self_);
    return count;
  }

  Result<size_t> send_file(const io::FileRange& range) override {
    Bytes bytes(range.size);
    MILLRACE_TRY_VALUE(count, range.file->read_at(range.position, bytes));
    if (count < range.size) return fail(Errc::io_failure, "the file is shorter than the range being sent");
    const ByteView part = bytes;
    return write(std::span(&part, 1), false);
  }

  io::Address local_address() const override { return self_->address; }
  io::Address peer_address() const override { return peer_->address; }

 private:
  size_t some_of(size_t size) { return size > 1 && random_.below(4) == 0 ? 1 + random_.below(size) : size; }

  io::Random& random_;
  std::shared_ptr<End> self_, peer_;
};

}  // namespace

class SimNetwork::SimListener final : public io::Listener {
 public:
  SimListener(SimNetwork& network, io::Address address) : network_(network), address_(std::move(address)) {
    network_.listeners_[address_.port] = this;
  }
  ~SimListener() override { network_.listeners_.erase(address_.port); }

  void accept(std::move_only_function<void(std::unique_ptr<io::Stream>)> on_stream) override {
    loop_ = io::Loop::current();
    on_stream_ = std::move(on_stream);
    hand_over();
  }

  io::Address address() const override { return address_; }

  void arrive(std::unique_ptr<io::Stream> stream) {
    backlog_->push_back(std::move(stream));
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
  io::Address address_;
  io::Loop* loop_ = nullptr;
  std::move_only_function<void(std::unique_ptr<io::Stream>)> on_stream_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

Result<std::unique_ptr<io::Listener>> SimNetwork::listen(const io::Address& address) {
  io::Address bound{address.host, address.port == 0 ? next_port_++ : address.port};
  if (listeners_.contains(bound.port)) return fail(Errc::in_use, "{} is in use", bound.to_string());
  return std::make_unique<SimListener>(*this, std::move(bound));
}

io::Task<Result<std::unique_ptr<io::Stream>>> SimNetwork::connect(io::Address address, io::Duration) {
  const auto listener = listeners_.find(address.port);
  if (listener == listeners_.end())
    co_return fail(Errc::connection_refused, "{} refused", address.to_string());
  auto client = std::make_shared<End>(io::Address{"127.0.0.1", next_port_++});
  auto server = std::make_shared<End>(address);
  listener->second->arrive(std::make_unique<SimStream>(random_, server, client));
  co_return std::make_unique<SimStream>(random_, client, server);
}

}  // namespace millrace::sim
