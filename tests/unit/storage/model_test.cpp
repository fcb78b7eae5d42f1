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
    disk().tears_writes = seed % 2 == 0;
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

  // What another replica knows of its start.
  struct Donation {
    std::vector<Batch> batches;
    Offset start;
    Bytes state;
  };

  static constexpr int64_t kProducers = 5;

  bool crashed() const { return operations_left_ == 0; }
  Offset end() const {
    return batches_.empty() ? floor_ : std::max(floor_, batches_.back().view().next_offset());
  }
  bool holds_no_batch() const { return log->start_offset() == end(); }
  LeaderEpoch last_batch_epoch() const {
    return holds_no_batch() ? LeaderEpoch() : batches_.back().view().leader_epoch();
  }
  Offset any_offset() {
    return log->start_offset() + static_cast<int64_t>(world.below(end() - log->start_offset() + 1));
  }

  std::optional<Errc> next_fault(Operation operation) {
    if (spared_) return std::nullopt;
    if (operations_left_ > 0) --operations_left_;
    if (crashed()) return Errc::io_failure;
    return full_ && operation == Operation::write ? std::optional(Errc::no_space) : std::nullopt;
  }

  void act() {
    if (world.below(4) == 0) return act_as_replica();
    const uint64_t choice = world.below(100);
    if (choice < 40) return append_some();
    if (choice < 60) return check_read();
    if (choice < 66) return check_time();
    if (choice < 72) return check_producers();
    if (choice < 78) return start_sync();
    if (choice < 84) return world.run_for(std::chrono::microseconds(world.below(2000)));
    if (choice < 92) {
      world.run_for(std::chrono::seconds(world.below(40)));
      highest_watermark_ = std::max(highest_watermark_, end());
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

  void act_as_replica() {
    const uint64_t choice = world.below(100);
    if (choice < 55) return replicate_some();
    if (choice < 62) return check_max_time();
    if (choice < 67) {
      log->read({any_offset(), end(), 5000, true});
      return;
    }
    if (world.below(4) == 0 && operations_left_ < 0) operations_left_ = static_cast<int>(1 + world.below(70));
    if (choice < 80) return start_deletion();
    if (choice < 96) return truncate();
    restart_from_another_log();
  }

  // Newest first.
  static std::vector<Batch> batches_of(int64_t producer, const std::vector<Batch>& batches) {
    std::vector<Batch> found;
    std::copy_if(batches.rbegin(), batches.rend(), std::back_inserter(found),
                 [&](const Batch& batch) { return batch.spec.producer == producer; });
    return found;
  }

  // The higher a producer's id, the more rarely it writes.
  Batch batch_after(const std::vector<Batch>& batches) {
    BatchSpec spec{.records = static_cast<int>(1 + world.below(4)),
                   .value_size = world.below(600),
                   .timestamp = world.wall_ms() - static_cast<int64_t>(world.below(5000)),
                   .producer = static_cast<int64_t>(world.below(2 + world.below(kProducers))) - 1};
    const auto last = std::find_if(batches.rbegin(), batches.rend(),
                                   [&](const Batch& batch) { return batch.spec.producer == spec.producer; });
    if (last != batches.rend()) {
      const bool bump = world.below(20) == 0;
      spec.producer_epoch = static_cast<int16_t>(last->spec.producer_epoch + (bump ? 1 : 0));
      spec.sequence = bump ? 0 : last->spec.sequence + last->spec.records;
    }
    return {make_batch(spec), spec};
  }

  void append_some() {
    const size_t before = batches_.size();
    for (uint64_t left = 1 + world.below(6); left > 0; --left) {
      const Batch batch = batch_after(batches_);
      const Result<Staged> staged = log->stage(batch.bytes, epoch);
      ASSERT_TRUE(staged) << staged.error().message;
      ASSERT_EQ(staged->base_offset, end());
      batches_.push_back(batch);
    }
    after_write(log->write_staged(), before);
  }

  // The leader's epoch may be below one that this log began and left empty.
  void replicate_some() {
    const size_t before = batches_.size();
    const LeaderEpoch leaders =
        std::max({last_batch_epoch(), LeaderEpoch(0), epoch - static_cast<int32_t>(world.below(3))});
    const bool may_overlap = holds_no_batch();
    Offset base = end();
    std::vector<SharedBytes> sent;
    for (uint64_t left = 1 + world.below(6); left > 0; --left) {
      sent.push_back(batches_.emplace_back(batch_after(batches_)).bytes);
    }
    if (may_overlap)
      base = std::max(Offset(0), base - static_cast<int64_t>(world.below(batches_[before].spec.records)));
    const Result<> written = log->append_replicated(as_sent(sent, base, leaders));
    if (written) EXPECT_EQ(log->end_of_epoch(leaders), (EpochEnd{leaders, end()}));
    after_write(written, before);
  }

  void after_write(const Result<>& written, size_t batches_before) {
    if (written) {
      acknowledged_ = end();
    } else if (!crashed()) {
      ASSERT_TRUE(full_) << written.error().message;
      batches_.resize(batches_before);
      // Were the rollback lost, these unacknowledged batches could return, which the model does not follow.
      world.settle();
      const auto active = disk().open(newest_segment(), io::OpenMode::write);
      rollback_in_doubt_ = !(active && (*active)->sync() && disk().sync_folder(folder));
    }
  }

  void start_deletion() {
    const Offset start = world.below(5) == 0 ? end() : std::min(any_offset(), any_offset());
    deleted_below_ = std::max(deleted_below_, start);
    const auto deleted = log->delete_before(start);
    if (world.below(2) == 0) return;
    if (const Result<> done = world.wait(deleted)) {
      ASSERT_GE(log->start_offset(), start);
    } else {
      ASSERT_TRUE(full_ || crashed()) << done.error().message;
    }
  }

  void drop_batches_from(Offset offset) {
    while (!batches_.empty() && batches_.back().view().last_offset() >= offset) batches_.pop_back();
  }

  void truncate() {
    if (holds_no_batch()) return;
    const Offset asked = world.below(2) == 0
                             ? any_offset()
                             : std::max(log->start_offset(), end() - static_cast<int64_t>(world.below(20)));
    if (asked == end()) return;
    const auto holder = std::find_if(batches_.begin(), batches_.end(),
                                     [&](const Batch& batch) { return batch.view().last_offset() >= asked; });
    const Offset cut = holder->view().base_offset();
    const Result<> done = world.wait(log->truncate(asked));
    if (!done) {
      ASSERT_TRUE(full_ || crashed()) << done.error().message;
      if (crashed()) cut_in_doubt_ = cut;
      return;
    }
    floor_ = log->start_offset();
    drop_batches_from(std::max(cut, floor_));
    after_cut();
  }

  void after_cut() {
    syncs_.clear();
    durable_ = acknowledged_ = end();
    highest_watermark_ = std::min(highest_watermark_, end());
    if (!crashed()) check_ends();
  }

  Donation make_donation() {
    spared_ = true;
    const LogSpec spec{"/data/other-0", kTopic, config};
    Log other(storage, open_log(disk(), world, spec).value(), config);
    Donation donation;
    for (uint64_t left = world.below(80); left > 0; --left) {
      const Batch batch = batch_after(donation.batches);
      EXPECT_TRUE(other.stage(batch.bytes, LeaderEpoch(0)));
      donation.batches.push_back(batch);
    }
    EXPECT_TRUE(other.write_staged());
    donation.start = Offset(static_cast<int64_t>(world.below(other.end_offset().value + 1)));
    EXPECT_TRUE(world.wait(other.delete_before(donation.start)));
    donation.state = other.state_at_start();
    EXPECT_TRUE(world.wait(other.remove()));
    spared_ = false;
    return donation;
  }

  void restart_from_another_log() {
    Donation donation = make_donation();
    const Result<> done = world.wait(log->restart_at(donation.start, donation.state));
    if (done) return accept(std::move(donation));
    ASSERT_TRUE(full_ || crashed()) << done.error().message;
    if (crashed()) donation_in_doubt_ = std::move(donation);
  }

  void accept(Donation donation) {
    batches_ = std::move(donation.batches);
    deleted_below_ = floor_ = donation.start;
    drop_batches_from(floor_);
    highest_watermark_ = Offset(0);
    ASSERT_EQ(log->start_offset(), floor_);
    after_cut();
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

  std::vector<TimedOffset> records() const {
    std::vector<TimedOffset> all;
    for (const Batch& batch : batches_) {
      for (int index = 0; index < batch.spec.records; ++index) {
        const Offset offset = batch.view().base_offset() + index;
        if (offset >= log->start_offset())
          all.push_back({offset, batch.spec.timestamp + index, batch.view().leader_epoch()});
      }
    }
    return all;
  }

  void check_search(int64_t timestamp, const io::Future<Result<std::optional<TimedOffset>>>& search) {
    const Offset start = log->start_offset();
    const auto found = world.wait(search);
    if (crashed() || start != log->start_offset()) return;
    ASSERT_TRUE(found) << found.error().message;
    const std::vector<TimedOffset> all = records();
    const auto expected = std::find_if(
        all.begin(), all.end(), [&](const TimedOffset& record) { return record.timestamp >= timestamp; });
    EXPECT_EQ(*found, expected == all.end() ? std::nullopt : std::optional(*expected));
  }

  void check_time() {
    const int64_t timestamp = kStartMs + static_cast<int64_t>(world.below(world.wall_ms() - kStartMs + 1));
    check_search(timestamp, log->offset_for_time(timestamp, end()));
  }

  void check_max_time() {
    int64_t largest = 0;
    for (const TimedOffset& record : records()) largest = std::max(largest, record.timestamp);
    check_search(largest, log->offset_of_max_timestamp(end()));
  }

  // Exactly the last five batches of a producer's epoch are known as retries.
  void check_producers() {
    for (int64_t producer = 0; producer < kProducers; ++producer) {
      const std::vector<Batch> own = batches_of(producer, batches_);
      for (size_t age = 0; age < std::min<size_t>(own.size(), 6); ++age) {
        const Result<Staged> staged = log->stage(make_batch(own[age].spec), epoch);
        if (own[age].spec.producer_epoch < own[0].spec.producer_epoch) {
          ASSERT_EQ(error_of(staged), Errc::stale_producer_epoch);
        } else if (age == 5) {
          ASSERT_EQ(error_of(staged), Errc::out_of_order_sequence);
        } else {
          ASSERT_TRUE(staged && staged->duplicate) << "producer " << producer << ", age " << age;
          ASSERT_EQ(staged->base_offset, own[age].view().base_offset());
        }
      }
    }
  }

  void check_ends() {
    ASSERT_EQ(log->end_offset(), end());
    ASSERT_EQ(log->last_batch_epoch(), last_batch_epoch());
    ASSERT_LE(log->stored_high_watermark(), std::max(highest_watermark_, log->start_offset()));
    check_producers();
  }

  void restart() {
    for (auto& [offset, sync] : std::exchange(syncs_, {})) {
      if (sync.ready() && sync.take()) durable_ = std::max(durable_, offset);
    }
    Offset start = log ? log->start_offset() : Offset(0);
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
    // A cut happens wholly or not at all.
    if (const auto cut = std::exchange(cut_in_doubt_, {});
        cut && log->end_offset() == std::max(*cut, log->start_offset())) {
      promised = log->end_offset();
    }
    if (auto donation = std::exchange(donation_in_doubt_, {});
        donation && log->end_offset() == donation->start && log->start_offset() == donation->start &&
        log->state_at_start() == donation->state) {
      start = promised = donation->start;
      accept(std::move(*donation));
    }
    ASSERT_GE(log->end_offset(), promised);
    ASSERT_GE(log->start_offset(), start);
    floor_ = log->start_offset();
    drop_batches_from(log->end_offset());
    check_ends();
    durable_ = acknowledged_ = end();
    log->begin_epoch(epoch = epoch + 1);
    if (world.below(2) == 0) check_everything();
  }

  void check_everything() {
    world.settle();
    Bytes expected;
    for (const Batch& batch : batches_) {
      if (batch.view().last_offset() < log->start_offset()) {
        const bool too_old = world.wall_ms() - batch.view().max_timestamp() > config.retention_ms;
        ASSERT_TRUE(too_old || config.retention_bytes >= 0 || batch.view().last_offset() < deleted_below_);
        continue;
      }
      expected.insert(expected.end(), batch.bytes.view().begin(), batch.bytes.view().end());
      ASSERT_EQ(log->epoch_of(batch.view().last_offset()), batch.view().leader_epoch());
    }
    const Result<Bytes> all = read_all();
    ASSERT_TRUE(all) << all.error().message;
    EXPECT_TRUE(*all == expected);
    if (disk().exists(path(log->start_offset().value))) EXPECT_EQ(log->size_bytes(), expected.size());
    check_ends();
  }

  std::vector<Batch> batches_;  // Those below the start too.
  Offset floor_ = Offset(0);    // The end is no lower, even if that lies inside a batch that is gone.
  Offset deleted_below_ = Offset(0);
  Offset highest_watermark_ = Offset(0);
  std::optional<Offset> cut_in_doubt_;
  std::optional<Donation> donation_in_doubt_;
  std::vector<std::pair<Offset, io::Future<Result<>>>> syncs_;
  Offset acknowledged_ = Offset(0);  // Must survive the death of the process.
  Offset durable_ = Offset(0);       // Must survive a power loss.
  int operations_left_ = -1;         // Until the crash; -1 if none is coming.
  bool full_ = false;
  bool spared_ = false;
  bool rollback_in_doubt_ = false;
};

TEST(LogModel, AgreesThroughRollsRetentionCutsFullDisksKillsAndPowerLoss) {
  // Each repetition of a run with --gtest_repeat takes the next seeds.
  static uint64_t seed = 0;
  for (int run = 0; run < 30 && !HasFailure(); ++run) {
    ++seed;
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Model(seed).run();
  }
}

}  // namespace
}  // namespace millrace::storage
