#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/disk.h"
#include "metadata/cache.h"
#include "storage/offline/repair_plan.h"

namespace millrace::cli {

// The broker that a data folder belongs to, kept from starting for as long as this lasts. Blocks.
class StoppedBroker {
 public:
  // `first_folder` is the one with the broker's metadata, if `data_folder` is not.
  static Result<StoppedBroker> hold(io::Disk& disk, const std::string& data_folder,
                                    const std::optional<std::string>& first_folder);

  // Several, unless the metadata proves otherwise.
  storage::offline::Replicas replicas_of(const std::string& partition_folder) const;
  bool has_metadata() const { return is_single_ || is_member_; }
  // Has a member register as after a crash, so that it is not taken to be in sync.
  Result<> forget_clean_stop() const;

 private:
  StoppedBroker(io::Disk& disk, std::string data_folder, std::string first_folder)
      : disk_(disk), data_folder_(std::move(data_folder)), first_folder_(std::move(first_folder)) {}

  Result<> lock(const std::string& folder);
  Result<> read_metadata();
  std::string mark_path() const { return first_folder_ + "/metadata/clean-shutdown"; }

  io::Disk& disk_;
  std::string data_folder_;
  std::string first_folder_;
  std::vector<std::shared_ptr<io::File>> locks_;
  bool is_single_ = false;
  bool is_member_ = false;
  std::optional<metadata::ViewFile> current_;  // Only if it was up to date when the broker stopped.
};

}  // namespace millrace::cli
