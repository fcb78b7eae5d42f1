#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/disk.h"
#include "metadata/embedded/log_format.h"
#include "metadata/store.h"

namespace millrace::metadata::embedded {

// Store's operations on one local file. Every call blocks; one thread at a time.
class LogFile {
 public:
  static Result<LogFile> open(io::Disk& disk, const std::string& data_folder, BrokerId node);
  // With the checks of open(), but read-only.
  static Result<LogContents> inspect(io::Disk& disk, const std::string& data_folder);

  Result<Tail> tail(Position after);
  Result<ControllerEpoch> claim(BrokerId controller, ControllerEpoch seen);
  void release() { claimant_present_ = false; }
  Result<> append(Entry entry);
  Result<> save_snapshot(const Snapshot& snapshot);

 private:
  LogFile(io::Disk& disk, const std::string& data_folder, BrokerId node);

  Result<> recover();
  Result<> check_never_used();
  Result<> check_nothing_lost(LogIndex synced);
  LogIndex noted_as_synced();
  Result<LogContents> read();

  Result<> check_writable(ControllerEpoch epoch) const;
  Result<> create(const Entry& first);
  Result<> extend(const Entry& entry);
  Result<> replace(ByteView contents);
  Result<> stop_on_error(Result<> result);
  void note_synced();
  void hold_room();

  io::Disk& disk_;
  const std::string data_folder_;
  const std::string folder_;
  const std::string path_;
  const std::string synced_path_;
  const BrokerId node_;

  std::shared_ptr<io::File> file_;  // Null until the first append, which saves a first start two syncs.
  std::shared_ptr<io::File> synced_file_;
  uint64_t size_ = 0;
  uint64_t held_size_ = 0;  // Preallocated up to here.
  Entry last_;
  Claim claim_;  // In memory only: the data folder's lock keeps other processes out.
  bool claimant_present_ = false;
  std::optional<Error> failure_;
};

}  // namespace millrace::metadata::embedded
