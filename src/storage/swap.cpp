#include "storage/swap.h"

#include <algorithm>

#include "base/log.h"
#include "storage/file_names.h"

namespace millrace::storage {
namespace {

constexpr std::string_view kSwapSuffix = ".swap";

}  // namespace

std::string swap_path(const std::string& folder, const SegmentSummary& segment, std::string_view suffix) {
  return fmt::format("{}.{}{}", segment_path(folder, segment.base, suffix), segment.generation, kSwapSuffix);
}

Result<std::shared_ptr<io::File>> open_segment_file(io::Disk& disk, const std::string& folder,
                                                    const SegmentSummary& segment, std::string_view suffix) {
  if (segment.generation > 0) {
    auto file = disk.open(swap_path(folder, segment, suffix), io::OpenMode::read);
    if (file || file.error().code != Errc::not_found) return file;
  }
  return disk.open(segment_path(folder, segment.base, suffix), io::OpenMode::read);
}

Result<> finish_swap(io::Disk& disk, const std::string& folder, const SegmentSummary& segment) {
  for (const std::string_view suffix : kSegmentSuffixes) {
    const std::string path = swap_path(folder, segment, suffix);
    if (disk.exists(path)) MILLRACE_TRY(disk.rename(path, segment_path(folder, segment.base, suffix)));
  }
  return {};
}

void discard_swap(io::Disk& disk, const std::string& folder, const SegmentSummary& segment) {
  for (const std::string_view suffix : kSegmentSuffixes) {
    if (const Result<> removed = disk.remove(swap_path(folder, segment, suffix)); !removed)
      log::warn("{}", removed.error().message);
  }
}

Result<> settle_swaps(io::Disk& disk, const std::string& folder,
                      std::span<const std::unique_ptr<Segment>> segments,
                      std::span<const io::FolderEntry> entries) {
  const auto is_swap = [](const io::FolderEntry& entry) { return entry.name.ends_with(kSwapSuffix); };
  if (std::none_of(entries.begin(), entries.end(), is_swap)) return {};
  // The process that wrote the checkpoint may have died before that was durable.
  MILLRACE_TRY(disk.sync_folder(folder));
  for (const auto& segment : segments) {
    if (segment->generation > 0) MILLRACE_TRY(finish_swap(disk, folder, *segment));
  }
  for (const io::FolderEntry& entry : entries) {
    if (is_swap(entry)) MILLRACE_TRY(disk.remove(fmt::format("{}/{}", folder, entry.name)));
  }
  return disk.sync_folder(folder);
}

}  // namespace millrace::storage
