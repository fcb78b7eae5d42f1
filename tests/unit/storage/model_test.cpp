#include "fixture.h"

namespace millrace::storage {
namespace {

using records::BatchView;

// Drives a log at random beside a list of the batches that it acknowledged. A crash begins at an
// arbitrary disk operation: from there on all of them fail, and then the process or the power goes.
class Model : Rig {
 public:
  explicit Model(uint64_t seed) : Rig(seed, {.open_files = 1 + seed % 4, .index_bytes = seed % 3 * 100}) {
    config.segment_bytes = static_cast<int32_t>(3000 + world.below(60'000));
    config.index_interval_bytes = static_cast<int32_t>(world.below(1000));
    config.retention_bytes = world.below(2) == 0 ? -1 : 20'000;
    config.retention_ms = 200'000;
    fault = [this](Operation operation, const std::string&) { return next_fault(operation); };
  }

  void run() {
    operations_left_ = static_cast<int>(world.below(30));
    restart();
    for (int step = 0; step < 250 && !testing::Test::HasFailure(); ++step) {
      act();
      if (crashed()) restart();
    }
    operations_left_ = -1;
    full_ = false;
    check_everything();
  }

 private:
  struct Batch {
    SharedBytes bytes;
    BatchSpec spec;

    BatchView view() const { return BatchView(bytes.view()); }
  };

  bool crashed() const { return operations_left_ == 0; }
  Offset end() const { return batches_.empty() ? Offset(0) : batches_.back().view().next_offset(); }
  Offset any_offset() {
    return log->start_offset() + static_cast<int64_t>(world.below(end() - log->start_offset() + 1));
  }

  std::optional<Errc> next_fault(Operation operation) {
    if (operations_left_ > 0) --operations_left_;
    if (crashed()) return Errc::io_failure;
    return full_ && operation == Operation::write ? std::optional(Errc::no_space) : std::nullopt;
  }

  void act() {
    const uint64_t choice = world.below(100);
    if (choice < 40) return append_some();
    if (choice < 60) return check_read();
    if (choice < 66) return check_time();
    if (choice < 72) return check_retry();
    if (choice < 78) return start_sync();
    if (choice < 84) return world.run_for(std::chrono::microseconds(world.below(2000)));
    if (choice < 92) {
      world.run_for(std::chrono::seconds(world.below(40)));
      return log->maintain(world.wall_ms(), end());
    }
    if (choice < 94) return log->begin_epoch(epoch = epoch + 1);
    if (choice < 96) {
      full_ = !full_ && world.below(2) == 0;
    } else if (choice < 99) {
      operations_left_ = static_cast<int>(world.below(25));
    } else {
      if (world.wait(log->close())) durable_ = end();
      operations_left_ = 0;
    }
  }

  int32_t next_sequence(int64_t producer) const {
    for (auto batch = batches_.rbegin(); batch != batches_.rend(); ++batch) {
      if (batch->spec.producer == producer) return batch->spec.sequence + batch->spec.records;
    }
    return 0;
  }

  void append_some() {
    const size_t before = batches_.size();
    for (uint64_t left = 1 + world.below(6); left > 0; --left) {
      BatchSpec spec{.records = static_cast<int>(1 + world.below(4)),
                     .value_size = world.below(600),
                     .timestamp = world.wall_ms() - static_cast<int64_t>(world.below(5000)),
                     .producer = static_cast<int64_t>(world.below(4)) - 1};
      spec.sequence = next_sequence(spec.producer);
      const SharedBytes bytes = make_batch(spec);
      const Result<Staged> staged = log->stage(bytes, epoch);
      ASSERT_TRUE(staged) << staged.error().message;
      ASSERT_EQ(staged->base_offset, end());
      batches_.push_back({bytes, spec});
    }
    const Result<> written = log->write_staged();
    if (written) {
      acknowledged_ = end();
    } else if (!crashed()) {
      ASSERT_TRUE(full_);
      batches_.resize(before);
      // Were the rollback lost, these unacknowledged batches could return, which the model does not follow.
      world.settle();
      const auto active = disk().open(newest_segment(), io::OpenMode::write);
      rollback_in_doubt_ = !(active && (*active)->sync() && disk().sync_folder(folder));
    }
  }

  std::string newest_segment() {
    std::string newest;
    const auto entries = disk().list(folder).value();
    for (const auto& entry : entries) {
      if (entry.name.ends_with(kLogSuffix)) newest = folder + "/" + entry.name;
    }
    return newest;
  }

  void start_sync() { syncs_.emplace_back(end(), log->sync()); }

  void check_read() {
    disk().cached = world.below(4) != 0;
    const ReadRequest request{any_offset(), world.below(2) == 0 ? end() : any_offset(),
                              world.below(2) == 0 ? world.below(3000) : world.below(50'000),
                              world.below(2) == 0};
    const Result<Fetched> fetched = read(request);
    if (crashed() || request.from < log->start_offset()) return;
    ASSERT_TRUE(fetched) << fetched.error().message;
    Bytes expected;
    Offset next = request.from;
    for (const Batch& batch : batches_) {
      if (batch.view().last_offset() < request.from) continue;
      const bool fits = expected.size() + batch.bytes.size() <= request.max_bytes;
      if (batch.view().last_offset() >= request.limit ||
          !(fits || (expected.empty() && request.at_least_one)))
        break;
      if (!expected.empty() && disk().exists(path(next.value))) break;
      expected.insert(expected.end(), batch.bytes.view().begin(), batch.bytes.view().end());
      next = batch.view().next_offset();
    }
    const int operations_left = std::exchange(operations_left_, -1);
    EXPECT_TRUE(bytes_of(fetched->batches) == expected);
    operations_left_ = operations_left;
    EXPECT_EQ(fetched->next_offset, next);
    EXPECT_EQ(log->bytes_between(request.from, request.limit) > 0, request.from < request.limit);
  }

  void check_time() {
    const int64_t timestamp = kStartMs + static_cast<int64_t>(world.below(world.wall_ms() - kStartMs + 1));
    const Offset start = log->start_offset();
    const auto found = world.wait(log->offset_for_time(timestamp, end()));
    if (crashed() || start != log->start_offset()) return;
    ASSERT_TRUE(found) << found.error().message;
    for (const Batch& batch : batches_) {
      if (batch.view().base_offset() < start || batch.view().max_timestamp() < timestamp) continue;
      const int64_t index = std::max<int64_t>(timestamp - batch.spec.timestamp, 0);
      ASSERT_EQ(*found, (TimedOffset{batch.view().base_offset() + index, batch.spec.timestamp + index,
                                     batch.view().leader_epoch()}));
      return;
    }
    EXPECT_EQ(*found, std::nullopt);
  }

  void check_retry() {
    if (batches_.empty()) return;
    const Batch& batch = batches_[batches_.size() - 1 - world.below(std::min<size_t>(batches_.size(), 5))];
    if (batch.spec.producer < 0) return;
    const Staged staged = log->stage(make_batch(batch.spec), epoch).value();
    ASSERT_TRUE(staged.duplicate);
    EXPECT_EQ(staged.base_offset, batch.view().base_offset());
  }

  void restart() {
    for (auto& [offset, sync] : std::exchange(syncs_, {})) {
      if (sync.ready() && sync.take()) durable_ = std::max(durable_, offset);
    }
    const Offset start = log ? log->start_offset() : Offset(0);
    Offset promised = acknowledged_;
    for (bool first = true;; first = false) {
      kill();
      if (!std::exchange(rollback_in_doubt_, false) && world.below(2) == 0) {
        disk().lose_power();
        promised = durable_;
      }
      // Recovery itself may be cut short.
      operations_left_ = world.below(first ? 2 : 4) == 0 ? static_cast<int>(1 + world.below(40)) : -1;
      const Result<> opened = open();
      if (crashed()) continue;
      ASSERT_TRUE(opened) << opened.error().message;
      break;
    }
    operations_left_ = -1;
    ASSERT_GE(log->end_offset(), promised);
    ASSERT_GE(log->start_offset(), start);
    while (end() > log->end_offset()) batches_.pop_back();
    ASSERT_EQ(log->end_offset(), end());
    durable_ = acknowledged_ = end();
    log->begin_epoch(epoch = epoch + 1);
    if (world.below(2) == 0) check_everything();
  }

  void check_everything() {
    world.settle();
    Bytes expected;
    for (const Batch& batch : batches_) {
      if (batch.view().base_offset() < log->start_offset()) {
        const bool too_old = world.wall_ms() - batch.view().max_timestamp() > config.retention_ms;
        ASSERT_TRUE(too_old || config.retention_bytes >= 0);
        continue;
      }
      expected.insert(expected.end(), batch.bytes.view().begin(), batch.bytes.view().end());
      ASSERT_EQ(log->epoch_of(batch.view().last_offset()), batch.view().leader_epoch());
    }
    const Result<Bytes> all = read_all();
    ASSERT_TRUE(all) << all.error().message;
    EXPECT_TRUE(*all == expected);
    EXPECT_EQ(log->size_bytes(), expected.size());
  }

  std::vector<Batch> batches_;
  std::vector<std::pair<Offset, io::Future<Result<>>>> syncs_;
  Offset acknowledged_ = Offset(0);  // Must survive the death of the process.
  Offset durable_ = Offset(0);       // Must survive a power loss.
  int operations_left_ = -1;         // Until the crash; -1 if none is coming.
  bool full_ = false;
  bool rollback_in_doubt_ = false;
};

TEST(LogModel, AgreesThroughRollsRetentionFullDisksKillsAndPowerLoss) {
  for (uint64_t seed = 1; seed <= 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Model(seed).run();
  }
}

}  // namespace
}  // namespace millrace::storage
