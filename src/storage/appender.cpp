#include "storage/appender.h"

#include "base/check.h"
#include "records/control.h"
#include "storage/file_names.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

using records::BatchView;

// As much of a segment as decides when it rolls.
struct Fill {
  Offset base;
  uint64_t size;
  int64_t first_timestamp;
  int64_t first_append_ms;

  bool takes(BatchView batch, const LogConfig& config, int64_t now_ms) const {
    if (size == 0) return true;
    // Age is measured in record time where there is any, as retention is.
    const int64_t age = first_timestamp >= 0 ? std::max<int64_t>(batch.max_timestamp(), 0) - first_timestamp
                                             : now_ms - first_append_ms;
    return size + batch.size() <= static_cast<uint64_t>(config.roll_size()) && age <= config.segment_ms &&
           batch.last_offset() - base <= kMaxSegmentSpan;
  }
};

}  // namespace

Result<Staged> Appender::stage(SharedBytes batch, LeaderEpoch epoch) {
  MILLRACE_TRY(contents_.serving());
  const BatchView view(batch.view());
  if (batch.size() < records::kBatchHeaderSize || !view.header_ok() || view.size() != batch.size() ||
      view.last_offset_delta() < 0) {
    return fail(Errc::corrupt_batch, "{} bytes are not one record batch", batch.size());
  }
  if (batch.size() > static_cast<size_t>(contents_.config.segment_bytes)) {
    return fail(Errc::batch_exceeds_segment, "a batch of {} bytes is larger than segment.bytes, which is {}",
                batch.size(), contents_.config.segment_bytes);
  }
  const LeaderEpoch latest =
      has_staged() ? BatchView(views_.back()).leader_epoch() : contents_.epochs.latest();
  if (epoch < latest) {
    return fail(Errc::not_leader, "the log in {} has reached leader epoch {}, past {}", contents_.folder,
                latest, epoch);
  }

  const Offset base = has_staged() ? BatchView(views_.back()).next_offset() : contents_.end_offset();
  MILLRACE_TRY_VALUE(original, contents_.producers.check(view, base == Offset(0)));
  if (original) return *original;
  MILLRACE_TRY(contents_.producers.check_room(view, contents_.config.max_producers));

  records::stamp_base_offset(batch.span(), base);
  records::stamp_leader_epoch(batch.span(), epoch);
  contents_.producers.stage(view);
  views_.push_back(batch.view());
  buffers_.push_back(std::move(batch));
  return Staged{base, view.last_offset(), view.max_timestamp()};
}

Result<> Appender::append_replicated(SharedBytes batches, Offset gaps_below) {
  MILLRACE_CHECK(!has_staged());
  MILLRACE_TRY(contents_.serving());
  if (batches.empty()) return {};
  if (Result<> listed = list_replicated(batches.view(), gaps_below); !listed) {
    views_.clear();
    return listed;
  }
  for (const ByteView batch : views_) contents_.producers.stage(BatchView(batch));
  buffers_.push_back(std::move(batches));
  return write_staged();
}

Result<> Appender::list_replicated(ByteView batches, Offset gaps_below) {
  Offset end = contents_.end_offset();
  LeaderEpoch epoch = contents_.last_batch_epoch();
  size_t size = 0;
  for (const BatchView batch : records::Batches(batches)) {
    const bool continues = views_.empty() ? contents_.continues_with(batch) : batch.base_offset() == end;
    const bool follows_gap = batch.base_offset() > end && batch.base_offset() <= gaps_below &&
                             batch.last_offset() - end <= kMaxSegmentSpan;
    if (!(continues || follows_gap) || batch.last_offset_delta() < 0 || batch.leader_epoch() < epoch) {
      return fail(
          Errc::corrupt_batch, "offsets {} to {} of epoch {} cannot follow {}, which ends at {} in epoch {}",
          batch.base_offset(), batch.last_offset(), batch.leader_epoch(), contents_.folder, end, epoch);
    }
    end = batch.next_offset();
    epoch = batch.leader_epoch();
    size += batch.size();
    views_.push_back(batch.bytes());
  }
  if (size == batches.size()) return {};
  return fail(Errc::corrupt_batch, "the last {} bytes are not a whole record batch", batches.size() - size);
}

Result<> Appender::write_staged() {
  Result<> outcome = contents_.serving();
  if (!has_staged()) return outcome;

  const int64_t now_ms = storage_.clock.wall_ms();
  if (outcome) {
    plan_runs(now_ms);
    // A file that cannot be opened, for want of descriptors say, has lost nothing: the log goes on.
    outcome = open_files();
    if (outcome) outcome = write_runs();
    if (!outcome) {
      if (const Result<> undone = undo_writes(); !undone) contents_.stop(undone.error());
      if (contents_.failure) outcome = fail(*contents_.failure);
    }
  }
  if (outcome) {
    publish(now_ms);
  } else {
    contents_.producers.roll_back();
  }
  buffers_.clear();
  views_.clear();
  runs_.clear();
  return outcome;
}

void Appender::plan_runs(int64_t now_ms) {
  Segment& active = contents_.active();
  if (active.empty()) active.index_interval = contents_.config.index_interval_bytes;
  Fill fill{active.base, active.size, active.first_timestamp, active.first_append_ms};
  Offset end = active.end;
  runs_.emplace_back();
  for (size_t index = 0; index < views_.size(); ++index) {
    const BatchView batch(views_[index]);
    if (!fill.takes(batch, contents_.config, now_ms)) {
      runs_.push_back({.first = index, .new_segment = end});
      fill.size = 0;
    }
    if (fill.size == 0) fill = {end, 0, batch.max_timestamp(), now_ms};
    end = batch.next_offset();
    fill.size += batch.size();
    ++runs_.back().count;
  }
}

Result<> Appender::open_files() {
  if (runs_.front().count > 0) MILLRACE_TRY(open_active());
  for (Run& run : std::span(runs_).subspan(1)) {
    MILLRACE_TRY_VALUE(file, storage_.disk.open(segment_path(contents_.folder, run.new_segment, kLogSuffix),
                                                io::OpenMode::replace));
    run.file = std::move(file);
  }
  return {};
}

Result<> Appender::open_active() {
  Segment& active = contents_.active();
  if (active.writable) return {};
  const std::string path = segment_path(contents_.folder, active.base, kLogSuffix);
  MILLRACE_TRY_VALUE(file, storage_.disk.open(path, io::OpenMode::write));
  MILLRACE_TRY_VALUE(size, file->size());
  if (size != active.size && active.holes.empty()) {
    contents_.stop(
        {Errc::corrupt_file, fmt::format("{} has {} bytes, but {} were written", path, size, active.size)});
    return contents_.serving();
  }
  active.file = std::move(file);
  active.writable = true;
  storage_.segments->use(active);
  return {};
}

Result<> Appender::write_runs() {
  Segment& active = contents_.active();
  for (const Run& run : runs_) {
    if (run.count == 0) continue;
    std::span<const ByteView> parts = std::span(views_).subspan(run.first, run.count);
    ByteView joined;
    // The batches of one buffer lie end to end, and the kernel takes only so many parts in a call.
    if (buffers_.size() == 1) {
      joined = {parts.front().data(), parts.back().data() + parts.back().size()};
      parts = {&joined, 1};
    }
    Result<> written = run.file ? run.file->write_at(0, parts) : active.file->write_at(active.size, parts);
    if (written) continue;
    if (written.error().code != Errc::no_space) contents_.stop(written.error());
    return written;
  }
  return {};
}

// No reader was given any of these bytes, so their place may be used again.
Result<> Appender::undo_writes() {
  Segment& active = contents_.active();
  if (runs_.front().count > 0 && active.writable) {
    ++active.changes;
    contents_.unsaved = true;
    MILLRACE_TRY(active.file->truncate(active.size));
  }
  for (const Run& run : runs_) {
    if (!run.file) continue;
    contents_.names_unsynced = true;
    MILLRACE_TRY(storage_.disk.remove(segment_path(contents_.folder, run.new_segment, kLogSuffix)));
  }
  return {};
}

void Appender::publish(int64_t now_ms) {
  for (const Run& run : runs_) {
    if (run.file) start_segment(run.file);
    Segment& segment = contents_.active();
    for (const ByteView bytes : std::span(views_).subspan(run.first, run.count)) {
      const BatchView batch(bytes);
      landmarks_.note_batch({batch.base_offset(), segment.log_end_position()});
      contents_.epochs.follow(batch.leader_epoch(), segment.end, batch.base_offset());
      if (batch.base_offset() > segment.end) {
        contents_.last_gap = batch.base_offset();
        // Followers take no gap above their leader's high watermark, so a checkpoint must not save a lower
        // one.
        contents_.high_watermark = std::max(contents_.high_watermark, batch.base_offset());
      }
      segment.add(batch, now_ms);
      if (records::is_lost(batch)) contents_.report_trouble();
    }
    ++segment.changes;
  }
  contents_.producers.commit(now_ms);
  contents_.unsaved = true;

  // Last, because an eviction may start a job that looks at this log.
  for (const auto& segment : std::span(contents_.segments).last(runs_.size())) {
    if (segment->file) storage_.segments->use(*segment);
  }
}

void Appender::start_segment(std::shared_ptr<io::File> file) {
  Segment& finished = contents_.active();
  finished.needs_trim = true;
  ++finished.changes;
  Segment& segment = contents_.start_segment();
  segment.file = std::move(file);
  segment.writable = true;
}

Result<> Appender::roll() {
  MILLRACE_TRY_VALUE(file,
                     storage_.disk.open(segment_path(contents_.folder, contents_.end_offset(), kLogSuffix),
                                        io::OpenMode::replace));
  start_segment(std::move(file));
  storage_.segments->use(contents_.active());
  return {};
}

void Appender::release_buffers() {
  buffers_.shrink_to_fit();
  views_.shrink_to_fit();
  runs_.shrink_to_fit();
}

}  // namespace millrace::storage
