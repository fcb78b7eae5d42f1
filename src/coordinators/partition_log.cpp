#include "coordinators/partition_log.h"

#include <algorithm>

#include "replication/partition.h"

namespace millrace::coordinators {
namespace {

constexpr size_t kReadBytes = size_t{256} << 10;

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

io::Task<> enter(Race& race, io::Future<Result<replication::Appended>> append) {
  const Result<replication::Appended> appended = co_await append;
  race.finish(appended ? Result<>() : fail(appended.error()));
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

  size_t max_batch_bytes() const override {
    return static_cast<size_t>(
        std::min(partition_->config().max_message_bytes, partition_->config().segment_bytes));
  }

  io::Task<> catch_up() override {
    // The end offset leaves out a staged batch until the write that is already posted to this loop.
    io::Promise<io::Done> turn;
    const io::Future<io::Done> next_turn = turn.future();
    io::Loop::current()->post([turn = std::move(turn)]() mutable { turn.set({}); });
    co_await next_turn;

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
    if (const auto* bytes = std::get_if<SharedBytes>(&fetched->batches)) co_return *bytes;
    co_return co_await io::run_on(
        pool_, [range = std::get<io::FileRange>(fetched->batches)] { return read_range(range); });
  }

  io::Task<Result<>> append(SharedBytes batch) override {
    // The shard's state is only known to match the log of the epoch in which it was loaded.
    if (Result<> leading = partition_->check_leader(epoch_); !leading) co_return leading;
    Race race;
    const io::Future<Result<>> first = race.promise.future();
    io::Timer timer;
    timer.start(timeout_, [this, &race] {
      race.finish(fail(Errc::timed_out, "a write was not durable after {} ms", timeout_.count()));
    });
    io::Scope scope;
    scope.spawn(enter(race, partition_->append(std::move(batch), replication::Acks::all)));
    co_return co_await first;
  }

 private:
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
