#include "storage/folder.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/crc32c.h"
#include "io/files.h"
#include "storage/checkpoint.h"
#include "storage/cut.h"
#include "storage/file_names.h"
#include "storage/recovery.h"
#include "storage/swap.h"

namespace millrace::storage {
namespace {

// The id is in the name of an empty file: a name cannot tear, and needs no sync but its folder's.
constexpr std::string_view kTopicIdPrefix = "topic-id.v1.";
constexpr std::string_view kLeftoverSuffix = ".removed";

using Entries = std::vector<io::FolderEntry>;

std::optional<TopicId> topic_id_in(const Entries& entries) {
  for (const io::FolderEntry& entry : entries) {
    if (entry.name.starts_with(kTopicIdPrefix)) return Uuid::parse(entry.name.substr(kTopicIdPrefix.size()));
  }
  return {};
}

// A folder without an id is taken only if it can be what a creation that was cut short left behind.
Result<> check_unused(io::Disk& disk, const std::string& folder, const Entries& entries) {
  for (const io::FolderEntry& entry : entries) {
    bool unused = false;
    for (const std::string_view suffix : kSegmentSuffixes) {
      if (parse_segment_name(entry.name, suffix) != Offset(0)) continue;
      MILLRACE_TRY_VALUE(file, disk.open(segment_path(folder, Offset(0), suffix), io::OpenMode::read));
      MILLRACE_TRY_VALUE(size, file->size());
      unused = size == 0;
    }
    if (!unused) {
      return fail(Errc::already_exists, "{} holds {} but no topic id of Millrace's; move the folder away",
                  folder, entry.name);
    }
  }
  return {};
}

struct Opened {
  StoredLog log;
  bool needs_sync = false;
};

Result<Opened> open_unsynced(io::Disk& disk, const LogSpec& spec, int64_t now_ms) {
  MILLRACE_TRY(disk.make_folder(spec.folder));
  MILLRACE_TRY_VALUE(entries, disk.list(spec.folder));
  const std::optional<TopicId> id = topic_id_in(entries);
  if (!id) {
    MILLRACE_TRY(check_unused(disk, spec.folder, entries));
    MILLRACE_TRY(disk.open(fmt::format("{}/{}{}", spec.folder, kTopicIdPrefix, spec.topic_id.to_string()),
                           io::OpenMode::write));
  } else if (*id != spec.topic_id) {
    return fail(Errc::already_exists, "{} belongs to topic id {}, not {}; move the folder away", spec.folder,
                id->to_string(), spec.topic_id.to_string());
  }

  if (cut_is_pending(disk, spec.folder)) {
    MILLRACE_TRY_VALUE(log, recover_after_cut(disk, spec, now_ms));
    return Opened{std::move(log)};
  }

  // Without a checkpoint, nothing shows that the creation was ever finished.
  const bool is_new = std::none_of(entries.begin(), entries.end(),
                                   [](const auto& entry) { return entry.name == kCheckpointName; });
  const bool has_segment = std::any_of(entries.begin(), entries.end(), [](const auto& entry) {
    return parse_segment_name(entry.name, kLogSuffix).has_value();
  });
  if (is_new && !has_segment) {
    MILLRACE_TRY(disk.open(segment_path(spec.folder, Offset(0), kLogSuffix), io::OpenMode::write));
  }
  MILLRACE_TRY_VALUE(log, recover(disk, spec, entries, now_ms));
  return Opened{std::move(log), is_new};
}

}  // namespace

std::string folder_name(std::string_view topic, int32_t partition) {
  return fmt::format("{}-{}", topic, partition);
}

std::optional<FolderName> parse_folder_name(std::string_view name) {
  const size_t dash = name.rfind('-');
  if (dash == std::string_view::npos || dash == 0) return {};
  FolderName parsed{std::string(name.substr(0, dash))};
  const std::string_view digits = name.substr(dash + 1);
  if (std::from_chars(digits.data(), digits.data() + digits.size(), parsed.partition).ec != std::errc())
    return {};
  if (folder_name(parsed.topic, parsed.partition) != name) return {};
  return parsed;
}

std::vector<Result<StoredLog>> open_logs(io::Disk& disk, const io::Clock& clock,
                                         std::span<const LogSpec> specs) {
  std::vector<Result<StoredLog>> logs;
  std::vector<size_t> unsynced;
  for (const LogSpec& spec : specs) {
    Result<Opened> opened = open_unsynced(disk, spec, clock.wall_ms());
    if (opened && opened->needs_sync) unsynced.push_back(logs.size());
    logs.push_back(opened ? Result<StoredLog>(std::move(opened->log)) : fail(std::move(opened.error())));
  }

  // All names exist by now, so on a journalling file system the first sync commits them all.
  std::map<std::string, Result<>> parents;
  for (const size_t index : unsynced) {
    const auto [parent, first] = parents.try_emplace(io::parent_of(specs[index].folder));
    if (first) parent->second = disk.sync_folder(parent->first);
    const Result<> synced = parent->second ? disk.sync_folder(specs[index].folder) : parent->second;
    if (!synced) logs[index] = fail(synced.error());
  }
  return logs;
}

Result<StoredLog> open_log(io::Disk& disk, const io::Clock& clock, const LogSpec& spec) {
  return std::move(open_logs(disk, clock, std::span(&spec, 1)).front());
}

Result<Offset> closed_end_offset(io::Disk& disk, const std::string& folder) {
  LogContents contents;
  if (const Result<> read = read_checkpoint(disk, checkpoint_path(folder), contents); !read) {
    // A log that was never written has none.
    if (read.error().code == Errc::not_found && disk.exists(folder)) return Offset(0);
    return fail(read.error());
  }
  for (const auto& segment : contents.segments) {
    if (segment->empty()) continue;
    MILLRACE_TRY_VALUE(file, open_segment_file(disk, folder, *segment, kLogSuffix));
    MILLRACE_TRY_VALUE(size, file->size());
    if (size < segment->size) {
      return fail(Errc::corrupt_file, "{} has only {} of {} bytes",
                  segment_path(folder, segment->base, kLogSuffix), size, segment->size);
    }
  }
  return contents.end_offset();
}

Result<TopicId> read_topic_id(io::Disk& disk, const std::string& folder) {
  MILLRACE_TRY_VALUE(entries, disk.list(folder));
  if (const auto id = topic_id_in(entries)) return *id;
  return fail(Errc::not_found, "{} has no topic id", folder);
}

Result<> remove_log_folder(io::Disk& disk, const std::string& folder) {
  if (!disk.exists(folder)) return {};
  // The folder's own name may already be as long as a name can be.
  const std::string parent = io::parent_of(folder);
  const std::string leftover =
      fmt::format("{}/{}.{:08x}{}", parent, read_topic_id(disk, folder).value_or(TopicId()).to_string(),
                  crc32c(as_bytes(folder)), kLeftoverSuffix);
  MILLRACE_TRY(disk.remove(leftover));
  MILLRACE_TRY(disk.rename(folder, leftover));
  MILLRACE_TRY(disk.sync_folder(parent));
  return disk.remove(leftover);
}

bool is_removal_leftover(std::string_view name) {
  constexpr size_t kIdSize = 22;
  constexpr size_t kStemSize = kIdSize + 9;
  return name.size() == kStemSize + kLeftoverSuffix.size() && name.ends_with(kLeftoverSuffix) &&
         name[kIdSize] == '.' && Uuid::parse(name.substr(0, kIdSize)).has_value();
}

}  // namespace millrace::storage
