#include "broker/data_folder.h"

#include <algorithm>
#include <tuple>

#include "base/log.h"
#include "io/files.h"
#include "metadata/cache.h"
#include "metadata/embedded/store.h"
#include "replication/disk_moves.h"

namespace millrace::broker {
namespace {

constexpr std::string_view kOwnerKind = "MRFO";
constexpr int16_t kOwnerVersion = 1;
constexpr int64_t kLargestBallast = 4 << 20;

std::string ballast_path(const std::string& folder) { return folder + "/.reserve"; }

Result<> check_own(io::Disk& disk, const std::string& folder, bool is_first, BrokerId node) {
  if (!is_first &&
      (metadata::is_member_folder(disk, folder) || metadata::is_single_node_folder(disk, folder))) {
    return fail(Errc::invalid_config,
                "the data folder {} holds a broker's metadata: list it first in log.dirs, or leave it out if "
                "it is another broker's",
                folder);
  }
  if (const BrokerId owner = data_folder_owner(disk, folder); owner.valid() && owner != node) {
    return fail(Errc::invalid_config,
                "{0} belongs to node {1}, but node.id is {2}: set node.id={1}, or take it out of log.dirs",
                folder, owner, node);
  }
  return {};
}

int64_t ballast_size(int64_t reserve) { return std::min(reserve / 4, kLargestBallast); }

io::Space space_after_dropping_ballast(io::Disk& disk, const replication::DataFolders& folders,
                                       size_t folder) {
  const std::string& path = folders.path(folder);
  const io::Space space = disk.space(path);
  const bool needed = space.total_bytes > 0 && space.usable_bytes <= ballast_size(folders.reserve_in(space));
  if (!needed || !disk.exists(ballast_path(path)) || !disk.remove(ballast_path(path))) return space;
  return disk.space(path);
}

bool is_want_of_resources(const Error& error) {
  return error.code == Errc::no_space || error.code == Errc::no_descriptors;
}

Result<> probe(io::Disk& disk, const std::string& folder, bool with_write) {
  // The name alone could be a mount point that has lost its disk.
  MILLRACE_TRY(disk.open(folder + "/.lock", io::OpenMode::read));
  if (!with_write) return {};
  MILLRACE_TRY_VALUE(file, disk.open(folder + "/.probe", io::OpenMode::write));
  MILLRACE_TRY(file->write_at(0, as_bytes("?")));
  return file->sync();
}

}  // namespace

std::string owner_path(const std::string& folder) { return folder + "/.owner"; }

Result<std::shared_ptr<io::File>> claim_data_folder(io::Disk& disk, const std::string& folder) {
  MILLRACE_TRY(io::make_durable_folder(disk, folder));
  // Not exists(), to which everything in a folder that cannot be read may be there.
  MILLRACE_TRY_VALUE(entries, disk.list(folder));
  for (const char* sign : {"meta.properties", "__cluster_metadata-0", "recovery-point-offset-checkpoint"}) {
    if (std::ranges::count(entries, sign, &io::FolderEntry::name) == 0) continue;
    return fail(
        Errc::invalid_config,
        "the data folder {} belongs to Apache Kafka (it holds {}) and was left untouched: set log.dirs to "
        "an empty folder, and copy topics over with a client",
        folder, sign);
  }
  auto lock = disk.lock(folder + "/.lock");
  if (!lock && lock.error().code == Errc::in_use) {
    return fail(Errc::in_use,
                "the data folder {} is locked by another process: stop it, or set another log.dirs", folder);
  }
  return lock;
}

Result<std::vector<std::shared_ptr<io::File>>> claim_data_folders(io::Disk& disk,
                                                                  replication::DataFolders& folders,
                                                                  BrokerId node) {
  std::vector<std::shared_ptr<io::File>> locks;
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    const std::string& path = folders.path(folder);
    auto lock = claim_data_folder(disk, path);
    if (const Result<> searched =
            lock ? replication::find_unfinished_moves(disk, folders, folder) : Result<>();
        !searched)
      lock = fail(searched.error());
    if (!lock) {
      const Errc cause = lock.error().code;
      if (cause == Errc::in_use && folder > 0) {
        return fail(
            cause,
            "the data folder {} is locked: stop the process that uses it, or take it out of log.dirs if "
            "a link makes it the same as an earlier one",
            path);
      }
      if (folder == 0 || cause == Errc::invalid_config) return fail(lock.error());
      log::error("the data folder {} has failed, and its replicas are offline: {}", path,
                 lock.error().message);
      folders.set_failed(folder);
      continue;
    }
    locks.push_back(std::move(*lock));
    MILLRACE_TRY(check_own(disk, path, folder == 0, node));
    // A process that was killed may have made the folder and not synced its name. One that an operator
    // made may lie in a folder that cannot be read.
    std::ignore = disk.sync_folder(io::parent_of(path));
    folders.note_space(folder, space_after_dropping_ballast(disk, folders, folder));
  }
  return locks;
}

void sign_data_folders(io::Disk& disk, replication::DataFolders& folders, BrokerId node) {
  Bytes body;
  append_big_endian(body, node.value);
  for (size_t folder = 1; folder < folders.size(); ++folder) {
    const std::string& path = folders.path(folder);
    if (folders.has_failed(folder) || data_folder_owner(disk, path) == node) continue;
    if (!io::replace_file(disk, owner_path(path), io::seal(kOwnerKind, kOwnerVersion, body)))
      folders.suspect(folder);
  }
}

BrokerId data_folder_owner(io::Disk& disk, const std::string& folder) {
  const auto owner = io::read_sealed_file(disk, owner_path(folder), kOwnerKind, kOwnerVersion);
  if (!owner || owner->body.size() != sizeof(int32_t)) return {};
  return BrokerId(load_big_endian<int32_t>(owner->body.data()));
}

Result<> probe_data_folder(io::Disk& disk, const std::string& folder, bool with_write) {
  Result<> probed = probe(disk, folder, with_write);
  if (!probed && is_want_of_resources(probed.error())) return {};
  return probed;
}

bool measure_data_folder(io::Disk& disk, replication::DataFolders& folders, size_t folder) {
  const io::Space space = space_after_dropping_ballast(disk, folders, folder);
  const bool changed = folders.note_space(folder, space);
  const int64_t reserve = folders.reserve_in(space);
  const std::string ballast = ballast_path(folders.path(folder));
  if (ballast_size(reserve) > 0 && space.usable_bytes / 2 > reserve && !disk.exists(ballast)) {
    if (const auto file = disk.open(ballast, io::OpenMode::write))
      (*file)->preallocate(0, static_cast<uint64_t>(ballast_size(reserve)));
  }
  return changed;
}

}  // namespace millrace::broker
