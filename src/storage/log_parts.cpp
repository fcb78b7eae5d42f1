#include "storage/log_parts.h"

#include <algorithm>

#include "base/log.h"
#include "storage/cut.h"
#include "storage/recovery.h"
#include "storage/retention.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

constexpr auto kIdleAfter = std::chrono::seconds(60);

// A checkpoint keeps only the damage that was given up.
void carry_damage_over(const LogContents& longer, LogContents& shorter) {
  for (const auto& segment : shorter.segments) {
    const Segment* before = longer.find(*segment);
    if (before == nullptr) continue;
    for (Hole hole : before->holes) {
      hole.to = std::min(hole.to, segment->end);
      if (hole.from < hole.to && hole.end_position <= segment->size) segment->add_hole(hole);
    }
  }
}

}  // namespace

Log::Parts::Parts(LoopStorage& loop_storage, StoredLog stored_log)
    : storage(loop_storage),
      stored(std::move(stored_log)),
      contents(*stored),
      pool(storage.pool),
      appender(storage, contents, landmarks),
      inspector(storage.disk, contents, pool),
      reader(storage, contents, landmarks, pool, inspector),
      keeper(std::in_place, storage, contents, landmarks, pool),
      chores(storage, contents, pool, appender, keeper, inspector) {}

Log::Parts::~Parts() {
  contents.on_trouble = nullptr;
  if (cut) cut->set(log_is_gone());
  if (ending) ending->set(log_is_gone());
}

Log::Parts::CutOutcome Log::Parts::run_cut(io::Disk& disk, const LogSpec& spec, CutPlan& plan,
                                           int64_t now_ms) {
  const Result<Bytes> checkpoint = plan(disk);
  if (!checkpoint) return {fail(checkpoint.error()), true};
  if (const Result<> committed = commit_cut(disk, spec.folder, *checkpoint); !committed) {
    return {fail(committed.error()),
            committed.error().code == Errc::no_space && !cut_is_pending(disk, spec.folder)};
  }
  return {recover_after_cut(disk, spec, now_ms)};
}

// A log that loses its last batch loses that segment too, so another must follow it first.
Result<> Log::Parts::roll_if_emptied_by(Offset start) {
  if (contents.paused) return log_is_paused();
  if (start < contents.end_offset() || contents.active().empty()) return {};
  used = true;
  return appender.roll();
}

void Log::Parts::apply_retention(int64_t now_ms, Offset high_watermark) {
  if (contents.paused) return;
  Offset start = retained_start(contents, now_ms, high_watermark);
  if (const Result<> rolled = roll_if_emptied_by(start); !rolled) {
    log::warn("{}", rolled.error().message);
    start = contents.active().base;
  }
  if (start > contents.start.offset) keeper->delete_before(start);
}

// The log comes to rest, is cut on the disk, and is opened again. So no job, index or position that
// knew the longer log is left.
io::Future<Result<>> Log::Parts::begin_cut(CutPlan plan) {
  if (contents.paused) return ready<void>(log_is_paused());
  MILLRACE_CHECK(!appender.has_staged());
  contents.cutting = true;
  chores.call_off();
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

Result<> Log::Parts::adopt(CutOutcome outcome) {
  if (!outcome.log) {
    if (!outcome.untouched) contents.stop(outcome.log.error());
    keeper->resume();
    return fail(contents.failure.value_or(outcome.log.error()));
  }
  LogContents& shorter = **outcome.log;
  shorter.config = contents.config;
  shorter.closed = contents.closed;
  shorter.on_trouble = contents.on_trouble;
  if (!shorter.failure) shorter.failure = contents.failure;
  carry_damage_over(contents, shorter);
  inspector.forget();
  keeper.reset();
  contents = std::move(shorter);
  landmarks = {};
  keeper.emplace(storage, contents, landmarks, pool);
  if (mover) mover->on_cut();
  return {};
}

void Log::Parts::end_cut(Result<> outcome) {
  contents.cutting = false;
  std::exchange(cut, std::nullopt)->set(std::move(outcome));
  if (deferred_ending) std::exchange(deferred_ending, nullptr)();
}

void Log::Parts::release_if_idle() {
  const io::Instant now = storage.clock.now();
  if (std::exchange(used, false)) last_used = now;
  if (contents.paused || !last_used || now - *last_used < kIdleAfter) return;
  last_used.reset();
  keeper->release_reserve();
  appender.release_buffers();
  landmarks.release_buffers();
  contents.producers.release_buffers();
  for (const auto& segment : contents.segments) storage.segments->evict(*segment);
}

io::Future<Result<>> Log::Parts::begin_ending(io::Callback work) {
  MILLRACE_CHECK(!contents.closed);
  contents.closed = true;
  chores.call_off();
  io::Future<Result<>> ended = ending.emplace().future();
  if (cut || contents.paused) {
    deferred_ending = std::move(work);
  } else {
    work();
  }
  return ended;
}

void Log::Parts::close() {
  pool.when_idle([this, saved = keeper->save_for_close()]() mutable {
    keeper->halt();
    release_files();
    std::exchange(ending, std::nullopt)->set(saved.take());
  });
}

void Log::Parts::remove() {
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

void Log::Parts::release_files() {
  for (const auto& segment : contents.segments) storage.segments->close(*segment);
}

}  // namespace millrace::storage
