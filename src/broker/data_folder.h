#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/ids.h"
#include "io/disk.h"
#include "replication/data_folders.h"

// The folders of log.dirs on their disks. All of these block.
namespace millrace::broker {

// Makes the folder if need be and locks it for as long as the file is held. Refuses Kafka's.
Result<std::shared_ptr<io::File>> claim_data_folder(io::Disk& disk, const std::string& folder);

// Claims them all and looks at their space. One that cannot be used is marked as failed, unless it is the
// first, which holds the metadata, or the fault lies in the settings.
Result<std::vector<std::shared_ptr<io::File>>> claim_data_folders(io::Disk& disk,
                                                                  replication::DataFolders& folders,
                                                                  BrokerId node);

// The file in which each folder but the first names its node. The mark of a clean stop does not hold for a
// folder without it.
std::string owner_path(const std::string& folder);
// Writes those files, once the first folder has shown that the node id is right and the mark is gone.
void sign_data_folders(io::Disk& disk, replication::DataFolders& folders, BrokerId node);

// The node id that was written there; invalid if the file is missing or damaged.
BrokerId data_folder_owner(io::Disk& disk, const std::string& folder);

// An error if the folder cannot be reached or, `with_write`, takes no synced write. A full disk is no error.
Result<> probe_data_folder(io::Disk& disk, const std::string& folder, bool with_write);

// Tells `folders` the free space; true if that changes what it refuses. Some space is held in a file while
// there is plenty, and given up if other programs take the rest.
bool measure_data_folder(io::Disk& disk, replication::DataFolders& folders, size_t folder);

}  // namespace millrace::broker
