#include "storage/mover.h"

#include <algorithm>

#include "storage/file_names.h"
#include "storage/log_parts.h"
#include "storage/segment_cache.h"
#include "storage/swap.h"

namespace millrace::storage {
namespace {

constexpr size_t kLogFile = 0;
// Each file costs a sync.
constexpr size_t kMostFilesInAStep = 48;
constexpr size_t kMostFilesInAPause = 12;

uint32_t written_size(const IndexFile& index) {
  return index.front().size + static_cast<uint32_t>(index.droppable_size());
}

}  // namespace

Mover& Log::mover() {
  Parts& parts = *parts_;
  if (!parts.mover) {
    parts.mover = std::make_unique<Mover>(parts.storage, parts.contents, parts.pool, parts.keeper,
                                          parts.chores, parts.deferred_ending);
  }
  return *parts.mover;
}

bool Log::is_paused() const { return parts_->contents.paused; }
io::Future<io::Done> Log::resumed() { return parts_->contents.resumed(); }

Mover::Mover(LoopStorage& storage, LogContents& contents, PoolWork& pool, std::optional<Keeper>& keeper,
             Chores& chores, io::Callback& after_pause)
    : storage_(storage),
      contents_(contents),
      pool_(pool),
      keeper_(keeper),
      chores_(chores),
      after_pause_(after_pause) {}

Mover::~Mover() {
  if (finished_) finished_->set(log_is_gone());
  contents_.resume();
}

void Mover::begin(MovePaths paths) {
  end();
  paths_ = std::move(paths);
}

void Mover::end() {
  copied_.clear();
  bytes_in_all_ = 0;
  chores_.hold_ordinary(false);
}

Mover::Copied Mover::copied_of(const Segment& segment) const {
  const auto found = copied_.find(segment.base);
  const bool holds = found != copied_.end() && found->second.generation == segment.generation;
  return holds ? found->second : Copied{segment.generation};
}

Mover::Progress Mover::progress() const {
  Progress progress;
  for (const auto& segment : contents_.segments) {
    const uint32_t size = copied_of(*segment).sizes[kLogFile];
    if (size < segment->size) {
      const int64_t left = segment->size - size;
      progress.offsets_left += ((segment->end - segment->base) * left + segment->size - 1) / segment->size;
    }
    progress.bytes += size;
  }
  progress.bytes_left = contents_.size_bytes() - progress.bytes;
  return progress;
}

std::shared_ptr<Mover::Job> Mover::plan(uint64_t max_bytes, size_t max_files) const {
  auto job = std::make_shared<Job>(paths_);
  for (const auto& [base, copied] : copied_) {
    if (contents_.find(base) == nullptr) job->removals.push_back(base);
  }
  for (const auto& segment : contents_.segments) {
    const Copied copied = copied_of(*segment);
    const Sizes sizes{segment->size, written_size(segment->offsets), written_size(segment->times)};
    for (size_t file = 0; file < sizes.size(); ++file) {
      const uint32_t from = std::min(copied.sizes[file], sizes[file]);
      if (from == sizes[file] && copied.exact[file]) continue;
      const auto size = static_cast<uint32_t>(std::min<uint64_t>(sizes[file] - from, max_bytes));
      job->is_all = job->pieces.size() < max_files && from + size == sizes[file];
      if (job->is_all || (size > 0 && job->pieces.size() < max_files))
        job->pieces.push_back({*segment, file, from, from + size});
      if (!job->is_all) return job;
      max_bytes -= size;
    }
  }
  return job;
}

Result<> Mover::Job::run(io::Disk& disk) {
  for (; removed < removals.size(); ++removed) {
    for (const std::string_view suffix : kSegmentSuffixes)
      MILLRACE_TRY(disk.remove(segment_path(paths.future, removals[removed], suffix)));
  }
  for (; copied < pieces.size(); ++copied) MILLRACE_TRY(copy(disk, pieces[copied]));
  return {};
}

Result<> Mover::Job::copy(io::Disk& disk, Piece& piece) const {
  const std::string_view suffix = kSegmentSuffixes[piece.file];
  MILLRACE_TRY_VALUE(target,
                     disk.open(segment_path(paths.future, piece.segment.base, suffix), io::OpenMode::write));
  MILLRACE_TRY_VALUE(size, target->size());
  if (size > piece.from) MILLRACE_TRY(target->truncate(piece.from));
  if (piece.to == 0 && size == 0) return {};
  if (piece.from < piece.to) {
    const auto source = open_segment_file(disk, paths.source, piece.segment, suffix);
    piece.was_cold = source && !(*source)->is_cached(piece.from, piece.to - piece.from);
    const Result<> done = source ? copy_range(**source, *target, piece.from, piece.to) : fail(source.error());
    // An index that is missing or short is rebuilt when it is needed, there as here.
    const bool is_lacking =
        !done && (done.error().code == Errc::not_found || done.error().code == Errc::corrupt_file);
    if (!done && (piece.file == kLogFile || !is_lacking)) {
      return fail(done.error().code, "{} could not be copied: {}",
                  segment_path(paths.source, piece.segment.base, suffix), done.error().message);
    }
    if (piece.was_cold) (*source)->release_cache(piece.from, piece.to - piece.from);
  }
  MILLRACE_TRY(target->sync());
  // What nobody was reading should not push out what is being read.
  if (piece.was_cold) target->release_cache(piece.from, piece.to - piece.from);
  return {};
}

uint64_t Mover::note_done(const Job& job) {
  for (const Offset base : std::span(job.removals).first(job.removed)) copied_.erase(base);
  uint64_t bytes = 0;
  for (size_t i = 0; i < std::min(job.copied + 1, job.pieces.size()); ++i) {
    const Piece& piece = job.pieces[i];
    Copied& copied = copied_[piece.segment.base];
    if (copied.generation != piece.segment.generation) copied = {piece.segment.generation};
    // Of a piece that failed, any part may be there.
    copied.exact[piece.file] = i < job.copied;
    copied.sizes[piece.file] = i < job.copied ? piece.to : piece.from;
    bytes += copied.sizes[piece.file] - piece.from;
    Segment* segment = contents_.find(piece.segment);
    if (segment != nullptr && piece.was_cold && piece.file == kLogFile) segment->distrust();
  }
  bytes_in_all_ += bytes;
  return bytes;
}

io::Future<Result<uint64_t>> Mover::copy(uint64_t max_bytes) {
  if (const Result<> serving = contents_.serving(); !serving) return ready<uint64_t>(fail(serving.error()));
  // Compaction that replaces segments faster than they are copied would never let the move end.
  if (bytes_in_all_ > 2 * contents_.size_bytes()) chores_.hold_ordinary(true);
  const std::shared_ptr<Job> job = plan(max_bytes, kMostFilesInAStep);
  return pool_.run([job, &disk = storage_.disk] { return job->run(disk); },
                   [this, job](const Result<>& outcome) -> Result<uint64_t> {
                     const uint64_t bytes = note_done(*job);
                     if (outcome) return bytes;
                     if (job->removed < job->removals.size()) return fail(outcome.error());
                     const Segment* segment = contents_.find(job->pieces[job->copied].segment);
                     // Retention or a chore may have taken it meanwhile.
                     if (segment == nullptr) return bytes;
                     if (means_damage(outcome.error())) scope_.spawn(chores_.find_damage(segment->base));
                     return fail(outcome.error());
                   });
}

bool Mover::is_within(uint64_t max_bytes) const {
  const std::shared_ptr<Job> job = plan(max_bytes, kMostFilesInAPause);
  return job->is_all && job->removals.size() <= kMostFilesInAPause;
}

void Mover::on_cut() {
  for (auto& [base, copied] : copied_) {
    const Segment* segment = contents_.find(base);
    if (segment == nullptr || segment->generation != copied.generation) {
      copied = {};
    } else if (segment->size < copied.sizes[kLogFile] || segment->end == contents_.end_offset()) {
      // The cut has changed its indexes too.
      copied = {copied.generation, {std::min(copied.sizes[kLogFile], segment->size), 0, 0}};
    }
  }
}

io::Future<Result<>> Mover::finish(io::Callback on_moved) {
  if (Result<> serving = contents_.serving(); !serving) return ready(std::move(serving));
  contents_.paused = true;
  on_moved_ = std::move(on_moved);
  io::Future<Result<>> finished = finished_.emplace().future();
  chores_.call_off();
  // Jobs find files by name. No new read starts now, and the keeper soon runs out of work.
  pool_.when_idle([this] { commit(); });
  return finished;
}

void Mover::commit() {
  if (contents_.failure) return resume(fail(*contents_.failure));
  keeper_->pause();
  const std::shared_ptr<Job> job = plan(UINT64_MAX, SIZE_MAX);
  pool_.run(
      [job, &disk = storage_.disk] {
        Result<> whole = job->run(disk);
        if (whole) whole = complete_future(disk, job->paths);
        return whole ? commit_move(disk, job->paths) : Commit{whole};
      },
      [this, job](const Commit& commit) {
        note_done(*job);
        if (commit.in_doubt) contents_.stop(commit.outcome.error());
        if (commit.outcome) go_on_at_target();
        resume(commit.in_doubt ? fail(*contents_.failure) : commit.outcome);
        return Result<>();
      });
}

void Mover::go_on_at_target() {
  contents_.folder = paths_.target;
  for (const auto& segment : contents_.segments) {
    segment->synced_changes = segment->changes;
    storage_.segments->close(*segment);
    SegmentCache::release_if_evicted(*segment);
    segment->distrust();
  }
  on_moved_();
}

void Mover::resume(Result<> outcome) {
  on_moved_ = nullptr;
  contents_.resume();
  keeper_->resume();
  std::exchange(finished_, std::nullopt)->set(std::move(outcome));
  if (after_pause_) std::exchange(after_pause_, nullptr)();
}

}  // namespace millrace::storage
