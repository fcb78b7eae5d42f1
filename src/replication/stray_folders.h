#pragma once

#include <string>

#include "io/disk.h"
#include "metadata/image.h"

// Partition folders that the metadata has no partition for. Data is deleted only when the metadata says that
// its topic was, never because the metadata does not know it. These block.
namespace millrace::replication {

// At start: finishes removals that a crash cut short, and warns of the folders that stay.
Result<> sweep_stray_folders(io::Disk& disk, const metadata::Image& image, const std::string& data_folder);

// Frees the name of a folder that holds another topic's data, by removing or renaming it.
Result<> clear_stray_folder(io::Disk& disk, const metadata::Image& image, const std::string& folder);

}  // namespace millrace::replication
