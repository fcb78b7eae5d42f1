#include "security/meters.h"

#include <algorithm>

namespace millrace::security {
namespace {

// Keeps the sums far from overflow, however small a quota is.
constexpr io::Duration kLongestDebt = std::chrono::hours(24);

int64_t ticks(io::Instant instant) { return instant.time_since_epoch().count(); }

}  // namespace

io::Duration Meter::charge(io::Instant now, io::Duration cost, io::Duration credit) {
  int64_t before = paid_at_.load(std::memory_order_relaxed);
  int64_t after = 0;
  do {
    after = std::min(std::max(before, ticks(now - credit)) + std::min(cost, credit + kLongestDebt).count(),
                     ticks(now + kLongestDebt));
  } while (!paid_at_.compare_exchange_weak(before, after, std::memory_order_relaxed));
  return io::Duration(std::max<int64_t>(after - ticks(now), 0));
}

bool Meter::is_rested(io::Instant now, io::Duration credit) const {
  return paid_at_.load(std::memory_order_relaxed) <= ticks(now - credit);
}

std::shared_ptr<Meter> Meters::find(Key key, io::Instant now, io::Duration credit) {
  const std::scoped_lock lock(mutex_);
  if (now >= next_sweep_) {
    std::erase_if(meters_, [&](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->is_rested(now, credit);
    });
    next_sweep_ = now + credit;
  }
  if (meters_.size() >= kMostMeters && !meters_.contains(key)) key.sharers = {};
  std::shared_ptr<Meter>& meter = meters_[std::move(key)];
  if (!meter) meter = std::make_shared<Meter>();
  return meter;
}

size_t Meters::size() const {
  const std::scoped_lock lock(mutex_);
  return meters_.size();
}

}  // namespace millrace::security
