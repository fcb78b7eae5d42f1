#include "broker/connection.h"

#include "broker/api/cluster_forwarding.h"
#include "broker/api/versions.h"
#include "broker/batch_checker.h"
#include "broker/connections.h"
#include "broker/counters.h"
#include "broker/doorway.h"
#include "broker/login.h"

namespace millrace::broker {
namespace {

constexpr size_t kMaxRequestsInFlight = 256;
constexpr size_t kMaxBytesInFlight = 4 * 1024 * 1024;
constexpr int kRequestsPerTurn = 256;

// Moving costs two system calls, and saves two wake-ups on every later request.
constexpr int kStreakToMove = 16;

bool is_long_poll(protocol::ApiKey key) {
  return key == protocol::ApiKey::fetch || key == protocol::ApiKey::join_group ||
         key == protocol::ApiKey::sync_group;
}

}  // namespace

Connection::Connection(Arrival arrival, std::string listener)
    : stream_(std::move(arrival.stream)),
      client_{std::move(arrival.identity), std::move(listener), stream_->local_address(),
              stream_->peer_address()},
      reader_(std::move(arrival.reader)) {}

void Connection::attach(Connections& home, uint64_t arrival) {
  arrival_ = arrival;
  home_ = &home;
  streak_ = 0;
  move_in(home.warden());
  stream_->watch([this] { pump(); });
  pump_soon();
}

int Connection::count_idle_sweep() {
  return exchanges_.empty() && !throttled_.pending() ? ++idle_sweeps_ : 0;
}

void Connection::close() {
  if (home_ == nullptr) return;
  stream_->unwatch();
  handlers_.cancel();
  throttled_.cancel();
  exchanges_.clear();
  sending_ = {};
  reader_.clear();
  held_ = {};
  move_out();
  std::exchange(home_, nullptr)->release(arrival_, nullptr);
}

void Connection::evict(const std::string& why) {
  end_because({Errc::timed_out, why});
  close();
}

void Connection::finish() {
  input_ended_ = true;
  streak_ = 0;
  if (exchanges_.empty() ? sending_.empty() : polling_) close();
}

void Connection::pump_soon() {
  if (std::exchange(pump_due_, true)) return;
  io::Loop::current()->post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) {
      self->pump_due_ = false;
      self->pump();
    }
  });
}

void Connection::pump() {
  if (home_ == nullptr) return;
  idle_sweeps_ = 0;
  work_this_turn_ = 0;
  now_.reset();
  for (int started = 0;; ++started) {
    if (const Result<> sent = send_replies(); !sent) {
      end_because(sent.error());
      return close();
    }
    if (streak_ >= kStreakToMove && exchanges_.empty() && sending_.empty() && !pump_due_ &&
        !throttled_.pending()) {
      stream_->unwatch();
      reader_.detach();
      client_.produce_turn.reset();
      move_out();
      return std::exchange(home_, nullptr)->release(arrival_, favourite_);
    }
    if (started == kRequestsPerTurn || work_this_turn_ >= BatchChecker::kWorkOnLoop) {
      pump_soon();
      return report_holdings();
    }
    const Result<bool> progress = start_next();
    if (!progress) end_because(progress.error());
    if (!progress || !*progress) break;
  }
  // What arrived whole is served even if the peer has gone: acks=0 producers do not wait.
  if (input_ended_ && (exchanges_.empty() ? sending_.empty() : polling_)) return close();
  if (barrier_ || !sending_.empty() || throttled_.pending()) {
    reader_.detach();
    if (!held_.empty() && !held_.unique()) held_ = SharedBytes::copy_of(held_.view());
  }
  report_holdings();
}

void Connection::report_holdings() {
  Phase phase = waits_long() ? Phase::polling : Phase::working;
  if (awaits_input_ && reader_.held() > 0) phase = Phase::receiving;
  if (!sending_.empty()) phase = Phase::sending;
  report(reader_.held() + held_.size() + memory_in_flight_ + sending_.held(), phase);
}

Result<> Connection::send_replies() {
  std::optional<std::string> fatal;
  if (!exchanges_.empty() && exchanges_.front().reply) now_.reset();
  while (!fatal && !exchanges_.empty() && exchanges_.front().reply) {
    Exchange& exchange = exchanges_.front();
    count(exchange);
    fatal = std::move(exchange.request.close_because);
    if (!exchange.reply->bytes.empty()) sending_.push(std::move(*exchange.reply));
    if (exchange.request.throttle > io::Millis())
      throttled_.start(exchange.request.throttle, [this] { pump(); });
    bytes_in_flight_ -= exchange.request_size;
    memory_in_flight_ -= exchange.memory;
    barrier_ = false;
    exchanges_.pop_front();
  }
  if (!sending_.empty()) {
    const size_t before = sending_.sent();
    MILLRACE_TRY(sending_.flush(*stream_));
    sending_.empty() ? note_all_sent() : note_moved(sending_.sent() - before);
  }
  if (fatal) return fail(Errc::malformed, "{}", *fatal);
  return {};
}

io::Instant Connection::now() {
  if (!now_) now_ = home_->shard().node().runtime.clock.now();
  return *now_;
}

void Connection::count(const Exchange& exchange) {
  const Request& request = exchange.request;
  Counters& counters = home_->shard().counters();
  ApiCounts& counts = request.from_broker && exchange.api->key == protocol::ApiKey::fetch
                          ? counters.follower_fetches()
                          : counters.apis[static_cast<size_t>(exchange.api - served_apis().data())];
  counts.latency.add(now() - exchange.began);
  counts.request_bytes += static_cast<int64_t>(sizeof(int32_t) + exchange.request_size);
  counts.response_bytes += static_cast<int64_t>(exchange.reply->size());
  if (request.throttle > io::Millis()) {
    ++counters.throttled_requests;
    counters.throttled_ms += request.throttle.count();
  }
}

bool Connection::has_room() const {
  return !barrier_ && !throttled_.pending() && sending_.empty() && exchanges_.size() < kMaxRequestsInFlight &&
         bytes_in_flight_ < kMaxBytesInFlight &&
         (exchanges_.empty() || !home_->shard().node().memory->is_tight());
}

bool Connection::waits_long() const {
  return (barrier_ && polling_) || (throttled_.pending() && sending_.empty());
}

Result<bool> Connection::start_next() {
  awaits_input_ = false;
  // One request is read ahead of a long wait, which is how a client that has left is noticed.
  if (input_ended_ || !(has_room() || waits_long())) return false;
  if (held_.empty()) {
    const uint64_t before = reader_.received();
    MILLRACE_TRY_VALUE(frame, reader_.next(*stream_, home_->warden().receive_buffer(), this));
    note_moved(reader_.received() - before);
    awaits_input_ = frame.empty();
    if (awaits_input_) return false;
    note_whole_request();
    held_ = std::move(frame);
  }
  if (!has_room() && !throttled_.pending()) return false;
  MILLRACE_TRY_VALUE(prefix, protocol::peek_request(held_.view()));
  if (throttled_.pending()) {
    // Its client may give up on this one too. Only a Produce is worth serving after that.
    if (prefix.api_key != protocol::ApiKey::produce)
      MILLRACE_TRY(reader_.peek(*stream_, home_->warden().receive_buffer(), 1));
    return false;
  }
  const auto key = std::to_underlying(prefix.api_key);
  const Api* api = find_api(key);
  if (api == nullptr || (api->is_private && !client_.is_broker)) {
    return fail(Errc::unsupported, "it asked for API {} ({}), which is not served", key,
                name(prefix.api_key));
  }
  if (!api->overlaps && !exchanges_.empty()) return false;
  if (client_.login) MILLRACE_TRY(check_login(home_->shard(), client_, api->key));
  MILLRACE_TRY(start(*api, prefix, std::exchange(held_, {})));
  return true;
}

Result<> Connection::start(const Api& api, const protocol::RequestPrefix& prefix, SharedBytes frame) {
  if (prefix.version < api.min_version || prefix.version > api.max_version) {
    if (api.key != protocol::ApiKey::api_versions) {
      return fail(Errc::unsupported, "it sent {} version {}, and versions {} to {} are served", name(api.key),
                  prefix.version, api.min_version, api.max_version);
    }
    sending_.push(refuse_api_versions(prefix.correlation_id));
    return {};
  }
  protocol::Reader reader(frame.view());
  MILLRACE_TRY_VALUE(header,
                     protocol::parse_request_header(reader, prefix.version >= api.first_flexible_version));
  Exchange& exchange =
      exchanges_.emplace_back(Request{home_->shard(), client_, prefix.version, prefix.correlation_id,
                                      std::move(header.client_id).value_or("")},
                              frame.size(), &api, now());
  bytes_in_flight_ += frame.size();
  barrier_ = !api.overlaps;
  polling_ = is_long_poll(api.key);
  if (api.overlaps) exchange.request.frame = std::move(frame);
  exchange.request.from_broker = api.is_private;
  const RequestMemory& memory = *home_->shard().node().memory;
  const size_t most_weight =
      api.is_private || is_exempt() ? memory.budget()->limit() / 2 : memory.largest_job();
  exchange.request.weight = most_weight;
  const io::Clock& clock = home_->shard().node().runtime.clock;
  const io::Instant began = is_metered(exchange.request) ? clock.now() : io::Instant();
  // The body is decoded before spawn() returns.
  handlers_.spawn(run(api, exchange, reader.rest()));
  if (is_metered(exchange.request)) charge_time(exchange.request, clock.now() - began);
  // One that is passed on to the controller is copied, not decoded.
  const size_t weight =
      exchange.request.weight == most_weight ? exchange.request_size : exchange.request.weight;
  exchange.memory = weight + (api.overlaps ? exchange.request_size : 0);
  memory_in_flight_ += exchange.memory;
  work_this_turn_ += exchange.request.work + weight;
  if (exchange.request.from_broker) exempt();
  note_owner();
  return {};
}

io::Task<> Connection::run(const Api& api, Exchange& exchange, ByteView body) {
  Request& request = exchange.request;
  const bool forwarded = is_for_controller(api.key) && request.config().zookeeper_connect;
  exchange.reply = co_await (forwarded ? run_at_controller(api, request, body) : api.run(request, body));
  exchange.request.frame = {};
  pump_soon();
}

void Connection::note_owner() {
  Shard* owner = std::exchange(client_.sole_owner, nullptr);
  streak_ = owner != nullptr && owner == favourite_ && owner != &home_->shard() ? streak_ + 1 : 0;
  favourite_ = owner;
}

void Connection::end_because(const Error& error) {
  if (!input_ended_ && error.code != Errc::connection_closed) {
    home_->shard().node().closed_connections.warn("closing the connection from {}: {}",
                                                  client_.peer.to_string(), error.message);
  }
  input_ended_ = true;
}

}  // namespace millrace::broker
