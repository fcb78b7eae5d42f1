#include "storage/log.h"

#include "base/log.h"
#include "storage/appender.h"
#include "storage/keeper.h"
#include "storage/reader.h"
#include "storage/retention.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

constexpr auto kIdleAfter = std::chrono::seconds(60);

}  // namespace

struct Log::Parts {
  Parts(LoopStorage& loop_storage, StoredLog stored_log)
      : storage(loop_storage),
        stored(std::move(stored_log)),
        contents(*stored),
        pool(storage.pool),
        appender(storage, contents, landmarks),
        reader(storage, contents, landmarks, pool),
        keeper(storage, contents, landmarks, pool) {}

  ~Parts() {
    if (ending) ending->set(log_is_gone());
  }

  void apply_retention(int64_t now_ms, Offset high_watermark) {
    Offset start = retained_start(contents, now_ms, high_watermark);
    if (start > contents.active().base) {
      if (const Result<> rolled = appender.roll(); !rolled) {
        log::warn("{}", rolled.error().message);
        start = contents.active().base;
      }
      used = true;
    }
    if (start > contents.start_offset) keeper.delete_before(start);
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

  io::Future<Result<>> begin_ending() {
    MILLRACE_CHECK(!contents.closed);
    contents.closed = true;
    return ending.emplace().future();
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
  Keeper keeper;
  bool used = false;                            // Since the last maintenance.
  std::optional<io::Instant> last_used;         // Unset while the log is idle.
  std::optional<io::Promise<Result<>>> ending;  // Of close() or remove().
};

Log::Log(LoopStorage& storage, StoredLog stored, const LogConfig& config)
    : parts_(std::make_unique<Parts>(storage, std::move(stored))) {
  configure(config);
}

Log::~Log() = default;

void Log::configure(const LogConfig& config) { parts_->contents.config = config; }

Offset Log::start_offset() const { return parts_->contents.start_offset; }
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

Result<> Log::write_staged() {
  parts_->used = true;
  Result<> written = parts_->appender.write_staged();
  parts_->keeper.advance();
  return written;
}

io::Future<Result<>> Log::sync() { return parts_->keeper.sync(); }
Offset Log::synced_offset() const { return parts_->keeper.synced_offset(); }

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
LeaderEpoch Log::epoch_of(Offset offset) const { return parts_->contents.epochs.epoch_of(offset); }
EpochEnd Log::end_of_epoch(LeaderEpoch epoch) const {
  return parts_->contents.epochs.end_of(epoch, end_offset());
}

void Log::maintain(int64_t now_wall_ms, Offset high_watermark) {
  LogContents& contents = parts_->contents;
  if (contents.closed || contents.failure) return;
  contents.unsaved |= contents.producers.expire(now_wall_ms, contents.config.producer_expiry_ms);
  parts_->apply_retention(now_wall_ms, high_watermark);
  parts_->keeper.tick();
  parts_->storage.pages->enforce();
  parts_->release_if_idle();
}

bool Log::needs_maintenance() const {
  if (parts_->contents.closed || parts_->contents.failure) return false;
  return parts_->used || parts_->last_used || parts_->keeper.has_work_ahead();
}

io::Future<Result<>> Log::close() {
  Parts& parts = *parts_;
  io::Future<Result<>> closed = parts.begin_ending();
  parts.pool.when_idle([&parts, saved = parts.keeper.save_for_close()]() mutable {
    parts.keeper.halt();
    parts.release_files();
    std::exchange(parts.ending, std::nullopt)->set(saved.take());
  });
  return closed;
}

io::Future<Result<>> Log::remove() {
  Parts& parts = *parts_;
  io::Future<Result<>> removed = parts.begin_ending();
  parts.keeper.halt();
  // Jobs find files by name, so none may be left when the name is free for another topic.
  parts.pool.when_idle([&parts] {
    parts.release_files();
    parts.pool.run([&disk = parts.storage.disk,
                    folder = parts.contents.folder] { return remove_log_folder(disk, folder); },
                   [&parts](Result<> outcome) {
                     std::exchange(parts.ending, std::nullopt)->set(std::move(outcome));
                     return Result<>();
                   });
  });
  return removed;
}

}  // namespace millrace::storage
