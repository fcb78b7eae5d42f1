#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <millrace/common.h>

// What `explain` has to say. Its sentences quote names as clients gave them, so whoever shows one escapes it.
namespace millrace::explain {

enum class Severity { problem, note };

struct Finding {
  Severity severity = Severity::problem;
  std::string code;  // For programs, so it never changes. docs/explain.md lists them.
  std::string text;
  std::string fix{};  // Empty if there is nothing to do.
  std::vector<TopicPartition> partitions{};
};

struct Report {
  std::string summary;
  std::vector<Finding> findings;    // Problems first.
  std::vector<std::string> unseen;  // What could not be looked at, and why.

  int64_t problems() const { return std::ranges::count(findings, Severity::problem, &Finding::severity); }
};

}  // namespace millrace::explain
