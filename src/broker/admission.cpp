#include "broker/admission.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "io/log_limiter.h"
#include "io/wake_ups.h"

namespace millrace::broker {
namespace {

class CountedStream final : public io::Stream, public io::LowWater {
 public:
  CountedStream(std::unique_ptr<io::Stream> stream, io::Callback on_close)
      : stream_(std::move(stream)), on_close_(std::move(on_close)) {}
  // First, so that a peer that sees the close can take the place.
  ~CountedStream() override { on_close_(); }

  void watch(io::Callback on_ready) override { stream_->watch(std::move(on_ready)); }
  void unwatch() override { stream_->unwatch(); }
  Result<size_t> read(MutableBytes into) override { return stream_->read(into); }
  Result<size_t> write(std::span<const ByteView> parts, bool more) override {
    return stream_->write(parts, more);
  }
  Result<size_t> send_file(const io::FileRange& range) override { return stream_->send_file(range); }
  void set_low_water(size_t count) override { set(*stream_, count); }
  void narrow_window() override { narrow(*stream_); }
  io::Address local_address() const override { return stream_->local_address(); }
  io::Address peer_address() const override { return stream_->peer_address(); }

 private:
  const std::unique_ptr<io::Stream> stream_;
  io::Callback on_close_;
};

// Open connections by some key. Only keys that have one take memory.
template <typename Key>
class Tally {
 public:
  int64_t of(const Key& key) const {
    const auto found = counts_.find(key);
    return found == counts_.end() ? 0 : found->second;
  }

  void change(const Key& key, int by) {
    int64_t& count = counts_[key];
    count += by;
    if (count == 0) counts_.erase(key);
  }

 private:
  std::map<Key, int64_t> counts_;
};

// What a connection counts against.
struct Place {
  std::string listener;
  std::string host;
  bool for_brokers;  // Its listener is the inter-broker one, and clients have another.
};

}  // namespace

struct Admission::Counts {
  // Each of these needs the lock.
  Result<> check(const Place& place, int32_t listener_limit) const {
    const int64_t of_clients = by_kind.of(false);
    const size_t kept = has_listener_for_brokers && !place.for_brokers ? descriptors / 8 : 0;
    if (std::cmp_greater_equal(of_clients + by_kind.of(true), descriptors - kept)) {
      return fail(Errc::no_descriptors, "{} are open, all that the descriptor limit allows; raise ulimit -n",
                  of_clients + by_kind.of(true));
    }
    if (!place.for_brokers && of_clients >= config.max_connections)
      return fail(Errc::policy_violation, "max.connections is {}", config.max_connections);
    if (by_listener.of(place.listener) >= listener_limit)
      return fail(Errc::policy_violation, "max.connections of listener {} is {}", place.listener,
                  listener_limit);
    const auto own = config.max_connections_per_ip_overrides.find(place.host);
    const bool overridden = own != config.max_connections_per_ip_overrides.end();
    const int32_t host_limit = overridden ? own->second : config.max_connections_per_ip;
    if (by_host.of({place.for_brokers, place.host}) < host_limit) return {};
    return fail(Errc::policy_violation, "max.connections.per.ip{} allows its address {}",
                overridden ? ".overrides" : "", host_limit);
  }

  void change(const Place& place, int by) {
    by_kind.change(place.for_brokers, by);
    by_listener.change(place.listener, by);
    by_host.change({place.for_brokers, place.host}, by);
  }

  Counts(const config::BrokerConfig& settings, io::Clock& clock, size_t spare)
      : config(settings), descriptors(spare), refusals(clock) {}

  // A stream may outlive the broker, and so uses none of these.
  const config::BrokerConfig& config;
  const size_t descriptors;
  const bool has_listener_for_brokers = config.zookeeper_connect && config.listeners.size() > 1;
  io::LogLimiter refusals;

  std::mutex mutex;
  Tally<bool> by_kind;
  Tally<std::string> by_listener;
  Tally<std::pair<bool, std::string>> by_host;  // Clients on a broker's host must not use up its share.
};

size_t descriptors_for_connections(size_t limit) {
  // Logs take a quarter. The rest is for the pool, replies in flight and calls to other brokers.
  constexpr size_t kLeastSpare = 1024;
  return limit / 2 + std::max(limit / 8, kLeastSpare) - kLeastSpare;
}

Admission::Admission(const config::BrokerConfig& config, io::Clock& clock, size_t descriptors)
    : counts_(std::make_shared<Counts>(config, clock, descriptors)) {}

Admission::~Admission() = default;

std::unique_ptr<io::Stream> Admission::admit(std::unique_ptr<io::Stream> stream,
                                             const config::Listener& listener) {
  const io::Address peer = stream->peer_address();
  Place place{
      listener.name, peer.host,
      counts_->has_listener_for_brokers && listener.name == counts_->config.inter_broker_listener_name};
  std::unique_lock lock(counts_->mutex);
  const Result<> allowed = counts_->check(place, listener.max_connections);
  if (allowed) counts_->change(place, 1);
  lock.unlock();
  if (!allowed) {
    counts_->refusals.warn("refusing the connection from {}: {}", peer.to_string(), allowed.error().message);
    return nullptr;
  }
  return std::make_unique<CountedStream>(std::move(stream), [counts = counts_, place = std::move(place)] {
    const std::lock_guard guard(counts->mutex);
    counts->change(place, -1);
  });
}

}  // namespace millrace::broker
