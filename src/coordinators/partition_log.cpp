#include "coordinators/partition_log.h"

#include <algorithm>

#include "coordinators/next_turn.h"
#include "replication/partition.h"

namespace millrace::coordinators {
namespace {

constexpr size_t kReadBytes = size_t{256} << 10;
constexpr io::Millis kStagedPoll{2};

struct WatermarkMoved final : replication::Watcher {
  void on_change() override { promise.set({}); }

  io::Promise<io::Done> promise;
};

// Takes whichever result comes first.
struct Race {
  void finish(Result<> result) {
    if (!std::exchange(over, true)) promise.set(std::move(result));
  }

  io::Promise<Result<>> promise;
  bool over = false;
};

using PendingAppend = io::Future<Result<replication::Appended>>;

io::Task<> enter(Race& race, PendingAppend append) {
  const Result<replication::Appended> appended = co_await append;
  race.finish(appended ? Result<>() : fail(appended.error()));
}

bool is_fatal(const TransactionalEntry& entry, const Error& error) {
  return !std::holds_alternative<MarkerOrder>(entry) || !came_too_late(error);
}

Result<SharedBytes> read_range(const io::FileRange& range) {
  const SharedBytes bytes = SharedBytes::allocate(range.size);
  MILLRACE_TRY_VALUE(size, range.file->read_at(range.position, bytes.span()));
  return bytes.slice(0, size);
}

class PartitionLog final : public StateLog {
 public:
  PartitionLog(std::shared_ptr<replication::Partition> partition, io::Executor& pool, io::Millis timeout)
      : partition_(std::move(partition)), pool_(pool), timeout_(timeout) {}

  Offset start_offset() const override { return partition_->start_offset(); }
  Offset end_offset() const override { return partition_->end_offset(); }
  bool is_cut_off() const override { return partition_->is_cut_off(); }

  size_t max_batch_bytes() const override {
    return static_cast<size_t>(
        std::min(partition_->config().max_message_bytes, partition_->config().segment_bytes));
  }

  std::shared_ptr<void> keep_tombstones() override { return partition_->keep_tombstones(); }

  io::Task<> catch_up() override {
    // The end offset leaves out a staged batch until its write, which is posted or waits for a descriptor.
    co_await next_turn();
    while (partition_->log().has_staged()) co_await io::sleep(kStagedPoll);

    while (partition_->high_watermark() < partition_->end_offset()) {
      const auto moved = std::make_shared<WatermarkMoved>();
      uint64_t ticket = 0;
      partition_->commit_watchers().add(moved, ticket);
      co_await moved->promise.future();
    }
  }

  io::Task<Result<SharedBytes>> read(Offset from) override {
    const Result<storage::Fetched> fetched = co_await partition_->read(from, kReadBytes, true);
    if (!fetched) co_return fail(fetched.error());
    if (const auto* bytes = std::get_if<SharedBytes>(&fetched->batches)) {
      const bool only_a_gap = bytes->empty() && fetched->next_offset > from;
      co_return only_a_gap ? records::empty_batch(from, fetched->next_offset, epoch_) : *bytes;
    }
    co_return co_await io::run_on(
        pool_, [range = std::get<io::FileRange>(fetched->batches)] { return read_range(range); });
  }

  io::Task<Result<>> append(SharedBytes batch) override {
    // The shard's state is only known to match the log of the epoch in which it was loaded.
    if (Result<> leading = partition_->check_leader(epoch_); !leading) co_return leading;
    co_return co_await await_durable(partition_->append(std::move(batch), replication::Acks::all));
  }

  bool admits(const TransactionalWriter& writer) const override {
    const auto guard = partition_->guard_transaction(writer.producer, writer.epoch);
    return guard && (!*guard || **guard == guard_of(writer));
  }

  io::Task<std::vector<Result<>>> append_transactional(std::vector<TransactionalEntry> entries) override {
    if (Result<> leading = partition_->check_leader(epoch_); !leading) co_return std::vector{leading};
    std::vector<PendingAppend> started;
    for (const TransactionalEntry& entry : entries) {
      PendingAppend& pending =
          started.emplace_back(std::visit([this](auto& each) { return start(each); }, entry));
      if (!pending.ready()) continue;
      const Result<replication::Appended> at_once = pending.take();
      pending = io::ready(at_once);
      if (!at_once && is_fatal(entry, at_once.error())) break;
    }
    std::vector<Result<>> results;
    for (size_t i = 0; i < started.size(); ++i) {
      results.push_back(co_await await_durable(started[i]));
      if (!results[i] && is_fatal(entries[i], results[i].error())) break;
    }
    co_return results;
  }

 private:
  replication::TransactionGuard guard_of(const TransactionalWriter& writer) const {
    return {epoch_, writer.last_marker};
  }

  PendingAppend start(const MarkerOrder& order) {
    return partition_->append_marker(order.marker, order.bumps_epoch, timeout_);
  }

  PendingAppend start(const TransactionalBatch& entry) {
    const auto known = partition_->log().producer(entry.writer.producer);
    const int64_t last = known && known->epoch == entry.writer.epoch ? known->last_sequence : -1;
    store_big_endian(entry.batch.span().data() + records::field::kBaseSequence,
                     static_cast<int32_t>((last + 1) & INT32_MAX));
    records::stamp_crc(entry.batch.span());
    return partition_->append(entry.batch, replication::Acks::all, timeout_, guard_of(entry.writer));
  }

  io::Task<Result<>> await_durable(PendingAppend append) {
    Race race;
    const io::Future<Result<>> first = race.promise.future();
    io::Timer timer;
    timer.start(timeout_, [this, &race] {
      race.finish(fail(Errc::timed_out, "a write was not durable after {} ms", timeout_.count()));
    });
    io::Scope scope;
    scope.spawn(enter(race, std::move(append)));
    co_return co_await first;
  }

  std::shared_ptr<replication::Partition> partition_;
  const LeaderEpoch epoch_ = partition_->leader_epoch();
  io::Executor& pool_;
  io::Millis timeout_;
};

}  // namespace

std::unique_ptr<StateLog> partition_log(std::shared_ptr<replication::Partition> partition, io::Executor& pool,
                                        io::Millis timeout) {
  return std::make_unique<PartitionLog>(std::move(partition), pool, timeout);
}

}  // namespace millrace::coordinators
