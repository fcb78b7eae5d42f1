#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

// Plain counts. Each loop has its own, and a reader adds up copies of them.
namespace millrace {

// How many durations fell into each of a fixed row of buckets.
struct Histogram {
  // The buckets' upper bounds, which belong to them. One more takes the rest.
  static constexpr std::array<int64_t, 17> kBoundsUs{
      50,     100,     250,     500,     1'000,     2'500,     5'000,      10'000,    25'000,
      50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 10'000'000, 30'000'000};

  void add(std::chrono::nanoseconds duration) {
    size_t bucket = 0;
    while (bucket < kBoundsUs.size() && duration.count() > kBoundsUs[bucket] * 1000) ++bucket;
    ++buckets[bucket];
    // Nanoseconds would overflow an integer in two days, with 50,000 long polls waiting.
    sum_ns += static_cast<double>(duration.count());
  }

  int64_t count() const {
    int64_t all = 0;
    for (const int64_t some : buckets) all += some;
    return all;
  }

  Histogram& operator+=(const Histogram& other) {
    for (size_t bucket = 0; bucket < buckets.size(); ++bucket) buckets[bucket] += other.buckets[bucket];
    sum_ns += other.sum_ns;
    return *this;
  }

  std::array<int64_t, kBoundsUs.size() + 1> buckets{};
  double sum_ns = 0;
};

// Records that went one way.
struct Flow {
  void add(size_t more_bytes, int64_t more_records) {
    bytes += static_cast<int64_t>(more_bytes);
    records += more_records;
    ++parts;
  }

  Flow& operator+=(const Flow& other) {
    bytes += other.bytes;
    records += other.records;
    parts += other.parts;
    return *this;
  }

  int64_t bytes = 0;
  int64_t records = 0;
  int64_t parts = 0;  // One for each partition of a request or a reply.
};

}  // namespace millrace
