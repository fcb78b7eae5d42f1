#pragma once

#include <memory>
#include <string>

#include "base/ids.h"
#include "base/result.h"
#include "io/disk.h"
#include "io/loop.h"
#include "metadata/cache.h"
#include "metadata/store.h"

namespace millrace::metadata {

// A single node's store, in `<data_folder>/metadata/`. Blocks. The caller has made the data folder and holds
// its lock. Refuses a folder that is damaged, a cluster member's, or made under another node id. Later work
// runs on `pool`; calls that were made still finish if the store is destroyed.
Result<std::unique_ptr<Store>> open_embedded_store(io::Disk& disk, io::Executor& pool,
                                                   const std::string& data_folder, BrokerId node);

bool is_single_node_folder(io::Disk& disk, const std::string& data_folder);

// Changes nothing, so the node may be running. Blocks.
Result<ViewFile> read_embedded_store(io::Disk& disk, const std::string& data_folder);

// Renames the log, once its contents are safe elsewhere. Blocks.
Result<> retire_embedded_store(io::Disk& disk, const std::string& data_folder);

}  // namespace millrace::metadata
