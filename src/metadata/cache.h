#pragma once

#include <string>

#include "base/result.h"
#include "io/disk.h"
#include "metadata/view.h"

// A member's own copy of the metadata, in `<data_folder>/metadata/cache`. All of these block.
namespace millrace::metadata {

// The cache is the mark. Such a folder never starts without ZooKeeper.
bool is_member_folder(io::Disk& disk, const std::string& data_folder);

// An empty view for a folder that has no metadata yet. Refuses one that is damaged, a single node's, or
// made under another node id.
Result<View> load_cache(io::Disk& disk, const std::string& data_folder, BrokerId node);

// Durable and atomic; one call at a time. It writes the whole image, so space the calls out, but make the
// first before any partition is opened.
Result<> save_cache(io::Disk& disk, const std::string& data_folder, BrokerId node, const View& view);

// A cache and a backup are the same kind of file.
struct ViewFile {
  BrokerId node;  // Not valid in a backup.
  View view;
};

std::string cache_path(const std::string& data_folder);
Result<ViewFile> read_view_file(io::Disk& disk, const std::string& path);
Result<> write_view_file(io::Disk& disk, const std::string& path, const ViewFile& contents);

}  // namespace millrace::metadata
