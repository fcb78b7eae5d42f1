#include "storage/disk_job.h"

#include "base/log.h"
#include "io/files.h"
#include "storage/file_names.h"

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
  if (work.sync_changes) MILLRACE_TRY(work.file->sync());
  MILLRACE_TRY(write_index(disk, segment_path(folder, work.base, kOffsetIndexSuffix), work.offsets,
                           work.indexes_deferred));
  return write_index(disk, segment_path(folder, work.base, kTimeIndexSuffix), work.times,
                     work.indexes_deferred);
}

Result<> save_checkpoint(io::Disk& disk, DiskJob& job) {
  const std::string path = checkpoint_path(job.folder);
  const auto is_full = [](const Result<>& result) {
    return !result && result.error().code == Errc::no_space;
  };
  Result<> saved = io::replace_file(disk, path, *job.checkpoint);
  if (is_full(saved) && !job.expired.empty()) {
    // Retention must be able to empty a full disk, and indexes can be rebuilt if this fails too.
    for (const Offset base : job.expired) remove_indexes(disk, job.folder, base);
    saved = io::replace_file(disk, path, *job.checkpoint);
  }
  if (!is_full(saved)) return saved;
  job.checkpoint_refused = saved.error();
  return {};
}

Result<> release(io::Disk& disk, const std::string& folder, DiskJob::Range& range) {
  if (range.file) {
    // The kernel keeps pages that are still being written.
    MILLRACE_TRY(range.file->write_behind(range.position, range.size, true));
  } else {
    range.file =
        disk.open(segment_path(folder, range.base, kLogSuffix), io::OpenMode::read).value_or(nullptr);
  }
  if (range.file) range.file->release_cache(range.position, range.size);
  return {};
}

}  // namespace

Result<> DiskJob::run(io::Disk& disk) {
  for (Range& deleted : deletions) {
    remove_or_warn(disk, segment_path(folder, deleted.base, kLogSuffix));
    remove_indexes(disk, folder, deleted.base);
    deleted.file.reset();
  }
  if (preallocation) preallocation->file->preallocate(preallocation->position, preallocation->size);
  for (const Range& range : write_behind)
    MILLRACE_TRY(range.file->write_behind(range.position, range.size, false));
  for (SegmentWork& work : segments) MILLRACE_TRY(settle(disk, folder, work));
  if (sync_names) MILLRACE_TRY(disk.sync_folder(folder));
  if (checkpoint) MILLRACE_TRY(save_checkpoint(disk, *this));
  for (Range& range : releases) MILLRACE_TRY(release(disk, folder, range));
  return {};
}

}  // namespace millrace::storage
