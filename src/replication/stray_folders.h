#pragma once

#include <string>

#include "io/disk.h"
#include "metadata/image.h"

// Partition folders that the metadata has no partition for. Data is deleted only when the metadata says that
// its topic was, never because the metadata does not know it. These block.
namespace millrace::replication {

// At start: finishes removals that a crash cut short, sets aside the replicas that are no longer this
// broker's, and warns of the folders that stay.
Result<> sweep_stray_folders(io::Disk& disk, const metadata::Image& image, BrokerId self,
                             const std::string& data_folder);

// Frees the name of a folder that holds another topic's data, by removing or renaming it. Also for a
// replica that may be the last good copy: left in place, it could be reopened and cut to match an emptier
// log.
Result<> clear_stray_folder(io::Disk& disk, const metadata::Image& image, const std::string& folder);

// Renames a log's folder to one that is never served, and logs why.
Result<> keep_aside(io::Disk& disk, const std::string& folder, const TopicId& id, std::string_view why);

}  // namespace millrace::replication
