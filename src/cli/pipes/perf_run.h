#pragma once

#include <chrono>
#include <optional>
#include <string>

#include <millrace/common.h>

#include "cli/pipes/latencies.h"

namespace millrace::cli {

// A record carries its run's number and the time when it was due.
inline constexpr int64_t kSmallestPerfRecord = 16;

struct PerfPlan {
  Settings settings;
  std::string topic;
  bool produces = true;
  bool consumes = true;
  int64_t records = INT64_MAX;
  std::optional<std::chrono::milliseconds> duration;
  int64_t record_bytes = 0;
  std::optional<int64_t> rate;  // Records a second.
};

struct PerfFigures {
  int64_t records = 0;
  int64_t bytes = 0;  // Of keys and values.
  std::chrono::duration<double> elapsed{};
  Latencies latencies;
};

struct PerfResult {
  PerfFigures produced;
  PerfFigures consumed;
};

// Ends early if a stop is requested. Throws if a record is not stored, or does not come back.
PerfResult run_perf(const PerfPlan& plan);

}  // namespace millrace::cli
