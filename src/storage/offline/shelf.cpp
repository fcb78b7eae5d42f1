#include "storage/offline/shelf.h"

#include "base/crc32c.h"
#include "storage/batch_scanner.h"
#include "storage/offline/segment_file.h"
#include "storage/set_aside.h"

namespace millrace::storage::offline {

Shelf::Shelf(io::Disk& disk, std::string partition_folder)
    : disk_(disk),
      partition_folder_(std::move(partition_folder)),
      folder_(fmt::format("{}/{}", partition_folder_, kSetAsideFolder)) {}

Result<std::string> Shelf::prepare_for(const std::string& path) {
  if (paths_.empty()) {
    // Even if it is there: a repair that was killed may not have synced its name.
    MILLRACE_TRY(disk_.make_folder(folder_));
    MILLRACE_TRY(disk_.sync_folder(partition_folder_));
  }
  return folder_ + path.substr(path.rfind('/'));
}

Result<> Shelf::copy(const std::string& path, uint64_t position, uint64_t end_position) {
  MILLRACE_TRY_VALUE(source, SegmentFile::open(disk_, path));
  const uint64_t end = std::min(end_position, source.size());
  if (position >= end) return {};
  const auto part_at = [&](uint64_t at) {
    return source.bytes(at, std::min<uint64_t>(kScanWindow, end - at));
  };
  uint32_t crc = 0;
  for (uint64_t at = position; at < end; at += kScanWindow) crc = crc32c(part_at(at), crc);

  MILLRACE_TRY_VALUE(stem, prepare_for(path));
  const std::string target = fmt::format("{}.at-{}.{:08x}.damaged", stem, position, crc);
  MILLRACE_TRY_VALUE(file, disk_.open(target, io::OpenMode::write));
  for (uint64_t at = position; at < end; at += kScanWindow)
    MILLRACE_TRY(file->write_at(at - position, part_at(at)));
  MILLRACE_TRY(file->sync());
  paths_.push_back(target);
  return disk_.sync_folder(folder_);
}

Result<> Shelf::move(const std::string& path) {
  MILLRACE_TRY_VALUE(stem, prepare_for(path));
  std::string target;
  for (int number = 1; target.empty() || disk_.exists(target); ++number)
    target = fmt::format("{}.{}.whole", stem, number);
  MILLRACE_TRY(disk_.rename(path, target));
  paths_.push_back(target);
  MILLRACE_TRY(disk_.sync_folder(folder_));
  return disk_.sync_folder(partition_folder_);
}

}  // namespace millrace::storage::offline
