#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace millrace::bench {

using Clock = std::chrono::steady_clock;

// What a record's length, deltas, null key and header count add to its value in a Kafka batch.
inline constexpr std::size_t kRecordOverhead = 10;

inline constexpr std::size_t kKeyBytes = 8;

enum class Content : std::uint8_t { noise, log_lines };

// The load is a set of streams. Each is an ordered run of records from one connection to one partition.
struct Shape {
  std::size_t record_bytes = 0;
  std::uint32_t batch_records = 0;
  std::uint32_t partitions = 0;
  std::uint32_t connections = 0;
  bool followed = false;  // A consumer tails the log, and latency ends when it has the record.
  bool adopted = false;   // Another process wrote the records, and others may lie after them.
  bool keyed = false;     // Records have keys, and every connection writes to every partition at random.
  Content content = Content::noise;

  std::uint32_t streams() const {
    return keyed ? partitions * connections : std::max(partitions, connections);
  }
  std::uint32_t partition_of(std::uint32_t stream) const { return stream % partitions; }
  std::uint32_t connection_of(std::uint32_t stream) const {
    return keyed ? stream / partitions : stream % connections;
  }
  std::size_t stored_record_bytes() const { return record_bytes + kRecordOverhead + (keyed ? kKeyBytes : 0); }
};

// The first bytes of every record. The rest of it follows from them.
struct Stamp {
  std::uint32_t stream = 0;
  std::uint32_t sequence = 0;
  Clock::time_point intended;
};

}  // namespace millrace::bench
