#pragma once

#include <memory>
#include <span>
#include <string>
#include <thread>

#include "records.h"
#include "shape.h"
#include "tally.h"

namespace millrace::bench {

// When each unit of work is due at a fixed rate. At rate zero it is due at once.
struct Schedule {
  double per_second = 0;
  Clock::time_point start = Clock::now();

  // Sleeps until `done` units should have passed, and returns that time, however late it is by now.
  Clock::time_point wait_for(std::uint64_t done) const {
    if (per_second == 0) return Clock::now();
    const std::chrono::duration<double> offset(static_cast<double>(done) / per_second);
    const auto due = start + std::chrono::duration_cast<Clock::duration>(offset);
    std::this_thread::sleep_until(due);
    return due;
  }
};

// Connected when made. Its threads report to the tally until the process ends, so it is never destroyed.
class Client {
 public:
  virtual ~Client() = default;

  // Sends the batch that begins with this record, without waiting for the reply.
  virtual void send_batch(const Stamp& first) = 0;
  // Reads the whole log, which must hold exactly `written` records in each partition, no faster than a
  // schedule in stored bytes allows.
  virtual void read_all(std::span<const std::uint64_t> written, Schedule bytes, RecordChecker& checker) = 0;
};

struct Target {
  std::uint16_t port = 0;
  std::string topic;
  std::span<char*> producer_settings;  // librdkafka's, as name=value.
};

std::unique_ptr<Client> connect_with_librdkafka(const Target& target, const Shape& shape, Tally& tally);
std::unique_ptr<Client> connect_to_floor(const Target& target, const Shape& shape, Tally& tally);

}  // namespace millrace::bench
