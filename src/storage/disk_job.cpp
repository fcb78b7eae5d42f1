#include "storage/disk_job.h"

#include "base/log.h"
#include "storage/file_names.h"
#include "storage/segment_sync.h"
#include "storage/swap.h"

namespace millrace::storage {
namespace {

// A file that stays behind is a stray, which the next recovery removes.
void remove_or_warn(io::Disk& disk, const std::string& path) {
  if (const Result<> removed = disk.remove(path); !removed) log::warn("{}", removed.error().message);
}

void remove_indexes(io::Disk& disk, const std::string& folder, Offset base) {
  remove_or_warn(disk, segment_path(folder, base, kOffsetIndexSuffix));
  remove_or_warn(disk, segment_path(folder, base, kTimeIndexSuffix));
}

// A checkpoint syncs the indexes only to spare recovery a rebuild: its stamps show whether they survived.
Result<> write_index(io::Disk& disk, const std::string& path, std::optional<IndexChunk>& chunk,
                     bool& deferred) {
  if (!chunk) return {};
  const auto file = disk.open(path, io::OpenMode::write);
  Result<> written;
  if (file && !chunk->bytes.empty()) written = (*file)->write_at(chunk->position, chunk->bytes);
  if (!written && written.error().code != Errc::no_space) return written;
  if (!file || !written) {
    chunk.reset();
    deferred = true;
    return {};
  }
  return chunk->sync ? (*file)->sync() : Result<>();
}

Result<> settle(io::Disk& disk, const std::string& folder, DiskJob::SegmentWork& work) {
  if (!work.file && (work.trim_to || work.sync_changes)) {
    MILLRACE_TRY_VALUE(file, disk.open(segment_path(folder, work.base, kLogSuffix), io::OpenMode::write));
    work.file = std::move(file);
  }
  if (work.trim_to) MILLRACE_TRY(work.file->truncate(*work.trim_to));
  if (work.sync_changes) MILLRACE_TRY(sync_segment(*work.file));
  MILLRACE_TRY(write_index(disk, segment_path(folder, work.base, kOffsetIndexSuffix), work.offsets,
                           work.indexes_deferred));
  return write_index(disk, segment_path(folder, work.base, kTimeIndexSuffix), work.times,
                     work.indexes_deferred);
}

// Gives the error for which a full disk has left the old checkpoint standing, if it has.
Result<std::optional<Error>> write_checkpoint(io::Disk& disk, const DiskJob& job) {
  const std::string path = checkpoint_path(job.folder);
  const std::string temporary = path + ".tmp";
  const auto put_in_place = [&]() -> Result<> {
    MILLRACE_TRY_VALUE(file, disk.open(temporary, io::OpenMode::replace));
    MILLRACE_TRY(file->write_at(0, *job.checkpoint));
    MILLRACE_TRY(file->sync());
    return disk.rename(temporary, path);
  };
  if (const Result<> placed = put_in_place(); !placed) {
    if (placed.error().code != Errc::no_space) return fail(placed.error());
    return placed.error();
  }
  MILLRACE_TRY(disk.sync_folder(job.folder));
  return std::nullopt;
}

Result<> save_checkpoint(io::Disk& disk, DiskJob& job) {
  auto refused = write_checkpoint(disk, job);
  if (refused && *refused && !job.expired.empty()) {
    // Retention must be able to empty a full disk, and indexes can be rebuilt if this fails too.
    for (const Offset base : job.expired) remove_indexes(disk, job.folder, base);
    refused = write_checkpoint(disk, job);
  }
  MILLRACE_TRY(refused);
  job.checkpoint_refused = std::move(*refused);
  return {};
}

void remove_segment(io::Disk& disk, const std::string& folder, DiskJob::Range& segment) {
  remove_or_warn(disk, segment_path(folder, segment.base, kLogSuffix));
  remove_indexes(disk, folder, segment.base);
  segment.file.reset();
}

// The folder is synced at once, since a cut would take the plain names for granted.
Result<> finish(io::Disk& disk, const std::string& folder, DiskJob::Swap& swap) {
  MILLRACE_TRY(finish_swap(disk, folder, swap.segment));
  swap.replaced.front().file.reset();
  for (DiskJob::Range& merged : std::span(swap.replaced).subspan(1)) remove_segment(disk, folder, merged);
  return disk.sync_folder(folder);
}

Result<> write_out(const DiskJob::Range& range, bool wait) {
  Result<> written = range.file->write_behind(range.position, range.size, wait);
  if (!written) range.file->release_cache(0, kMaxSegmentSpan);
  return written;
}

Result<> release(io::Disk& disk, const std::string& folder, DiskJob::Range& range) {
  if (range.file) {
    // The kernel keeps pages that are still being written.
    MILLRACE_TRY(write_out(range, true));
  } else {
    range.file =
        disk.open(segment_path(folder, range.base, kLogSuffix), io::OpenMode::read).value_or(nullptr);
  }
  if (range.file) range.file->release_cache(range.position, range.size);
  return {};
}

}  // namespace

Result<> DiskJob::run(io::Disk& disk) {
  for (Swap& swap : swaps) MILLRACE_TRY(finish(disk, folder, swap));
  for (const SegmentSummary& segment : discards) discard_swap(disk, folder, segment);
  for (Range& deleted : deletions) remove_segment(disk, folder, deleted);
  if (preallocation) preallocation->file->preallocate(preallocation->position, preallocation->size);
  for (const Range& range : write_behind) MILLRACE_TRY(write_out(range, false));
  for (SegmentWork& work : segments) MILLRACE_TRY(settle(disk, folder, work));
  if (sync_names) MILLRACE_TRY(disk.sync_folder(folder));
  if (checkpoint) MILLRACE_TRY(save_checkpoint(disk, *this));
  for (Range& range : releases) MILLRACE_TRY(release(disk, folder, range));
  return {};
}

}  // namespace millrace::storage
