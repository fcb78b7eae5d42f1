#include "broker/connections.h"

#include <algorithm>

#include "broker/connection.h"
#include "broker/counters.h"

namespace millrace::broker {
namespace {

// One timer serves them all, so an idle connection is closed up to a quarter late.
constexpr int kSweepsPerIdleTime = 4;
constexpr int64_t kLongestSweepMs = int64_t{365} * 86'400'000;

}  // namespace

Connections::Connections(Shard& shard, const std::vector<std::unique_ptr<Connections>>& all)
    : shard_(shard),
      all_(all),
      warden_(*shard.node().memory, io::Millis(shard.node().config.connections_max_stall_ms)) {
  if (shard.node().config.connections_max_idle_ms >= 0) sweep_idle();
}

void Connections::adopt(std::shared_ptr<Connection> connection) {
  if (closed_) return;
  connection->attach(*this, ++arrivals_);
  open_.emplace(arrivals_, std::move(connection));
  ++shard_.counters().connections;
}

void Connections::release(uint64_t arrival, Shard* next) {
  Connections* target = next != nullptr ? all_[next->index()].get() : nullptr;
  shard_.loop().post([target, connection = std::move(open_.extract(arrival).mapped())]() mutable {
    if (target == nullptr) return;
    target->shard().loop().post(
        [target, connection = std::move(connection)]() mutable { target->adopt(std::move(connection)); });
  });
  --shard_.counters().connections;
  if (closed_ && open_.empty()) emptied_.notify();
}

io::Task<io::Done> Connections::close_all(io::Duration limit) {
  closed_ = true;
  for (auto next = open_.begin(); next != open_.end();) (next++)->second->finish();
  if (!open_.empty()) co_await emptied_.wait(limit);
  while (!open_.empty()) open_.begin()->second->close();
  co_return io::Done();
}

void Connections::sweep_idle() {
  for (auto next = open_.begin(); next != open_.end();) {
    Connection& connection = *(next++)->second;
    if (connection.count_idle_sweep() > kSweepsPerIdleTime) connection.close();
  }
  const int64_t period = shard_.node().config.connections_max_idle_ms / kSweepsPerIdleTime + 1;
  idle_timer_.start(io::Millis(std::min(period, kLongestSweepMs)), [this] { sweep_idle(); });
}

}  // namespace millrace::broker
