#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "io/clock.h"
#include "io/disk.h"
#include "storage/log_config.h"

// Partition folders. Whatever takes a Disk blocks: run it on the pool.
namespace millrace::storage {

struct LogContents;

// A recovered log on its way to its loop, where it becomes a Log. It holds no descriptor.
using StoredLog = std::shared_ptr<LogContents>;

struct LogSpec {
  std::string folder;  // The whole path. Its parent must exist.
  TopicId topic_id;
  LogConfig config;
};

struct FolderName {
  std::string topic;
  int32_t partition = 0;
};

// `<topic>-<partition>`, and back.
std::string folder_name(std::string_view topic, int32_t partition);
std::optional<FolderName> parse_folder_name(std::string_view name);

// Recovers the logs that exist and durably creates the others, which share their waits for the disk.
// One answer for each spec: Errc::already_exists if the folder holds another topic id,
// Errc::corrupt_file for a damaged checkpoint. A segment that is missing or short becomes Log::damage().
std::vector<Result<StoredLog>> open_logs(io::Disk& disk, const io::Clock& clock,
                                         std::span<const LogSpec> specs);
Result<StoredLog> open_log(io::Disk& disk, const io::Clock& clock, const LogSpec& spec);

// Where a log that was closed cleanly ends, from its checkpoint and the sizes of its files. An error if the
// folder or a file is missing or shorter than it was. Changes nothing.
Result<Offset> closed_end_offset(io::Disk& disk, const std::string& folder);

// Errc::not_found if the folder is missing or has no id.
Result<TopicId> read_topic_id(io::Disk& disk, const std::string& folder);

// Durably renames the folder, then deletes it. No error if it is missing. For a folder that has a
// Log, use Log::remove().
Result<> remove_log_folder(io::Disk& disk, const std::string& folder);

// Whether this entry of the data folder was left by a removal that a crash cut short. Disk::remove() it.
bool is_removal_leftover(std::string_view name);

}  // namespace millrace::storage
