#pragma once

#include <string>
#include <vector>

#include "io/task.h"
#include "metadata/view.h"
#include "metadata/zookeeper/install.h"
#include "metadata/zookeeper/store.h"

// What `millrace metadata` does to ZooKeeper. Each opens a session of its own, and may be run again after
// any failure.
namespace millrace::metadata::zookeeper {

struct Stored {
  View view;
  Claim claim;
};

// Errc::not_found if there is no entry.
io::Task<Result<Stored>> read_stored(io::Runtime& runtime, ZooKeeperSettings settings);

// From the newest of `sources`, which must all be of one cluster. Gives what it stored.
io::Task<Result<View>> restore(io::Runtime& runtime, ZooKeeperSettings settings, std::vector<View> sources,
                               Overwrite overwrite);

// Moves a single node's metadata, unchanged, and marks its folder as a member's. The caller holds the
// folder's lock. Blocks on the disk.
io::Task<Result<View>> migrate(io::Runtime& runtime, ZooKeeperSettings settings, std::string data_folder);

}  // namespace millrace::metadata::zookeeper
