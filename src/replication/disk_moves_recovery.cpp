// What a start does about moves between disks that a stop or a crash cut short.

#include <algorithm>

#include "base/log.h"
#include "replication/disk_moves.h"
#include "storage/move_folders.h"

namespace millrace::replication {
namespace {

using Leftover = DataFolders::Leftover;
using Kind = storage::MoveFolder::Kind;

class Settlement {
 public:
  Settlement(io::Disk& disk, DataFolders& folders, const std::vector<Leftover>& left, std::string name)
      : disk_(disk), folders_(folders), left_(left), name_(std::move(name)) {}

  Result<std::optional<size_t>> run() {
    MILLRACE_TRY(find_log());
    if (!home_) MILLRACE_TRY(finish_or_undo());
    // The missing half of a move may be on the disk that cannot be read.
    if (!home_ && in_doubt_) return std::nullopt;
    // A process that was killed may not have synced the name, and the rest is about to go.
    if (home_) MILLRACE_TRY(disk_.sync_folder(folders_.path(*home_)));
    std::optional<size_t> target;
    for (const Leftover& each : left_) {
      if (home_ && each.name.kind == Kind::future && each.folder != *home_) target = each.folder;
    }
    remove_all();
    return target;
  }

  void remove_all() {
    for (const Leftover& each : left_) {
      if (const Result<> removed = storage::remove_log_folder(disk_, path_of(each)); !removed)
        log::warn("a copy of {} stays on disk: {}", name_, removed.error().message);
    }
  }

 private:
  std::string path_of(const Leftover& each) const {
    return folders_.path(each.folder) + "/" + each.name.name();
  }

  Result<> find_log() {
    for (size_t folder = 0; folder < folders_.size(); ++folder) {
      in_doubt_ |= folders_.has_failed(folder);
      if (folders_.has_failed(folder)) continue;
      const Result<TopicId> id = storage::read_topic_id(disk_, folders_.path(folder) + "/" + name_);
      if (!id && id.error().code != Errc::not_found) return fail(id.error());
      if (id && *id == left_.front().name.partition.topic) home_ = folder;
    }
    return {};
  }

  Result<> finish_or_undo() {
    const Leftover* lone = nullptr;
    for (const Leftover& moved : left_) {
      if (moved.name.kind != Kind::moved) continue;
      const auto future = std::ranges::find_if(left_, [&](const Leftover& each) {
        return each.name.kind == Kind::future && each.name.token == moved.name.token;
      });
      if (future != left_.end()) {
        // Or a loss of power could give the source its name back.
        MILLRACE_TRY(disk_.sync_folder(folders_.path(moved.folder)));
        return take(*future);
      }
      lone = &moved;
    }
    if (lone == nullptr || in_doubt_) return {};
    log::warn("{} had moved to a data folder that is gone, so it is served from {} as it was before that",
              name_, folders_.path(lone->folder));
    return take(*lone);
  }

  Result<> take(const Leftover& winner) {
    MILLRACE_TRY(storage::rename_durably(disk_, path_of(winner), folders_.path(winner.folder) + "/" + name_));
    home_ = winner.folder;
    return {};
  }

  io::Disk& disk_;
  DataFolders& folders_;
  const std::vector<Leftover>& left_;
  const std::string name_;
  std::optional<size_t> home_;
  bool in_doubt_ = false;
};

}  // namespace

Result<> find_unfinished_moves(io::Disk& disk, DataFolders& folders, size_t folder) {
  MILLRACE_TRY_VALUE(entries, disk.list(folders.path(folder)));
  for (const io::FolderEntry& entry : entries) {
    if (const auto name = storage::MoveFolder::parse(entry.name))
      folders.unfinished_moves[name->partition].push_back({folder, *name});
  }
  return {};
}

Result<std::optional<size_t>> settle_move(io::Disk& disk, DataFolders& folders, const metadata::Image& image,
                                          const PartitionId& id) {
  const std::vector<Leftover>& left = folders.unfinished_moves.at(id);
  if (const metadata::Topic* topic = image.find_topic(id.topic))
    return Settlement(disk, folders, left, storage::folder_name(topic->name, id.index)).run();
  if (image.was_removed(id.topic)) {
    Settlement(disk, folders, left, "a deleted topic").remove_all();
    return std::nullopt;
  }
  for (const Leftover& each : left) {
    log::warn("{}/{} belongs to no known topic; it is kept, and not served", folders.path(each.folder),
              each.name.name());
  }
  return std::nullopt;
}

}  // namespace millrace::replication
