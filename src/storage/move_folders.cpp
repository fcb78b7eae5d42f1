#include "storage/move_folders.h"

#include <algorithm>
#include <charconv>

#include "io/files.h"
#include "storage/file_names.h"
#include "storage/folder.h"

namespace millrace::storage {
namespace {

constexpr uint64_t kCopyWindow = 1 << 20;

std::string_view suffix_of(MoveFolder::Kind kind) {
  return kind == MoveFolder::Kind::future ? ".future" : ".moved";
}

// The mover copies the segments that count. Recovery would remove the others, and all unfinished files.
bool is_left_behind(std::string_view name) {
  return name.ends_with(".swap") || name.ends_with(".tmp") ||
         std::ranges::any_of(kSegmentSuffixes, [&](std::string_view suffix) {
           return parse_segment_name(name, suffix).has_value();
         });
}

Result<> copy_file(io::Disk& disk, const std::string& from, const std::string& to) {
  MILLRACE_TRY_VALUE(source, disk.open(from, io::OpenMode::read));
  MILLRACE_TRY_VALUE(size, source->size());
  MILLRACE_TRY_VALUE(target, disk.open(to, io::OpenMode::replace));
  MILLRACE_TRY(copy_range(*source, *target, 0, size));
  return size > 0 ? target->sync() : Result<>();
}

Result<> copy_folder(io::Disk& disk, const std::string& from, const std::string& to, bool is_log) {
  MILLRACE_TRY_VALUE(entries, disk.list(from));
  for (const io::FolderEntry& entry : entries) {
    if (is_log && is_left_behind(entry.name)) continue;
    const std::string source = fmt::format("{}/{}", from, entry.name);
    const std::string target = fmt::format("{}/{}", to, entry.name);
    if (entry.is_folder) MILLRACE_TRY(disk.make_folder(target));
    MILLRACE_TRY(entry.is_folder ? copy_folder(disk, source, target, false)
                                 : copy_file(disk, source, target));
  }
  return disk.sync_folder(to);
}

}  // namespace

std::string MoveFolder::name() const {
  return fmt::format("{}.{:016x}{}", folder_name(partition.topic.to_string(), partition.index), token,
                     suffix_of(kind));
}

std::optional<MoveFolder> MoveFolder::parse(std::string_view name) {
  MoveFolder parsed{.kind = name.ends_with(suffix_of(Kind::future)) ? Kind::future : Kind::moved};
  if (!name.ends_with(suffix_of(parsed.kind))) return {};
  const size_t dot = name.find('.');
  const std::optional<FolderName> stem = parse_folder_name(name.substr(0, dot));
  const std::optional<TopicId> topic = stem ? Uuid::parse(stem->topic) : std::nullopt;
  if (!topic) return {};
  parsed.partition = {*topic, stem->partition};
  const std::string_view rest = name.substr(dot + 1);
  std::from_chars(rest.data(), rest.data() + rest.size(), parsed.token, 16);
  return parsed.name() == name ? std::optional(parsed) : std::nullopt;
}

Result<> rename_durably(io::Disk& disk, const std::string& from, const std::string& to) {
  MILLRACE_TRY(disk.rename(from, to));
  return disk.sync_folder(io::parent_of(to));
}

Result<> complete_future(io::Disk& disk, const MovePaths& paths) {
  if (disk.exists(paths.target)) return fail(Errc::already_exists, "{} is in the way", paths.target);
  MILLRACE_TRY(copy_folder(disk, paths.source, paths.future, true));
  return disk.sync_folder(io::parent_of(paths.future));
}

// A rename that found no space has not happened. After any other error, it may yet reach the disk.
Commit commit_move(io::Disk& disk, const MovePaths& paths) {
  if (const Result<> left = disk.rename(paths.source, paths.moved); !left)
    return {left, left.error().code != Errc::no_space};
  if (const Result<> synced = disk.sync_folder(io::parent_of(paths.moved)); !synced) return {synced, true};
  if (const Result<> named = disk.rename(paths.future, paths.target); !named)
    return {named, named.error().code != Errc::no_space || !rename_durably(disk, paths.moved, paths.source)};
  const Result<> synced = disk.sync_folder(io::parent_of(paths.target));
  return {synced, !synced};
}

Result<> copy_range(io::File& source, io::File& target, uint64_t from, uint64_t to) {
  if (from >= to) return {};
  const SharedBytes window = SharedBytes::allocate(std::min(kCopyWindow, to - from));
  for (uint64_t position = from; position < to;) {
    const MutableBytes part = window.span().first(std::min<uint64_t>(window.size(), to - position));
    MILLRACE_TRY_VALUE(count, source.read_at(position, part));
    if (count < part.size())
      return fail(Errc::corrupt_file, "a file has only {} of {} bytes", position + count, to);
    MILLRACE_TRY(target.write_at(position, ByteView(part)));
    position += count;
  }
  return {};
}

}  // namespace millrace::storage
