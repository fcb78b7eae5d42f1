// Holds a compacted log with transactions to a list of all that was written to it.
#include <set>

#include "fixture.h"
#include "record_model.h"

namespace millrace::storage {
namespace {

// How often each thing really happened, so that a run cannot pass by doing nothing.
using Happenings = std::map<std::string, int>;

// A crash begins at a chosen disk operation: from there on all of them fail, and then the power goes.
class CompactedModel : Rig {
 public:
  CompactedModel(uint64_t seed, Happenings& seen) : Rig(seed, {.open_files = 2 + seed % 3}), seen_(seen) {
    config.segment_bytes = static_cast<int32_t>(500 + world.below(1500));
    config.segment_ms = 6000;
    config.index_interval_bytes = static_cast<int32_t>(world.below(400));
    config.compacts = true;
    config.min_dirty_ratio = 0.01;
    config.delete_retention_ms = static_cast<int64_t>(world.below(2) * 2000);
    config.deletes = seed % 2 == 0;
    config.retention_ms = 15'000;
    config.trims_by_time = seed % 4 == 0;
    disk().tears_writes = seed % 3 != 0;
    fault = [this](Operation, const std::string&) { return next_fault(); };
  }

  // Loses power at that operation, recovers, and goes on for a little. False if the steps were over first.
  bool crash_at(int operation, int steps) {
    operations_left_ = operation;
    if (open()) act_until_crash(steps);
    const bool reached = crashed();
    restart(true);
    act_until_crash(6);
    check_all();
    return reached;
  }

  void crash_often(int times) {
    ASSERT_TRUE(open());
    for (; times > 0 && !testing::Test::HasFailure(); --times) {
      operations_left_ = static_cast<int>(1 + world.below(300));
      act_until_crash(60);
      crashes_in_recovery_ = static_cast<int>(world.below(3));
      restart(world.below(4) != 0);
    }
    if (!testing::Test::HasFailure()) check_thorough_compaction();
    if (!testing::Test::HasFailure()) check_new_replica();
  }

 private:
  static constexpr int64_t kTransactionalProducers = 2;  // The one after them is only idempotent.

  bool crashed() const { return operations_left_ == 0; }

  std::optional<Errc> next_fault() {
    if (operations_left_ > 0) --operations_left_;
    return crashed() ? std::optional(Errc::io_failure) : std::nullopt;
  }

  template <typename T>
  bool succeeded(const Result<T>& result) {
    EXPECT_TRUE(result || crashed()) << result.error().message;
    return result.has_value();
  }

  void act_until_crash(int steps) {
    for (; steps > 0 && !crashed() && !testing::Test::HasFailure(); --steps) {
      const uint64_t choice = world.below(100);
      if (choice < 40) {
        append_some();
      } else if (choice < 60) {
        pass_time();
      } else if (choice < 80) {
        start_chore();
      } else if (choice < 86) {
        truncate();
      } else if (choice < 92) {
        const Offset end = log->end_offset();
        if (succeeded(world.wait(log->sync()))) EXPECT_GE(log->synced_offset(), end);
      } else {
        world.run_for(std::chrono::microseconds(world.below(4000)));
      }
    }
  }

  // Half of the markers start a new epoch, as in the newer transaction protocol.
  SharedBytes draw_batch() {
    const ProducerId producer(static_cast<int64_t>(world.below(kTransactionalProducers + 3)) - 2);
    records::BatchOptions options{.codec =
                                      world.below(8) == 0 ? records::Codec::snappy : records::Codec::none};
    if (producer.valid()) {
      const model::Batch* last = history_.last_of(producer);
      const int16_t current = last ? last->producer_epoch : int16_t{0};
      if (last && last->transactional && !last->marker && world.below(3) != 0) {
        return records::marker_batch(
            {producer, static_cast<int16_t>(current + world.below(2)), 0, world.below(2) == 0},
            world.wall_ms());
      }
      options.producer_id = producer;
      options.producer_epoch = current;
      options.base_sequence = last_sequence(producer) + 1;
      options.transactional = producer.value < kTransactionalProducers;
    }
    records::BatchBuilder builder(options);
    for (uint64_t left = 1 + world.below(3); left > 0; --left) {
      // One key is that of a commit marker.
      const uint64_t number = world.below(2 + world.below(14));
      const std::string key = number == 0 ? std::string("\0\0\0\1", 4) : fmt::format("key {}", number);
      const std::string value = fmt::format("{:{}}", world.next(), 1 + world.below(60));
      builder.add(world.wall_ms(), as_bytes(key),
                  world.below(4) == 0 ? records::NullableBytes() : as_bytes(value));
    }
    return builder.build();
  }

  int32_t last_sequence(ProducerId producer) const {
    int32_t sequence = -1;
    for (const model::Batch& batch : history_.batches) {
      if (batch.producer == producer && batch.producer_epoch == history_.last_of(producer)->producer_epoch &&
          !batch.marker) {
        sequence = batch.last_sequence;
      }
    }
    return sequence;
  }

  void append_some() {
    for (uint64_t left = 1 + world.below(5); left > 0; --left) {
      const SharedBytes batch = draw_batch();
      const Result<Staged> staged = log->stage(batch, epoch);
      if (!succeeded(staged)) return;
      ASSERT_FALSE(staged->duplicate);
      ASSERT_EQ(staged->base_offset, history_.end());
      history_.batches.push_back(model::Batch::of(records::BatchView(batch.view())));
    }
    if (succeeded(log->write_staged()) && world.below(3) != 0) high_watermark_ = any_uncommitted_boundary();
  }

  Offset any_uncommitted_boundary() {
    std::vector<Offset> boundaries{history_.end()};
    for (const model::Batch& batch : history_.batches) {
      if (batch.base >= high_watermark_) boundaries.push_back(batch.base);
    }
    return boundaries[world.below(boundaries.size())];
  }

  void pass_time() {
    world.run_for(io::Millis(world.below(5000)));
    if (!crashed()) log->maintain(world.wall_ms(), high_watermark_);
  }

  // It runs beside the steps that follow.
  void start_chore() {
    if (round_ && !round_->ready()) return;
    if (round_) {
      const Result<CompactionReport> report = std::exchange(round_, {})->take();
      if (!report && report.error().code == Errc::not_leader) ++seen_["rounds called off"];
      EXPECT_TRUE(report || report.error().code == Errc::not_leader || report.error().code == Errc::in_use)
          << report.error().message;
    }
    if (log->needs_trim(high_watermark_)) {
      succeeded(world.wait(log->trim(high_watermark_)));
      return;
    }
    const Offset stable = log->stable_offset(high_watermark_);
    const Offset everywhere = world.below(3) == 0 ? Offset(stable.value / 2) : stable;
    const CompactionBounds bounds{stable, everywhere, world.below(3) == 0 ? size_t{1} : size_t{4096}};
    if (log->compaction_need(bounds) > 0) round_ = compact(bounds);
  }

  io::Future<Result<CompactionReport>> compact(const CompactionBounds& bounds) {
    cleanable_below_ = std::max(cleanable_below_, bounds.stable);
    expirable_below_ = std::max(expirable_below_, bounds.cleaned_everywhere);
    return log->compact(bounds);
  }

  void truncate() {
    const Offset end = any_uncommitted_boundary();
    if (end == history_.end()) return;
    cut_in_doubt_ = end;
    if (!succeeded(world.wait(log->truncate(end)))) return;
    cut_in_doubt_ = Offset(INT64_MAX);
    history_.cut(end);
    if (end == log->start_offset()) afresh_at_ = end;
    ++seen_["truncations"];
    ASSERT_EQ(log->end_offset(), end);
    log->begin_epoch(epoch = epoch + 1);
  }

  void restart(bool loses_power) {
    const Offset start = log ? log->start_offset() : Offset(0);
    const Offset synced = log ? std::min(log->synced_offset(), cut_in_doubt_) : Offset(0);
    Offset promised = log && !loses_power ? std::min(log->end_offset(), cut_in_doubt_) : synced;
    if (round_ && crashed() && (!round_->ready() || !round_->take())) ++seen_["crashes in a round"];
    round_.reset();
    const Offset cut = std::exchange(cut_in_doubt_, Offset(INT64_MAX));
    loses_power ? lose_power() : kill();
    for (; crashes_in_recovery_ > 0; --crashes_in_recovery_, promised = synced) {
      operations_left_ = static_cast<int>(1 + world.below(30));
      succeeded(open());
      lose_power();
    }
    operations_left_ = -1;
    const Result<> opened = open();
    ASSERT_TRUE(opened) << opened.error().message;
    ASSERT_GE(log->end_offset(), promised);
    ASSERT_GE(log->start_offset(), start);
    EXPECT_LE(log->start_offset(), high_watermark_);
    history_.cut(log->end_offset());
    if (cut == log->start_offset() && cut == log->end_offset()) afresh_at_ = cut;
    high_watermark_ = std::min(high_watermark_, history_.end());
    cleanable_below_ = std::min(cleanable_below_, history_.stable(high_watermark_, afresh_at_));
    log->begin_epoch(epoch = epoch + 1);
    check_all();
  }

  void check_all() {
    if (testing::Test::HasFailure()) return;
    if (round_) ASSERT_TRUE(world.run_until([&] { return round_->ready(); }));
    world.settle();
    disk().cached = world.below(2) == 0;
    check(*log);
  }

  void check(Log& checked) {
    ASSERT_EQ(checked.end_offset(), history_.end());
    EXPECT_TRUE(checked.damage().empty());
    const auto stable = [&](Offset found) { return std::max(found, checked.start_offset()); };
    for (const Offset watermark : {high_watermark_, history_.end()})
      ASSERT_EQ(stable(checked.stable_offset(watermark)), stable(history_.stable(watermark, afresh_at_)));
    check_records(checked);
    if (testing::Test::HasFailure()) return;
    check_committed_reader(checked, stable(checked.stable_offset(history_.end())));
    for (ProducerId producer(0); producer.value <= kTransactionalProducers; producer = producer + 1) {
      const model::Batch* last = history_.last_of(producer);
      const std::optional<ProducerView> known = checked.producer(producer);
      ASSERT_EQ(known.has_value(), last != nullptr) << "producer " << producer.value;
      if (last == nullptr || (last->marker && last->base < afresh_at_)) continue;
      EXPECT_EQ(known->epoch, last->producer_epoch);
      EXPECT_EQ(known->last_sequence, last_sequence(producer));
    }
  }

  // Gives the batches, and moves `request` on.
  Bytes fetch(Log& from, ReadRequest& request) {
    Result<std::optional<Fetched>> warm = from.try_read(request);
    const Result<Fetched> fetched = warm && *warm ? std::move(**warm) : world.wait(from.read(request));
    EXPECT_TRUE(fetched) << fetched.error().message;
    EXPECT_TRUE(!fetched || fetched->next_offset > request.from) << "stuck at " << request.from.value;
    request.from = testing::Test::HasFailure() ? request.limit : fetched->next_offset;
    return fetched ? bytes_of(fetched->batches) : Bytes();
  }

  // Why compaction may have taken the record, or null.
  const char* reason_to_go(const model::Batch& batch, const model::Record& record,
                           const std::map<std::string, Offset>& newest) const {
    if (record.offset >= cleanable_below_) return nullptr;
    const bool expired =
        record.offset < expirable_below_ && record.timestamp + config.delete_retention_ms <= world.wall_ms();
    if (batch.marker) return expired ? "markers removed" : nullptr;
    if (history_.is_aborted(batch)) return "aborted records removed";
    if (newest.at(record.key) > record.offset) return "records replaced";
    return !record.value && expired ? "tombstones removed" : nullptr;
  }

  // Each record that is there was written so, and each that is not had a reason to go.
  void check_records(Log& checked) {
    const Offset start = checked.start_offset();
    std::map<Offset, model::Batch> held;
    for (ReadRequest request{start, history_.end(), 1000, true, true}; request.from < request.limit;) {
      const Bytes bytes = fetch(checked, request);
      for (const records::BatchView view : records::Batches(bytes)) {
        ASSERT_TRUE(view.crc_ok() && !records::is_lost(view));
        const Offset expected =
            held.empty() ? std::min(start, view.base_offset()) : held.rbegin()->second.end;
        ASSERT_LE(expected, view.base_offset());
        // Or, as leader after a restart, it could not give the gap to a follower.
        if (expected < view.base_offset()) ASSERT_LE(view.base_offset(), checked.stored_high_watermark());
        held[view.base_offset()] = model::Batch::of(view);
      }
    }
    const bool may_begin_in_gap = afresh_at_ > Offset(0) && !held.empty();
    const Offset epochs_from = may_begin_in_gap ? std::max(start, held.begin()->first) : start;
    std::map<std::string, Offset> newest;
    for (const model::Record& record : history_.committed(Offset(0), cleanable_below_))
      newest[record.key] = record.offset;
    for (const model::Batch& batch : history_.batches) {
      const std::vector<model::Record> left = std::exchange(held[batch.base].records, {});
      if (batch.end > epochs_from)
        ASSERT_EQ(checked.epoch_of(batch.end - 1), batch.epoch) << batch.base.value;
      auto next = left.begin();
      for (const model::Record& record : batch.records) {
        const char* reason = reason_to_go(batch, record, newest);
        if (next != left.end() && *next == record) {
          ++next;
          continue;
        }
        if (record.offset < start && config.deletes &&
            record.timestamp + config.retention_ms <= world.wall_ms())
          reason = "records past retention";
        ASSERT_NE(reason, nullptr) << "offset " << record.offset.value << " is lost";
        ++seen_[reason];
      }
      ASSERT_TRUE(next == left.end()) << "offset " << next->offset.value << " was never written so";
    }
    for (const auto& [base, batch] : held) ASSERT_TRUE(batch.records.empty()) << "a batch at " << base.value;
  }

  // As a client does it: from each fetch's list of aborted transactions, and the markers.
  std::vector<model::Record> read_committed(Log& from, Offset limit) {
    std::vector<model::Record> found;
    for (ReadRequest request{from.start_offset(), limit, 700, true}; request.from < limit;) {
      const Offset position = request.from;
      const Bytes bytes = fetch(from, request);
      const std::vector<AbortedTransaction> aborted = from.aborted_between(position, request.from);
      auto next = aborted.begin();
      std::set<ProducerId> aborting;
      for (const records::BatchView view : records::Batches(bytes)) {
        const model::Batch batch = model::Batch::of(view);
        for (; next != aborted.end() && next->first_offset < batch.end; ++next)
          aborting.insert(next->producer);
        if (batch.marker && !batch.marker->commits) aborting.erase(batch.producer);
        if (view.is_control() || (batch.transactional && aborting.contains(batch.producer))) continue;
        std::ranges::copy_if(batch.records, std::back_inserter(found),
                             [&](const model::Record& record) { return record.offset >= position; });
      }
    }
    return found;
  }

  void check_committed_reader(Log& checked, Offset stable) {
    const std::vector<model::Record> committed = history_.committed(checked.start_offset(), stable);
    model::Table expected, built;
    for (const model::Record& record : committed) model::apply(record, expected);
    for (const model::Record& record : read_committed(checked, stable)) {
      ASSERT_TRUE(std::ranges::binary_search(committed, record.offset, {}, &model::Record::offset))
          << "aborted offset " << record.offset.value << " was read";
      model::apply(record, built);
    }
    EXPECT_EQ(built, expected);
  }

  // Left alone, compaction comes to rest, and then no key is there twice below where it says it came.
  void check_thorough_compaction() {
    high_watermark_ = history_.end();
    const CompactionBounds bounds{log->stable_offset(high_watermark_), high_watermark_, 4096};
    for (int rounds = 0; log->compaction_need(bounds) > 0; ++rounds) {
      ASSERT_LT(rounds, 20);
      ASSERT_TRUE(succeeded(world.wait(compact(bounds))));
    }
    check_all();
    std::set<std::string> keys;
    for (const model::Record& record :
         read_committed(*log, std::min(log->clean_state().offset, bounds.stable)))
      EXPECT_TRUE(keys.insert(record.key).second) << "offset " << record.offset.value << " replaced nothing";
  }

  // A producer may send any of its last five batches again.
  void check_retries(Log& checked) {
    int left = 5;
    for (auto batch = history_.batches.rbegin(); batch != history_.batches.rend() && left > 0; ++batch) {
      if (batch->producer != ProducerId(kTransactionalProducers)) continue;
      --left;
      const auto count = static_cast<int32_t>(batch->end - batch->base);
      const Result<Staged> staged = checked.stage(make_batch({.records = count,
                                                              .producer = kTransactionalProducers,
                                                              .sequence = batch->last_sequence + 1 - count}),
                                                  epoch);
      ASSERT_TRUE(staged && staged->duplicate) << "offset " << batch->base.value;
      EXPECT_EQ(staged->base_offset, batch->base);
    }
  }

  void check_new_replica() {
    SCOPED_TRACE("in a new replica");
    afresh_at_ = log->start_offset();
    Log copy(storage, open_log(disk(), world, {"/data/copy-0", kTopic, config}).value(), config);
    ASSERT_TRUE(succeeded(world.wait(copy.restart_at(log->start_offset(), log->state_at_start()))));
    for (ReadRequest request{log->start_offset(), history_.end(), 900, true, true};
         request.from < request.limit;) {
      const Bytes bytes = fetch(*log, request);
      if (!bytes.empty())
        ASSERT_TRUE(succeeded(copy.append_replicated(SharedBytes::copy_of(bytes), request.limit)));
    }
    ASSERT_TRUE(succeeded(world.wait(copy.sync())));
    check(copy);
    check_retries(copy);
  }

  Happenings& seen_;
  model::History history_;
  Offset high_watermark_ = Offset(0);
  Offset cleanable_below_ = Offset(0);  // The highest bounds that a round was given.
  Offset expirable_below_ = Offset(0);
  Offset afresh_at_ = Offset(0);  // A log that began or was emptied there knows no transaction below it.
  Offset cut_in_doubt_ = Offset(INT64_MAX);
  std::optional<io::Future<Result<CompactionReport>>> round_;
  int operations_left_ = -1;  // Until the crash; -1 if none is coming.
  int crashes_in_recovery_ = 0;
};

void expect_that_all_happened(Happenings& seen) {
  for (const char* what : {"truncations", "crashes in a round", "records replaced", "aborted records removed",
                           "tombstones removed", "markers removed", "records past retention"}) {
    EXPECT_GT(seen[what], 0) << what;
  }
}

// Here and in the last test, each repetition of a run with --gtest_repeat takes the next seeds.
TEST(CompactedLogModel, AgreesAfterAPowerLossAtEveryDiskOperation) {
  constexpr uint64_t kFirstSeed = 2;  // Its script is known to do everything.
  static uint64_t next_seed = kFirstSeed;
  const uint64_t seed = next_seed++;
  Happenings seen;
  for (int operation = 1; !HasFailure(); ++operation) {
    SCOPED_TRACE(fmt::format("seed {}, operation {}", seed, operation));
    if (!CompactedModel(seed, seen).crash_at(operation, 70)) break;
    ++seen["power losses"];
  }
  RecordProperty("power_losses", seen["power losses"]);
  if (seed == kFirstSeed && !HasFailure()) expect_that_all_happened(seen);
}

TEST(CompactedLogModel, ARoundGoesOnWhenRetentionTakesWhatItHasJustRewritten) {
  Happenings seen;
  for (const uint64_t seed : {360, 618}) CompactedModel(seed, seen).crash_often(6);
  EXPECT_GT(seen["records past retention"], 0);
}

TEST(CompactedLogModel, AgreesThroughOneCrashAfterAnother) {
  static uint64_t seed = 0;
  Happenings seen;
  for (int run = 0; run < 24 && !HasFailure(); ++run) {
    SCOPED_TRACE(fmt::format("seed {}", ++seed));
    CompactedModel(seed, seen).crash_often(6);
  }
  if (!HasFailure()) expect_that_all_happened(seen);
}

}  // namespace
}  // namespace millrace::storage
