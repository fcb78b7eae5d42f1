#include "cli/stopped_broker.h"

#include "broker/data_folder.h"
#include "io/files.h"
#include "io/real/paths.h"
#include "metadata/embedded/store.h"
#include "storage/folder.h"

namespace millrace::cli {

Result<StoppedBroker> StoppedBroker::hold(io::Disk& disk, const std::string& data_folder,
                                          const std::optional<std::string>& first_folder) {
  MILLRACE_TRY_VALUE(first, io::resolve_path(first_folder.value_or(data_folder)));
  StoppedBroker broker(disk, data_folder, first);
  MILLRACE_TRY(broker.lock(data_folder));
  if (first != data_folder) MILLRACE_TRY(broker.lock(first));
  MILLRACE_TRY(broker.read_metadata());
  return broker;
}

Result<> StoppedBroker::lock(const std::string& folder) {
  const std::string path = folder + "/.lock";
  // No broker has ever run on a folder without one, such as where a partition was copied to.
  if (!disk_.exists(path)) return {};
  auto held = disk_.lock(path);
  if (!held && held.error().code == Errc::in_use)
    return fail(Errc::in_use, "a broker or another repair is running on {}: stop it first", folder);
  MILLRACE_TRY(held);
  if (io::is_root_among_others_files(path)) {
    return fail(Errc::invalid_request,
                "the broker could not write to files that root makes: run this as the user who owns {}",
                path);
  }
  locks_.push_back(std::move(*held));
  return {};
}

Result<> StoppedBroker::read_metadata() {
  is_member_ = metadata::is_member_folder(disk_, first_folder_);
  is_single_ = !is_member_ && metadata::is_single_node_folder(disk_, first_folder_);
  const Result<metadata::ViewFile> stored =
      is_single_ ? metadata::read_embedded_store(disk_, first_folder_)
                 : metadata::read_view_file(disk_, metadata::cache_path(first_folder_));
  if (first_folder_ != data_folder_) {
    if (!has_metadata()) return fail(Errc::not_found, "{} holds no Millrace metadata", first_folder_);
    MILLRACE_TRY(stored);
    const BrokerId owner = broker::data_folder_owner(disk_, data_folder_);
    if (!owner.valid()) return {};
    if (owner != stored->node) {
      return fail(Errc::invalid_request, "{} is not a data folder of node {}, whose metadata is in {}",
                  data_folder_, stored->node, first_folder_);
    }
  }
  if (stored && (is_single_ || disk_.exists(mark_path()))) current_ = *stored;
  return {};
}

storage::offline::Replicas StoppedBroker::replicas_of(const std::string& partition_folder) const {
  using storage::offline::Replicas;
  const auto name = storage::parse_folder_name(partition_folder.substr(partition_folder.rfind('/') + 1));
  const Result<TopicId> id = storage::read_topic_id(disk_, partition_folder);
  const metadata::Topic* topic = current_ && id ? current_->view.image->find_topic(*id) : nullptr;
  const metadata::Partition* partition =
      topic != nullptr && name ? topic->find_partition(name->partition) : nullptr;
  const bool alone = partition != nullptr && partition->replicas == std::vector{current_->node};
  return alone ? Replicas::only_this : Replicas::several;
}

Result<> StoppedBroker::forget_clean_stop() const {
  // A broker does not believe its mark if one of its other folders is unsigned.
  const std::string path = is_member_ ? mark_path() : broker::owner_path(data_folder_);
  if (!disk_.exists(path)) return {};
  MILLRACE_TRY(disk_.remove(path));
  return disk_.sync_folder(io::parent_of(path));
}

}  // namespace millrace::cli
