#pragma once

#include <span>
#include <vector>

#include "shape.h"

namespace millrace::bench {

inline constexpr std::size_t kMaxRecordBytes = 1 << 20;

void write_record(const Stamp& stamp, std::span<char> record, Content content = Content::noise);
// Looks random, and differs for every record.
std::uint64_t key_of(const Stamp& stamp);

// Ends the process at the first record that is altered, misplaced, repeated or out of order.
class RecordChecker {
 public:
  explicit RecordChecker(const Shape& shape) : shape_(shape), next_(shape.streams()) {}

  Stamp check(std::uint32_t partition, std::span<const char> record);
  std::uint64_t count() const { return count_; }

 private:
  Shape shape_;
  std::vector<std::uint32_t> next_;
  std::uint64_t count_ = 0;
};

}  // namespace millrace::bench
