#include "records.h"

#include <random>

#include "support.h"

namespace millrace::bench {
namespace {

constexpr std::size_t kDistinctBodies = 65521;  // Prime, so that every stream goes through all of them.

const char* body_of(const Stamp& stamp) {
  static const std::vector<char> noise = [] {
    std::vector<char> bytes(kDistinctBodies + kMaxRecordBytes);
    std::mt19937 random;
    for (char& byte : bytes) byte = static_cast<char>(random());
    return bytes;
  }();
  return &noise[(std::size_t{stamp.sequence} * 131 + std::size_t{stamp.stream} * 7919) % kDistinctBodies];
}

}  // namespace

void write_record(const Stamp& stamp, std::span<char> record) {
  std::memcpy(record.data(), &stamp, sizeof stamp);
  std::memcpy(record.data() + sizeof stamp, body_of(stamp), record.size() - sizeof stamp);
}

Stamp RecordChecker::check(std::uint32_t partition, std::span<const char> record) {
  if (record.size() != shape_.record_bytes) {
    fail("partition {} returned a record of {} bytes, not {}", partition, record.size(), shape_.record_bytes);
  }
  Stamp stamp;
  std::memcpy(&stamp, record.data(), sizeof stamp);
  if (stamp.stream >= next_.size() || shape_.partition_of(stamp.stream) != partition) {
    fail("partition {} returned a record that was not sent to it", partition);
  }
  if (stamp.sequence != next_[stamp.stream]) {
    fail("stream {} returned record {} in place of {}", stamp.stream, stamp.sequence, next_[stamp.stream]);
  }
  if (std::memcmp(record.data() + sizeof stamp, body_of(stamp), record.size() - sizeof stamp) != 0) {
    fail("record {} of stream {} came back altered", stamp.sequence, stamp.stream);
  }
  ++next_[stamp.stream];
  ++count_;
  return stamp;
}

}  // namespace millrace::bench
