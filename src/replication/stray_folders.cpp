#include "replication/stray_folders.h"

#include "base/log.h"
#include "io/files.h"
#include "storage/folder.h"

namespace millrace::replication {

Result<> sweep_stray_folders(io::Disk& disk, const metadata::Image& image, const std::string& data_folder) {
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
    if (topic != nullptr && topic->find_partition(name->partition) != nullptr) continue;
    if (const Result<TopicId> id = storage::read_topic_id(disk, folder); id && image.was_removed(*id)) {
      MILLRACE_TRY(storage::remove_log_folder(disk, folder));
    } else {
      log::warn("{} belongs to no known topic; it is kept, and not served", folder);
    }
  }
  return {};
}

Result<> clear_stray_folder(io::Disk& disk, const metadata::Image& image, const std::string& folder) {
  MILLRACE_TRY_VALUE(id, storage::read_topic_id(disk, folder));
  if (image.was_removed(id)) return storage::remove_log_folder(disk, folder);
  // The topic's name is left out: with it, the new name might be too long.
  const std::string parent = io::parent_of(folder);
  const std::string aside =
      fmt::format("{}/{}{}.stray", parent, id.to_string(), folder.substr(folder.rfind('-')));
  log::warn("{} holds the data of a topic that the metadata does not know; moving it to {}", folder, aside);
  MILLRACE_TRY(disk.rename(folder, aside));
  return disk.sync_folder(parent);
}

}  // namespace millrace::replication
