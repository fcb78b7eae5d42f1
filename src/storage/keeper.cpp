#include "storage/keeper.h"

#include <algorithm>

#include "base/crc32c.h"
#include "base/log.h"
#include "storage/checkpoint.h"
#include "storage/replacement.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

// These two bound what recovery has to read.
constexpr uint64_t kCheckpointBytes = 256 << 20;
constexpr io::Millis kCheckpointInterval = std::chrono::seconds(30);
constexpr size_t kIndexChunkBytes = 8 << 10;
constexpr io::Millis kDescriptorPause{10};

// Between half the interval and all of it, so that logs that changed together do not sync together.
io::Millis checkpoint_delay(const std::string& folder) {
  const io::Millis half = kCheckpointInterval / 2;
  return half + io::Millis(crc32c(as_bytes(folder))) % half;
}

void answer(std::vector<io::Promise<Result<>>>& waiters, const Result<>& outcome) {
  for (auto& waiter : waiters) waiter.set(outcome);
  waiters.clear();
}

}  // namespace

Keeper::Keeper(LoopStorage& storage, LogContents& contents, Landmarks& landmarks, PoolWork& pool)
    : storage_(storage),
      contents_(contents),
      landmarks_(landmarks),
      pool_(pool),
      write_behind_(contents, storage.clock.now(), &storage),
      start_mover_(storage.disk, contents, pool,
                   [this] {
                     checkpoint_wanted_ |= !running_ || running_->start != start_mover_.next();
                     advance();
                   }),
      release_pages_(std::make_shared<PageBudget::Release>([this, &landmarks](uint64_t position) {
        if (landmarks.reader_before(position, storage_.clock.now())) return false;
        write_behind_.release_up_to(position);
        advance();
        return true;
      })),
      synced_offset_(contents.end_offset()),
      settled_base_(contents.active().base),
      saved_{contents.epochs.latest(), contents.end_offset()},
      saved_position_(contents.end_position()),
      opened_position_(contents.end_position()) {
  for (const auto& segment : contents_.segments) segment->owner = this;
  // What recovery replayed should not have to be replayed again.
  if (contents_.unsaved) checkpoint_deadline_ = storage.clock.now();
}

Keeper::~Keeper() {
  halt();
  if (running_) answer(running_->waiters, log_is_gone());
  for (const auto& segment : contents_.segments) storage_.segments->forget(*segment);
}

void Keeper::halt() {
  halted_ = true;
  give_up(log_is_gone().error());
}

void Keeper::give_up(const Error& why) {
  answer(waiters_, fail(why));
  start_mover_.abandon(why);
  end_replacement(fail(why));
}

void Keeper::resume() {
  paused_ = false;
  advance();
}

// Recovery finds neither an epoch without records nor a gap in the offsets again.
bool Keeper::needs_checkpoint(Saved saved) const {
  return contents_.last_gap >= saved.end || (contents_.epochs.latest() > saved.epoch &&
                                             contents_.epochs.latest_start() == contents_.end_offset());
}

io::Future<Result<>> Keeper::sync() {
  if (Result<> serving = contents_.serving(); !serving) return ready(std::move(serving));
  const Offset end = contents_.end_offset();
  if (synced_offset_ == end && !needs_checkpoint(saved_)) return ready(Result<>());
  if (running_ && running_->synced_offset == end && !needs_checkpoint(running_->saved)) {
    return running_->waiters.emplace_back().future();
  }
  checkpoint_wanted_ |= needs_checkpoint(saved_);
  return wait_for_next_job();
}

io::Future<Result<>> Keeper::replace(std::unique_ptr<Segment> fresh) {
  MILLRACE_CHECK(!replacement_);
  io::Future<Result<>> replaced = replacement_.emplace(Replacement{std::move(fresh)}).promise.future();
  checkpoint_wanted_ = true;
  advance();
  return replaced;
}

io::Future<io::Done> Keeper::replacement_over() {
  return replacement_ ? replacement_->onlookers.emplace_back().future() : io::ready(io::Done());
}

void Keeper::end_replacement(const Result<>& outcome) {
  if (!replacement_) return;
  replacement_->promise.set(outcome);
  for (io::Promise<io::Done>& onlooker : replacement_->onlookers) onlooker.set({});
  replacement_.reset();
}

// On the loop, because an append must not come between.
void Keeper::release_reserve() {
  const Segment& active = contents_.active();
  if (running_ || !active.writable || !write_behind_.take_back_reserve()) return;
  if (const Result<> trimmed = active.file->truncate(active.size); !trimmed)
    log::warn("{}", trimmed.error().message);
}

io::Future<Result<>> Keeper::wait_for_next_job() {
  io::Future<Result<>> future = waiters_.emplace_back().future();
  sync_wanted_ = true;
  advance();
  return future;
}

void Keeper::sync_for_eviction() {
  sync_wanted_ = true;
  advance();
}

io::Future<Result<>> Keeper::delete_before(Offset start) {
  io::Future<Result<>> moved = start_mover_.wait_for(start);
  start_mover_.move_to(start);
  return moved;
}

void Keeper::tick() {
  const io::Instant now = storage_.clock.now();
  write_behind_.age(now);
  if (contents_.unsaved && !checkpoint_deadline_)
    checkpoint_deadline_ = now + checkpoint_delay(contents_.folder);
  if (checkpoint_deadline_ && now >= *checkpoint_deadline_) checkpoint_wanted_ = true;
  if (unsynced_since_ &&
      std::chrono::duration_cast<io::Millis>(now - *unsynced_since_).count() >= contents_.config.flush_ms) {
    sync_wanted_ = true;
  }
  advance();
}

io::Future<Result<>> Keeper::save_for_close() {
  if (contents_.failure) return ready<void>(fail(*contents_.failure));
  const bool appended = contents_.end_position() != opened_position_;
  if (!appended && !has_work_ahead()) return ready(Result<>());
  contents_.active().needs_trim = appended;
  checkpoint_wanted_ |= has_work_ahead();
  return wait_for_next_job();
}

io::Future<Result<>> Keeper::save_for_cut() {
  if (!has_work_ahead()) return ready(Result<>());
  checkpoint_wanted_ = true;
  return wait_for_next_job();
}

bool Keeper::job_due() const {
  const Segment& active = contents_.active();
  return sync_wanted_ || checkpoint_wanted_ || !deletions_.empty() || !swaps_.empty() || !discards_.empty() ||
         active.base != settled_base_ || write_behind_.due() ||
         (!indexes_stalled_ && active.offsets.unwritten_size() >= kIndexChunkBytes);
}

void Keeper::advance() {
  if (halted_ || paused_) return;
  if (contents_.failure) {
    // Its dirty files will never be synced, and must not keep other logs waiting for descriptors.
    for (const auto& segment : contents_.segments) storage_.segments->close(*segment);
    return give_up(*contents_.failure);
  }
  const Offset covered = running_ ? running_->synced_offset.value_or(synced_offset_) : synced_offset_;
  if (!unsynced_since_ && covered < contents_.end_offset()) unsynced_since_ = storage_.clock.now();
  if (contents_.end_position() - saved_position_ >= kCheckpointBytes) checkpoint_wanted_ = true;
  if (!running_ && job_due()) start_job();
}

void Keeper::start_job() {
  const bool checkpoint = std::exchange(checkpoint_wanted_, false);
  const bool sync = std::exchange(sync_wanted_, false) || checkpoint;
  auto job = std::make_shared<DiskJob>();
  job->folder = contents_.folder;
  job->deletions = std::exchange(deletions_, {});
  job->swaps = std::exchange(swaps_, {});
  job->discards = std::exchange(discards_, {});
  Goal& goal = running_.emplace(Goal{.saved = saved_, .waiters = std::exchange(waiters_, {})});

  const uint64_t written_out = write_behind_.written_out();
  write_behind_.plan(*job);
  goal.written_out_bytes = write_behind_.written_out() - written_out;
  plan_segments(*job, sync, checkpoint);
  if (sync) {
    job->sync_names = std::exchange(contents_.names_unsynced, false);
    goal.synced_offset = contents_.end_offset();
    unsynced_since_.reset();
  }
  if (checkpoint) plan_checkpoint(*job, goal);

  run_job(job);
}

// Want of a descriptor has lost nothing, unlike every other failure, so only then is a job run again.
void Keeper::run_job(const std::shared_ptr<DiskJob>& job) {
  pool_.run([job, &disk = storage_.disk] { return job->run(disk); },
            [this, job](const Result<>& outcome) {
              if (outcome || outcome.error().code != Errc::no_descriptors || halted_) {
                finish_job(*job, outcome);
                return Result<>();
              }
              pool_.hold();
              retry_timer_.start(kDescriptorPause, [this, job] {
                run_job(job);
                pool_.release();
              });
              return Result<>();
            });
}

void Keeper::plan_segments(DiskJob& job, bool sync, bool checkpoint) {
  // Only the newest segments can have changed; a checkpoint also catches up on indexes that had to wait.
  const auto& segments = contents_.segments;
  size_t first = checkpoint ? 0 : segments.size() - 1;
  while (first > 0 &&
         (segments[first - 1]->base >= settled_base_ || (sync && segments[first - 1]->dirty()))) {
    --first;
  }
  for (const auto& segment : std::span(segments).subspan(first)) {
    DiskJob::SegmentWork work{.base = segment->base, .file = segment->writable ? segment->file : nullptr};
    if (std::exchange(segment->needs_trim, false)) work.trim_to = segment->size;
    if (sync && segment->dirty()) work.sync_changes = segment->changes;
    if (checkpoint || segment != segments.back() || segment->offsets.unwritten_size() >= kIndexChunkBytes) {
      work.offsets = segment->offsets.next_chunk(checkpoint);
      work.times = segment->times.next_chunk(checkpoint);
    }
    if (work.trim_to || work.sync_changes || work.offsets || work.times)
      job.segments.push_back(std::move(work));
  }
  settled_base_ = contents_.active().base;
}

void Keeper::plan_checkpoint(DiskJob& job, Goal& goal) {
  goal.start = start_mover_.next();
  const LogStart& start = goal.start ? *goal.start : contents_.start;
  if (replacement_) {
    Segment& fresh = *replacement_->fresh;
    const LogContents::Segments replaced = replaced_by(contents_, fresh, start.offset);
    goal.replaces = !replaced.empty();
    for (const auto& segment : replaced)
      fresh.last_append_ms = std::max(fresh.last_append_ms, segment->last_append_ms);
    if (!goal.replaces) {
      job.discards.push_back(fresh);
      // It is answered once the start has moved, so that its chore can see why.
      replacement_->fresh.reset();
    }
  }
  job.checkpoint = encode_checkpoint(contents_, start, goal.replaces ? replacement_->fresh.get() : nullptr);
  for (const auto& segment : contents_.segments) {
    if (segment->empty() || segment->end > start.offset) break;
    job.expired.push_back(segment->base);
  }
  goal.high_watermark = std::min(contents_.high_watermark, contents_.end_offset());
  goal.saved = {contents_.epochs.latest(), contents_.end_offset()};
  contents_.unsaved = false;
  saved_position_ = contents_.end_position();
  checkpoint_deadline_.reset();
}

void Keeper::finish_job(const DiskJob& job, const Result<>& outcome) {
  Goal goal = std::move(*running_);
  running_.reset();
  if (!outcome) contents_.stop(outcome.error());
  if (contents_.failure) {
    answer(goal.waiters, fail(*contents_.failure));
    return advance();
  }

  if (job.checkpoint) indexes_stalled_ = false;
  for (const DiskJob::SegmentWork& work : job.segments) note_settled(work);
  synced_offset_ = goal.synced_offset.value_or(synced_offset_);
  const Result<> saved = job.checkpoint ? finish_checkpoint(job, goal) : Result<>();
  answer(goal.waiters, saved);
  if (goal.written_out_bytes > 0) {
    storage_.pages->add(release_pages_, write_behind_.written_out(), goal.written_out_bytes);
  }
  advance();
}

// Gives the answer for those who wait for a sync.
Result<> Keeper::finish_checkpoint(const DiskJob& job, const Goal& goal) {
  // A halt has answered for the replacement already, and recovery finishes what was committed.
  const bool replaces = goal.replaces && replacement_;
  const bool overtaken = replacement_ && !replacement_->fresh;
  if (job.checkpoint_refused) {
    const Result<> refused = fail(*job.checkpoint_refused);
    log::warn("{}; the checkpoint will be tried again", refused.error().message);
    contents_.unsaved = true;
    if (goal.start) start_mover_.on_checkpoint(goal.start, refused);
    if (replaces) discards_.push_back(*replacement_->fresh);
    if (replaces || overtaken) end_replacement(refused);
    return contents_.closed || contents_.cutting || needs_checkpoint(saved_) ? refused : Result<>();
  }
  saved_ = goal.saved;
  contents_.saved_high_watermark = goal.high_watermark;
  if (replaces) {
    swaps_.push_back(splice(contents_, *storage_.segments, std::move(replacement_->fresh)));
    landmarks_ = {};
    end_replacement({});
  }
  if (goal.start) {
    move_start(*goal.start);
    start_mover_.on_checkpoint(goal.start, {});
  }
  if (overtaken)
    end_replacement(fail(Errc::not_found, "{}: the segments to replace have gone", contents_.folder));
  return {};
}

void Keeper::note_settled(const DiskJob::SegmentWork& work) {
  Segment& segment = *contents_.find(work.base);
  segment.synced_changes = work.sync_changes.value_or(segment.synced_changes);
  if (work.offsets) segment.offsets.mark_written(*work.offsets);
  if (work.times) {
    segment.times.mark_written(*work.times);
    // Searches by time are rare and run on the pool, so this index is never kept.
    segment.times.drop();
  }
  if (work.indexes_deferred) {
    indexes_stalled_ = true;
    contents_.unsaved = true;
  }
  storage_.segments->on_settled(segment);
}

void Keeper::move_start(const LogStart& start) {
  auto& segments = contents_.segments;
  auto kept = segments.begin();
  for (; *kept != segments.back() && (*kept)->end <= start.offset; ++kept) {
    storage_.segments->forget(**kept);
    deletions_.push_back({(*kept)->base, std::move((*kept)->file)});
  }
  segments.erase(segments.begin(), kept);
  contents_.start = start;
  contents_.epochs.forget_before(start.offset);
  contents_.producers.transactions.forget_before(start.offset);
  log::info("{}: the log now starts at offset {}", contents_.folder, start.offset);
}

}  // namespace millrace::storage
