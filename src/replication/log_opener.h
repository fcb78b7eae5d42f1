#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/runtime.h"
#include "io/task.h"
#include "metadata/image.h"
#include "replication/data_folders.h"
#include "storage/folder.h"

namespace millrace::replication {

struct WantedLog {
  std::string name;  // Of its folder.
  TopicId topic_id;
  storage::LogConfig config;
  // It may have been stored here before, so it is not made afresh while a data folder cannot be searched.
  bool may_exist = false;
  bool is_only_copy = false;  // No other broker could fill it again, so its absence is worth a warning.
  std::optional<size_t> wished_folder{};  // If it has to be made.
  // The cluster counts on none of its records, so it can start empty if two folders have it.
  bool is_dispensable = false;
  // What is here may be from an earlier assignment, and hold values whose tombstones have gone since.
  bool starts_empty = false;
};

struct OpenedLog {
  std::optional<size_t> folder;  // The data folder in which it is counted, even if it would not open.
  Result<storage::StoredLog> log;
};

// Finds each log among the data folders or gives it a place, then recovers or creates them side by side on
// the pool. One answer for each.
io::Task<std::vector<OpenedLog>> open_wanted_logs(io::Runtime& runtime, std::shared_ptr<DataFolders> folders,
                                                  metadata::ImagePtr image, std::vector<WantedLog> wanted);

}  // namespace millrace::replication
