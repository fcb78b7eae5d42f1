#include "replication/stray_folders.h"

#include <algorithm>

#include "base/log.h"
#include "io/files.h"
#include "storage/folder.h"

namespace millrace::replication {

Result<> sweep_stray_folders(io::Disk& disk, const metadata::Image& image, BrokerId self,
                             const std::string& data_folder) {
  MILLRACE_TRY_VALUE(entries, disk.list(data_folder));
  for (const io::FolderEntry& entry : entries) {
    const std::string folder = data_folder + "/" + entry.name;
    if (storage::is_removal_leftover(entry.name)) {
      MILLRACE_TRY(disk.remove(folder));
      continue;
    }
    const auto name = storage::parse_folder_name(entry.name);
    if (!entry.is_folder || !name) continue;
    const metadata::Topic* topic = image.find_topic(name->topic);
    const metadata::Partition* state = topic != nullptr ? topic->find_partition(name->partition) : nullptr;
    if (state != nullptr && std::ranges::count(state->replicas, self) > 0) continue;
    const Result<TopicId> id = storage::read_topic_id(disk, folder);
    if (id && (image.was_removed(*id) || image.find_topic(*id) != nullptr)) {
      MILLRACE_TRY(clear_stray_folder(disk, image, folder));
    } else {
      log::warn("{} belongs to no known topic; it is kept, and not served", folder);
    }
  }
  return {};
}

Result<> clear_stray_folder(io::Disk& disk, const metadata::Image& image, const std::string& folder) {
  MILLRACE_TRY_VALUE(id, storage::read_topic_id(disk, folder));
  if (image.was_removed(id)) return storage::remove_log_folder(disk, folder);
  return keep_aside(disk, folder, id,
                    fmt::format("the metadata gives this broker no such replica as {}", folder));
}

Result<> keep_aside(io::Disk& disk, const std::string& folder, const TopicId& id, std::string_view why) {
  // The topic's name is left out: with it, the new name might be too long.
  const std::string parent = io::parent_of(folder);
  std::string aside;
  for (int copy = 1; aside.empty() || disk.exists(aside); ++copy) {
    aside = fmt::format("{}/{}{}.{}.stray", parent, id.to_string(), folder.substr(folder.rfind('-')), copy);
  }
  log::warn("{}; it is kept as {} until you delete it", why, aside);
  MILLRACE_TRY(disk.rename(folder, aside));
  return disk.sync_folder(parent);
}

}  // namespace millrace::replication
