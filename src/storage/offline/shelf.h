#pragma once

#include <string>
#include <vector>

#include "io/disk.h"

namespace millrace::storage::offline {

// Puts what a repair takes out into the partition's `set-aside` folder, durably. It never overwrites other
// bytes, even those of an earlier repair of the same place. Blocks.
class Shelf {
 public:
  Shelf(io::Disk& disk, std::string partition_folder);

  Result<> copy(const std::string& path, uint64_t position = 0, uint64_t end_position = UINT64_MAX);
  Result<> move(const std::string& path);

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  Result<std::string> prepare_for(const std::string& path);

  io::Disk& disk_;
  std::string partition_folder_;
  std::string folder_;
  std::vector<std::string> paths_;
};

}  // namespace millrace::storage::offline
