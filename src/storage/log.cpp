#include "storage/log.h"

#include <algorithm>

#include "base/log.h"
#include "storage/appender.h"
#include "storage/cut.h"
#include "storage/keeper.h"
#include "storage/reader.h"
#include "storage/recovery.h"
#include "storage/retention.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

constexpr auto kIdleAfter = std::chrono::seconds(60);

// Runs on the pool, and gives the checkpoint of the shorter log.
using CutPlan = std::move_only_function<Result<Bytes>(io::Disk&)>;

struct CutOutcome {
  Result<StoredLog> log;
  bool untouched = false;  // It failed before it had changed the log.
};

CutOutcome run_cut(io::Disk& disk, const LogSpec& spec, CutPlan& plan, int64_t now_ms) {
  const Result<Bytes> checkpoint = plan(disk);
  if (!checkpoint) return {fail(checkpoint.error()), true};
  if (const Result<> committed = commit_cut(disk, spec.folder, *checkpoint); !committed) {
    return {fail(committed.error()),
            committed.error().code == Errc::no_space && !cut_is_pending(disk, spec.folder)};
  }
  return {recover_after_cut(disk, spec, now_ms)};
}

}  // namespace

struct Log::Parts {
  Parts(LoopStorage& loop_storage, StoredLog stored_log)
      : storage(loop_storage),
        stored(std::move(stored_log)),
        contents(*stored),
        pool(storage.pool),
        appender(storage, contents, landmarks),
        reader(storage, contents, landmarks, pool),
        keeper(std::in_place, storage, contents, landmarks, pool) {}

  ~Parts() {
    if (cut) cut->set(log_is_gone());
    if (ending) ending->set(log_is_gone());
  }

  // A log that loses its last batch loses that segment too, so another must follow it first.
  Result<> roll_if_emptied_by(Offset start) {
    if (start < contents.end_offset() || contents.active().empty()) return {};
    used = true;
    return appender.roll();
  }

  void apply_retention(int64_t now_ms, Offset high_watermark) {
    Offset start = retained_start(contents, now_ms, high_watermark);
    if (const Result<> rolled = roll_if_emptied_by(start); !rolled) {
      log::warn("{}", rolled.error().message);
      start = contents.active().base;
    }
    if (start > contents.start.offset) keeper->delete_before(start);
  }

  // The log comes to rest, is cut on the disk, and is opened again. So no job, index or position that
  // knew the longer log is left.
  io::Future<Result<>> begin_cut(CutPlan plan) {
    MILLRACE_CHECK(!appender.has_staged());
    contents.cutting = true;
    io::Future<Result<>> done = cut.emplace().future();
    pool.when_idle([this, plan = std::move(plan), saved = keeper->save_for_cut()]() mutable {
      if (Result<> at_rest = saved.take(); !at_rest) return end_cut(std::move(at_rest));
      if (contents.failure) return end_cut(fail(*contents.failure));
      keeper->pause();
      release_files();
      pool.run(
          [&disk = storage.disk, spec = LogSpec{contents.folder, {}, contents.config}, plan = std::move(plan),
           now_ms = storage.clock.wall_ms()]() mutable { return run_cut(disk, spec, plan, now_ms); },
          [this](CutOutcome outcome) {
            end_cut(adopt(std::move(outcome)));
            return Result<>();
          });
    });
    return done;
  }

  Result<> adopt(CutOutcome outcome) {
    if (!outcome.log) {
      if (!outcome.untouched) contents.stop(outcome.log.error());
      keeper->resume();
      return fail(contents.failure.value_or(outcome.log.error()));
    }
    LogContents& shorter = **outcome.log;
    shorter.config = contents.config;
    shorter.closed = contents.closed;
    keeper.reset();
    contents = std::move(shorter);
    landmarks = {};
    keeper.emplace(storage, contents, landmarks, pool);
    return {};
  }

  void end_cut(Result<> outcome) {
    contents.cutting = false;
    std::exchange(cut, std::nullopt)->set(std::move(outcome));
    if (after_cut) std::exchange(after_cut, nullptr)();
  }

  void release_if_idle() {
    const io::Instant now = storage.clock.now();
    if (std::exchange(used, false)) last_used = now;
    if (!last_used || now - *last_used < kIdleAfter) return;
    last_used.reset();
    appender.release_buffers();
    landmarks.release_buffers();
    contents.producers.release_buffers();
    for (const auto& segment : contents.segments) storage.segments->evict(*segment);
  }

  io::Future<Result<>> begin_ending(io::Callback work) {
    MILLRACE_CHECK(!contents.closed);
    contents.closed = true;
    io::Future<Result<>> ended = ending.emplace().future();
    if (cut) {
      after_cut = std::move(work);
    } else {
      work();
    }
    return ended;
  }

  void close() {
    pool.when_idle([this, saved = keeper->save_for_close()]() mutable {
      keeper->halt();
      release_files();
      std::exchange(ending, std::nullopt)->set(saved.take());
    });
  }

  void remove() {
    keeper->halt();
    // Jobs find files by name, so none may be left when the name is free for another topic.
    pool.when_idle([this] {
      release_files();
      pool.run([&disk = storage.disk, folder = contents.folder] { return remove_log_folder(disk, folder); },
               [this](Result<> outcome) {
                 std::exchange(ending, std::nullopt)->set(std::move(outcome));
                 return Result<>();
               });
    });
  }

  void release_files() {
    for (const auto& segment : contents.segments) {
      storage.segments->forget(*segment);
      segment->file.reset();
      segment->writable = false;
    }
  }

  LoopStorage& storage;
  StoredLog stored;
  LogContents& contents;
  Landmarks landmarks;
  PoolWork pool;
  Appender appender;
  Reader reader;
  std::optional<Keeper> keeper;                 // Made anew by a cut.
  bool used = false;                            // Since the last maintenance.
  std::optional<io::Instant> last_used;         // Unset while the log is idle.
  std::optional<io::Promise<Result<>>> ending;  // Of close() or remove().
  std::optional<io::Promise<Result<>>> cut;
  io::Callback after_cut;
};

Log::Log(LoopStorage& storage, StoredLog stored, const LogConfig& config)
    : parts_(std::make_unique<Parts>(storage, std::move(stored))) {
  configure(config);
}

Log::~Log() = default;

void Log::configure(const LogConfig& config) { parts_->contents.config = config; }

Offset Log::start_offset() const { return parts_->contents.start.offset; }
Offset Log::end_offset() const { return parts_->contents.end_offset(); }
uint64_t Log::size_bytes() const { return parts_->contents.size_bytes(); }
size_t Log::segment_count() const { return parts_->contents.segments.size(); }

const Error* Log::failure() const {
  const std::optional<Error>& failure = parts_->contents.failure;
  return failure ? &*failure : nullptr;
}

Result<Staged> Log::stage(SharedBytes batch, LeaderEpoch epoch) {
  return parts_->appender.stage(std::move(batch), epoch);
}

bool Log::has_staged() const { return parts_->appender.has_staged(); }

bool Log::knows_producer(ProducerId id) const { return parts_->contents.producers.knows(id); }

Result<> Log::write_staged() {
  parts_->used = true;
  Result<> written = parts_->appender.write_staged();
  parts_->keeper->advance();
  return written;
}

Result<> Log::append_replicated(SharedBytes batches) {
  parts_->used = true;
  Result<> written = parts_->appender.append_replicated(std::move(batches));
  parts_->keeper->advance();
  return written;
}

io::Future<Result<>> Log::sync() { return parts_->keeper->sync(); }
Offset Log::synced_offset() const { return parts_->keeper->synced_offset(); }

Result<std::optional<Fetched>> Log::try_read(const ReadRequest& request) {
  // A consumer that waits at the end does not keep a log awake.
  parts_->used |= request.from < end_offset();
  return parts_->reader.try_read(request);
}

io::Future<Result<Fetched>> Log::read(const ReadRequest& request) {
  parts_->used |= request.from < end_offset();
  return parts_->reader.read(request);
}

uint64_t Log::bytes_between(Offset from, Offset limit) const {
  return parts_->reader.bytes_between(from, limit);
}

io::Future<Result<std::optional<TimedOffset>>> Log::offset_for_time(int64_t timestamp, Offset limit) {
  return parts_->reader.offset_for_time(timestamp, limit);
}

io::Future<Result<std::optional<TimedOffset>>> Log::offset_of_max_timestamp(Offset limit) {
  return parts_->reader.offset_of_max_timestamp(limit);
}

void Log::begin_epoch(LeaderEpoch epoch) {
  MILLRACE_CHECK(!has_staged());
  parts_->contents.unsaved |= parts_->contents.epochs.begin(epoch, end_offset());
}

LeaderEpoch Log::latest_epoch() const { return parts_->contents.epochs.latest(); }
LeaderEpoch Log::last_batch_epoch() const { return parts_->contents.last_batch_epoch(); }
LeaderEpoch Log::epoch_of(Offset offset) const { return parts_->contents.epochs.epoch_of(offset); }
EpochEnd Log::end_of_epoch(LeaderEpoch epoch) const {
  return parts_->contents.epochs.end_of(epoch, end_offset());
}

void Log::maintain(int64_t now_wall_ms, Offset high_watermark) {
  LogContents& contents = parts_->contents;
  if (contents.closed || contents.cutting || contents.failure) return;
  contents.unsaved |= std::exchange(contents.high_watermark, high_watermark) != high_watermark;
  contents.unsaved |= contents.producers.expire(now_wall_ms, contents.config.producer_expiry_ms);
  parts_->apply_retention(now_wall_ms, high_watermark);
  parts_->keeper->tick();
  parts_->storage.pages->enforce();
  parts_->release_if_idle();
}

bool Log::needs_maintenance() const {
  if (parts_->contents.closed || parts_->contents.failure) return false;
  return parts_->used || parts_->last_used || parts_->keeper->has_work_ahead();
}

Offset Log::stored_high_watermark() const {
  return std::clamp(parts_->contents.saved_high_watermark, start_offset(), end_offset());
}

io::Future<Result<>> Log::delete_before(Offset start) {
  if (Result<> serving = parts_->contents.serving(); !serving || start <= start_offset())
    return ready(std::move(serving));
  if (start > end_offset()) {
    return ready<void>(
        fail(Errc::offset_out_of_range, "offset {} is past the log's end, {}", start, end_offset()));
  }
  if (Result<> rolled = parts_->roll_if_emptied_by(start); !rolled) return ready(std::move(rolled));
  return parts_->keeper->delete_before(start);
}

Bytes Log::state_at_start() const { return encode_start_state(parts_->contents.start); }

io::Future<Result<>> Log::truncate(Offset end) {
  if (Result<> serving = parts_->contents.serving(); !serving) return ready(std::move(serving));
  if (end < start_offset() || end >= end_offset()) {
    return ready<void>(fail(Errc::offset_out_of_range,
                            "cannot cut at offset {} a log that runs from {} to {}", end, start_offset(),
                            end_offset()));
  }
  return parts_->begin_cut(
      [folder = parts_->contents.folder, end](io::Disk& disk) { return plan_truncation(disk, folder, end); });
}

io::Future<Result<>> Log::restart_at(Offset start, Bytes state) {
  if (Result<> serving = parts_->contents.serving(); !serving) return ready(std::move(serving));
  return parts_->begin_cut([start, state = std::move(state)](io::Disk&) -> Result<Bytes> {
    MILLRACE_TRY_VALUE(decoded, decode_start_state(start, state));
    return plan_restart(std::move(decoded));
  });
}

io::Future<Result<>> Log::close() {
  return parts_->begin_ending([&parts = *parts_] { parts.close(); });
}

io::Future<Result<>> Log::remove() {
  return parts_->begin_ending([&parts = *parts_] { parts.remove(); });
}

}  // namespace millrace::storage
