#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "io/clock.h"
#include "security/quota.h"

namespace millrace::security {

// What those who share a quota have used of it, kept as the time at which that use is paid off. Any thread.
class Meter {
 public:
  // Adds the time that some use takes at the quota's rate. Up to `credit` of time left unused counts against
  // it. Returns how long the user must now wait.
  io::Duration charge(io::Instant now, io::Duration cost, io::Duration credit);
  // Whether it is as good as new.
  bool is_rested(io::Instant now, io::Duration credit) const;

 private:
  std::atomic<int64_t> paid_at_ = INT64_MIN;
};

// A broker's meters. They outlast connections, so that connecting again forgives nothing. Any thread.
class Meters {
 public:
  // Past this many, newcomers share one meter for each kind and rate.
  static constexpr size_t kMostMeters = 100'000;

  // A new rate gets a new meter, so that raising a quota frees those who waited under the old one.
  struct Key {
    QuotaKind kind{};
    QuotaEntity sharers;
    double rate = 0;

    auto operator<=>(const Key&) const = default;
  };

  // Takes a lock, so keep the answer.
  std::shared_ptr<Meter> find(Key key, io::Instant now, io::Duration credit);
  size_t size() const;

 private:
  mutable std::mutex mutex_;
  std::map<Key, std::shared_ptr<Meter>> meters_;
  io::Instant next_sweep_;
};

}  // namespace millrace::security
