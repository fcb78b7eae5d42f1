#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "base/result.h"
#include "io/disk.h"

// How a log's folder changes disks. It is copied to a `.future` folder in the target. Once that is whole and
// durable, the source is renamed to `.moved`, which commits the move, and then the copy takes the log's name.
// So at most one folder ever has that name, and nothing is written to the log while none has. Whatever takes
// a Disk blocks.
namespace millrace::storage {

// `<topic id>-<partition>.<token>.future` or `.moved`. The topic's name might make it too long.
struct MoveFolder {
  enum class Kind : uint8_t { future, moved };

  static std::optional<MoveFolder> parse(std::string_view name);
  std::string name() const;

  PartitionId partition;
  uint64_t token = 0;  // Shared by the two folders of one move.
  Kind kind = Kind::future;
};

// Whole paths.
struct MovePaths {
  std::string source, moved;
  std::string future, target;
};

// Renames a folder within its parent, durably.
Result<> rename_durably(io::Disk& disk, const std::string& from, const std::string& to);

// Durably copies to the future folder all that the source holds besides segments and their indexes, and makes
// every name there durable.
Result<> complete_future(io::Disk& disk, const MovePaths& paths);

struct Commit {
  Result<> outcome;
  bool in_doubt = false;  // It failed, and only recovery can tell which folder holds the log.
};

Commit commit_move(io::Disk& disk, const MovePaths& paths);

// Copies [from, to) to the same place. Errc::corrupt_file if the source ends before that.
Result<> copy_range(io::File& source, io::File& target, uint64_t from, uint64_t to);

}  // namespace millrace::storage
