#pragma once

#include <string>

#include "records.h"
#include "support.h"

// The work of the `clients` workload. One program does it with Millrace's library and one with librdkafka.
namespace millrace::bench {

// The settings that both libraries get.
inline constexpr int kBatchBytes = 16384;
inline constexpr int kLingerMs = 5;
inline constexpr int kRequestsInFlight = 5;
inline constexpr std::size_t kUnacknowledgedBytes = 4 << 20;
inline constexpr int kPartitionFetchBytes = 1 << 20;
inline constexpr int kFetchWaitMs = 100;
inline constexpr int kRecordsPerPoll = 500;

inline constexpr std::chrono::milliseconds kLongestSilence(30'000);

// The partitions get `shape.batch_records` records each in turn, `turns` times over.
struct Job {
  std::string brokers;
  std::string topic;
  Shape shape;
  std::uint32_t turns = 0;

  std::uint64_t records() const { return std::uint64_t{turns} * shape.partitions * shape.batch_records; }
};

// Ends the process unless each record is acknowledged with the next offset of its partition.
class DeliveryChecker {
 public:
  explicit DeliveryChecker(const Shape& shape) : next_(shape.partitions) {}

  void check(std::int32_t partition, std::int64_t offset) {
    std::int64_t& next = next_.at(static_cast<std::size_t>(partition));
    if (offset != next) fail("partition {} acknowledged offset {} in place of {}", partition, offset, next);
    ++next;
    ++count_;
  }

  std::int64_t count(std::uint32_t partition) const { return next_[partition]; }
  std::uint64_t count() const { return count_; }

 private:
  std::vector<std::int64_t> next_;
  std::uint64_t count_ = 0;
};

std::string library_name();
// Returns once every record has its result.
void produce(const Job& job, DeliveryChecker& checker);
// Returns once `checker` has seen them all.
void consume(const Job& job, RecordChecker& checker);

}  // namespace millrace::bench
