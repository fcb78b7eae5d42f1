#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/log.h"
#include "io/files.h"
#include "records/builder.h"
#include "sim/world.h"
#include "storage/file_names.h"
#include "storage/log.h"

namespace millrace::storage {

using Operation = sim::SimDisk::Operation;

inline constexpr TopicId kTopic{{1, 2, 3}};
inline constexpr int64_t kStartMs = 1'700'000'000'000;

struct BatchSpec {
  int records = 1;
  size_t value_size = 100;
  int64_t timestamp = kStartMs;  // Of the first record; each next one is a millisecond later.
  int64_t producer = -1;
  int16_t producer_epoch = 0;
  int32_t sequence = 0;
};

inline SharedBytes make_batch(const BatchSpec& spec = {}) {
  records::BatchBuilder builder({.producer_id = ProducerId(spec.producer),
                                 .producer_epoch = spec.producer_epoch,
                                 .base_sequence = spec.sequence});
  const Bytes value(spec.value_size, static_cast<uint8_t>(spec.timestamp | 1));
  for (int i = 0; i < spec.records; ++i) builder.add(spec.timestamp + i, std::nullopt, ByteView(value));
  return builder.build();
}

// Stamps the batches to follow each other from `base` on, and gives them as a leader would send them.
inline SharedBytes as_sent(const std::vector<SharedBytes>& batches, Offset base, LeaderEpoch epoch) {
  Bytes all;
  for (const SharedBytes& batch : batches) {
    records::stamp_base_offset(batch.span(), base);
    records::stamp_leader_epoch(batch.span(), epoch);
    base = records::BatchView(batch.view()).next_offset();
    all.insert(all.end(), batch.view().begin(), batch.view().end());
  }
  return SharedBytes::copy_of(all);
}

inline Bytes bytes_of(const io::Payload& payload) {
  const auto* range = std::get_if<io::FileRange>(&payload);
  if (range == nullptr) return to_bytes(std::get<SharedBytes>(payload).view());
  Bytes bytes(range->size);
  bytes.resize(range->file->read_at(range->position, bytes).value());
  return bytes;
}

template <typename T>
std::optional<Errc> error_of(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error().code);
}

// One log on a simulated disk, with a count of the disk's operations.
struct Rig {
  explicit Rig(uint64_t seed = 1, StorageLimits limits = {})
      : world(seed), storage(world, world.disk(), world.pool(), limits) {
    log::set_level(log::Level::off);
    MILLRACE_CHECK(io::make_durable_folder(disk(), "/data").has_value());
    disk().fault = [this](Operation operation, const std::string& path) {
      ++counts[operation];
      return fault ? fault(operation, path) : std::nullopt;
    };
  }

  ~Rig() {
    log.reset();
    world.drop_pending();
  }

  sim::SimDisk& disk() { return world.disk(); }
  std::string path(int64_t base, std::string_view suffix = kLogSuffix) const {
    return segment_path(folder, Offset(base), suffix);
  }
  Bytes contents(const std::string& file) { return io::read_file(disk(), file).value(); }
  std::shared_ptr<io::File> file(const std::string& name) {
    return disk().open(name, io::OpenMode::write).value();
  }
  void flip_byte(const std::string& name, size_t position) {
    const uint8_t flipped = contents(name).at(position) ^ 0x55;
    ASSERT_TRUE(file(name)->write_at(position, ByteView(&flipped, 1)));
  }

  Result<> open() {
    MILLRACE_TRY_VALUE(stored, open_log(disk(), world, {folder, kTopic, config}));
    log = std::make_unique<Log>(storage, std::move(stored), config);
    return {};
  }

  void kill() {
    log.reset();
    world.drop_pending();
  }

  void lose_power() {
    kill();
    disk().lose_power();
  }

  void close() {
    ASSERT_TRUE(world.wait(log->close()));
    log.reset();
  }

  void fail_once(Operation wanted, Errc code, int skip = 0) {
    fault = [=](Operation operation, const std::string&) mutable {
      return operation == wanted && skip-- == 0 ? std::optional(code) : std::nullopt;
    };
  }

  Result<Staged> append(const BatchSpec& spec = {}) {
    const SharedBytes batch = make_batch(spec);
    MILLRACE_TRY_VALUE(staged, log->stage(batch, epoch));
    MILLRACE_TRY(log->write_staged());
    if (!staged.duplicate) appended.insert(appended.end(), batch.view().begin(), batch.view().end());
    return staged;
  }

  void append_many(int count, BatchSpec spec = {}) {
    for (int i = 0; i < count; ++i, spec.timestamp += spec.records) ASSERT_TRUE(append(spec));
  }

  Result<Fetched> read(const ReadRequest& request) {
    MILLRACE_TRY_VALUE(warm, log->try_read(request));
    return warm ? std::move(*warm) : world.wait(log->read(request));
  }

  Result<Bytes> read_all() {
    Bytes all;
    for (Offset from = log->start_offset(); from < log->end_offset();) {
      MILLRACE_TRY_VALUE(fetched, read({from, log->end_offset(), 20'000, true}));
      const Bytes bytes = bytes_of(fetched.batches);
      all.insert(all.end(), bytes.begin(), bytes.end());
      MILLRACE_CHECK(fetched.next_offset > from);
      from = fetched.next_offset;
    }
    return all;
  }

  void maintain() {
    log->maintain(world.wall_ms(), log->end_offset());
    world.settle();
  }

  // As the broker does, for this many seconds.
  void pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      world.run_for(std::chrono::seconds(1));
      if (log->needs_maintenance()) maintain();
    }
  }

  std::map<Operation, int> counts;
  std::function<std::optional<Errc>(Operation, const std::string&)> fault;
  sim::SimWorld world;
  LoopStorage storage;
  std::string folder = "/data/events-0";
  LogConfig config;
  LeaderEpoch epoch = LeaderEpoch(0);
  Bytes appended;
  std::unique_ptr<Log> log;
};

class LogTest : public testing::Test, public Rig {};

}  // namespace millrace::storage
