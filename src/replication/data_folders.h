#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/broker_config.h"
#include "io/disk.h"
#include "storage/move_folders.h"

namespace millrace::replication {

// What all loops know of the folders in log.dirs, which are numbered in that order. Any thread; no I/O.
class DataFolders {
 public:
  // Internal topics may use half of the reserve, so that consumers go on committing while producers wait.
  enum class Writer : uint8_t { user, internal };

  // What a move between disks has left in a folder.
  struct Leftover {
    size_t folder;
    storage::MoveFolder name;
  };

  explicit DataFolders(const config::BrokerConfig& config);

  size_t size() const { return folders_.size(); }
  const std::string& path(size_t folder) const { return folders_[folder].path; }

  // A folder that has failed stays so until the broker restarts.
  bool has_failed(size_t folder) const { return folders_[folder].failed; }
  void set_failed(size_t folder) { folders_[folder].failed = true; }
  size_t failed_count() const;
  // Something in it met an I/O error, so the next check should try a write.
  void suspect(size_t folder) { folders_[folder].suspected = true; }
  bool take_suspicion(size_t folder) { return folders_[folder].suspected.exchange(false); }

  int64_t reserve_in(const io::Space& space) const;
  // One caller at a time for each folder. True if refuses() has changed.
  bool note_space(size_t folder, const io::Space& space);
  // As note_space() last saw it.
  io::Space space(size_t folder) const {
    return {folders_[folder].total_bytes, folders_[folder].usable_bytes};
  }
  // Whether anything was admitted between the last two note_space().
  bool was_written(size_t folder) const { return folders_[folder].written; }
  bool is_roomy(size_t folder) const { return folders_[folder].fill == Fill::roomy; }
  bool refuses(size_t folder, Writer writer) const;
  bool has_room(size_t folder, uint64_t bytes) const;
  // Counts the bytes against the room that was last seen, so that no burst outruns the next look.
  Result<> admit(size_t folder, size_t bytes, Writer writer);
  bool may_preallocate(const std::string& log_folder) const;
  int64_t reserve_of(const std::string& log_folder) const;

  // Counts a new replica in the working folder that has the fewest, a full one only if all are; or in
  // the one that is wished for, if it works and is not full.
  std::optional<size_t> place(std::optional<size_t> wished = std::nullopt);
  void count_replicas(size_t folder, int64_t change) { folders_[folder].replicas += change; }

  // Of all loops since the start, for reports of progress.
  std::atomic<size_t> logs_wanted = 0, logs_opened = 0;
  // As the start found them. Filled before any loop runs.
  std::map<PartitionId, std::vector<Leftover>> unfinished_moves;

 private:
  enum class Fill : uint8_t { roomy, tight, full, exhausted };

  static constexpr int64_t kBoundless = INT64_MAX / 2;

  struct Folder {
    std::string path;
    std::atomic<bool> failed = false, suspected = false, written = false;
    std::atomic<Fill> fill = Fill::roomy;
    std::atomic<int64_t> replicas = 0;
    std::atomic<int64_t> reserve = 0;
    std::atomic<int64_t> total_bytes = -1, usable_bytes = -1;
    std::atomic<int64_t> room_seen = kBoundless;
    std::atomic<int64_t> room = kBoundless;  // Above the reserve.
    std::atomic<int64_t> refused_bytes = 0;  // The size of a write that did not fit.
  };

  const Folder* holder_of(std::string_view log_folder) const;

  const int64_t reserve_setting_;
  std::vector<Folder> folders_;
};

}  // namespace millrace::replication
