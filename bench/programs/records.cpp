#include "records.h"

#include <random>

#include "support.h"

namespace millrace::bench {
namespace {

constexpr std::size_t kDistinctBodies = 65521;  // Prime, so that every stream goes through all of them.

constexpr std::size_t kDistinctLines = 4099;  // Prime too, and more than a batch holds.

std::string log_line(std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<const char*> words) {
    return words.begin()[random() % words.size()];
  };
  std::string line = fmt::format("2026-03-14T09:{:02}:", random() % 60);
  line += fmt::format("{:06.3f}Z ", static_cast<double>(random() % 60000) / 1000);
  line += one_of({"INFO ", "INFO ", "INFO ", "DEBUG ", "WARN ", "ERROR "});
  line += one_of({"service=orders ", "service=payments ", "service=search ", "service=accounts "});
  line += one_of({"method=GET ", "method=GET ", "method=POST ", "method=PUT "});
  line += one_of({"path=/v2/orders/", "path=/v2/carts/", "path=/v1/customers/"});
  line += fmt::format("{} ", random() % 1000000);
  line += one_of({"status=200 ", "status=200 ", "status=200 ", "status=404 ", "status=503 "});
  line += fmt::format("duration_ms={} ", random() % 900);
  line += fmt::format("trace={:08x} ", random());
  return line + one_of({"msg=\"the request was served from the cache of this region\" ",
                        "msg=\"the upstream answered after a retry on another host\" "});
}

// A record starts at the start of a line, and runs on into the next if it is longer.
const char* line_of(const Stamp& stamp) {
  struct Text {
    std::string lines;
    std::vector<std::size_t> starts;
  };
  static const Text text = [] {
    Text made;
    std::mt19937 random;
    while (made.starts.size() < kDistinctLines) {
      made.starts.push_back(made.lines.size());
      made.lines += log_line(random);
    }
    while (made.lines.size() < made.starts.back() + kMaxRecordBytes) made.lines += log_line(random);
    return made;
  }();
  return &text.lines[text.starts[(std::size_t{stamp.sequence} * 131 + stamp.stream) % kDistinctLines]];
}

const char* body_of(const Stamp& stamp, Content content) {
  if (content == Content::log_lines) return line_of(stamp);
  static const std::vector<char> noise = [] {
    std::vector<char> bytes(kDistinctBodies + kMaxRecordBytes);
    std::mt19937 random;
    for (char& byte : bytes) byte = static_cast<char>(random());
    return bytes;
  }();
  return &noise[(std::size_t{stamp.sequence} * 131 + std::size_t{stamp.stream} * 7919) % kDistinctBodies];
}

}  // namespace

void write_record(const Stamp& stamp, std::span<char> record, Content content) {
  std::memcpy(record.data(), &stamp, sizeof stamp);
  std::memcpy(record.data() + sizeof stamp, body_of(stamp, content), record.size() - sizeof stamp);
}

std::uint64_t key_of(const Stamp& stamp) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  return (std::uint64_t{stamp.stream} << 32 | stamp.sequence) * kOdd;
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
  if (std::memcmp(record.data() + sizeof stamp, body_of(stamp, shape_.content),
                  record.size() - sizeof stamp) != 0) {
    fail("record {} of stream {} came back altered", stamp.sequence, stamp.stream);
  }
  ++next_[stamp.stream];
  ++count_;
  return stamp;
}

}  // namespace millrace::bench
