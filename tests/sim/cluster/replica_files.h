#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/cluster/ledger.h"
#include "sim/disk.h"

namespace millrace::sim {

// In whichever log directory has a folder of this name for this topic. Empty if none has. A directory that
// has failed may keep an outdated one, so `likeliest` is tried first.
std::string find_replica_folder(const SimDisk& disk, const std::string& name, const TopicId& topic,
                                const std::string& likeliest = {});

struct PlacedBatch {
  Offset base, end;
  std::string path;
  uint64_t position = 0, size = 0;
  bool decayed = false;
};

// Where each batch lies in a folder's segments.
std::vector<PlacedBatch> place_batches(const SimDisk& disk, const std::string& folder);

// Follows the segment files of one open log. It reads them itself, so it neither trusts nor disturbs the
// log's indexes and caches. It sees the bytes as they were written, whatever has decayed since.
class ReplicaFiles {
 public:
  struct Changes {
    bool any = false;
    size_t patched = 0;  // Segments with decay that a new file has replaced.
    size_t shrunk = 0;   // Others that a smaller one has.
  };

  ReplicaFiles(const SimDisk& disk, std::string folder) : disk_(disk), folder_(std::move(folder)) {}

  // Whether segments were made, replaced or removed since the last call.
  Changes notice_changes();
  // Brings `replica.batches` up to date with its end. False if the files do not reach that.
  bool read(ReplicaState& replica);

 private:
  using Segments = std::map<Offset, std::shared_ptr<const StoredFile>>;

  void read_all(ReplicaState& replica);
  void read_on(ReplicaState& replica);

  const SimDisk& disk_;
  const std::string folder_;
  uint64_t name_changes_ = 0;
  Segments segments_;
  std::shared_ptr<const StoredFile> file_;  // Holds the last batch, which ends at `position_`.
  uint64_t position_ = 0;
};

}  // namespace millrace::sim
