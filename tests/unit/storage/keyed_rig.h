#pragma once

#include <set>

#include "fixture.h"
#include "record_model.h"

namespace millrace::storage {

inline constexpr int64_t kHourMs = 3'600'000;

struct Update {
  std::optional<std::string> key;
  std::optional<std::string> value;
};

using Offsets = std::vector<int64_t>;

// A compacted log, and on request a second replica of it.
struct KeyedRig : Rig {
  explicit KeyedRig(uint64_t seed = 1) : Rig(seed) {
    config.compacts = true;
    config.deletes = false;
    config.delete_retention_ms = kHourMs;
  }

  Offset write(const SharedBytes& batch) {
    if (rolls_next) {
      LogConfig rolling = config;
      rolling.roll_bytes = 1;
      log->configure(rolling);
    }
    const Result<Staged> staged = log->stage(batch, epoch);
    EXPECT_TRUE(staged) << staged.error().message;
    EXPECT_TRUE(log->write_staged());
    if (std::exchange(rolls_next, false)) log->configure(config);
    return staged ? staged->base_offset : Offset();
  }

  SharedBytes batch_of(const std::vector<Update>& updates, const records::BatchOptions& options = {}) {
    const auto nullable = [](const std::optional<std::string>& text) {
      return text ? records::NullableBytes(as_bytes(*text)) : std::nullopt;
    };
    records::BatchBuilder builder(options);
    for (const Update& update : updates)
      builder.add(world.wall_ms() + builder.record_count(), nullable(update.key), nullable(update.value));
    return builder.build();
  }

  Offset put(const std::vector<Update>& updates, const records::BatchOptions& options = {}) {
    return write(batch_of(updates, options));
  }
  Offset put(const std::string& key, const std::optional<std::string>& value) { return put({{key, value}}); }

  static records::BatchOptions from_producer(int64_t id, int32_t sequence, bool transactional = false) {
    return {.producer_id = ProducerId(id),
            .producer_epoch = 0,
            .base_sequence = sequence,
            .transactional = transactional};
  }

  Offset put_in_transaction(int64_t producer, const std::vector<Update>& updates) {
    const std::optional<ProducerView> known = log->producer(ProducerId(producer));
    return put(updates, from_producer(producer, known ? known->last_sequence + 1 : 0, true));
  }
  Offset end_transaction(int64_t producer, bool commits) {
    return write(records::marker_batch({ProducerId(producer), 0, 0, commits}, world.wall_ms()));
  }

  // Closes the active segment, with a record of a key of its own in the next.
  Offset seal() {
    rolls_next = true;
    return put(fmt::format("~{}", log->end_offset()), "seal");
  }

  // Those of a partition that has no other replica.
  CompactionBounds bounds() const {
    return {.stable = log->stable_offset(log->end_offset()),
            .cleaned_everywhere = log->clean_state().offset,
            .map_bytes = map_bytes};
  }
  bool is_due() const { return log->compaction_need(bounds()) > 0; }

  CompactionReport compact(const CompactionBounds& within) {
    const Result<CompactionReport> report = world.wait(log->compact(within));
    EXPECT_TRUE(report) << report.error().message;
    return report.value_or(CompactionReport());
  }
  CompactionReport compact() { return compact(bounds()); }

  int compact_while_due() {
    int rounds = 0;
    for (; is_due() && rounds < 1000; ++rounds) compact();
    EXPECT_FALSE(is_due());
    return rounds;
  }

  void pass_ms(int64_t ms) { world.run_for(io::Millis(ms)); }

  Bytes stored_in(Log& source, Offset from) {
    Bytes all;
    while (from < source.end_offset()) {
      const Result<Fetched> fetched =
          world.wait(source.read({from, source.end_offset(), 1 << 20, true, true}));
      EXPECT_TRUE(fetched) << fetched.error().message;
      if (!fetched) break;
      const Bytes bytes = bytes_of(fetched->batches);
      all.insert(all.end(), bytes.begin(), bytes.end());
      MILLRACE_CHECK(fetched->next_offset > from);
      from = fetched->next_offset;
    }
    return all;
  }
  Bytes stored() { return stored_in(*log, log->start_offset()); }

  std::vector<model::Batch> batches() {
    std::vector<model::Batch> found;
    const Bytes bytes = stored();
    for (const records::BatchView batch : records::Batches(bytes)) found.push_back(model::Batch::of(batch));
    return found;
  }

  // Of records and markers, without those of seal().
  Offsets offsets() {
    Offsets found;
    for (const model::Batch& batch : batches()) {
      for (const model::Record& record : batch.records)
        if (record.value != "seal") found.push_back(record.offset.value);
    }
    return found;
  }

  // As a read_committed consumer makes it: an abort lasts from its first offset until a marker is met.
  model::Table table() {
    model::Table found;
    std::vector<AbortedTransaction> aborted = log->aborted_between(log->start_offset(), log->end_offset());
    std::set<ProducerId> skipped;
    const Offset stable = log->stable_offset(log->end_offset());
    for (const model::Batch& batch : batches()) {
      if (batch.base >= stable) break;
      for (; !aborted.empty() && aborted.front().first_offset < batch.end; aborted.erase(aborted.begin()))
        skipped.insert(aborted.front().producer);
      if (batch.marker && !batch.marker->commits) skipped.erase(batch.producer);
      if (batch.marker || (batch.transactional && skipped.contains(batch.producer))) continue;
      for (const model::Record& record : batch.records)
        if (record.value != "seal") model::apply(record, found);
    }
    return found;
  }

  // `log` is then the replica that was the other one.
  void switch_replica() {
    std::swap(log, other);
    std::swap(folder, other_folder);
    if (!log) ASSERT_TRUE(open());
  }

  void catch_up() {
    const Bytes bytes = stored_in(*other, log->end_offset());
    const Result<> copied = log->append_replicated(SharedBytes::copy_of(bytes), other->end_offset());
    ASSERT_TRUE(copied) << copied.error().message;
  }

  bool rolls_next = false;
  size_t map_bytes = 1 << 20;
  std::string other_folder = "/data/other-0";
  std::unique_ptr<Log> other;
};

class KeyedLogTest : public testing::Test, public KeyedRig {};

}  // namespace millrace::storage
