#include "replication/data_folders.h"

#include <algorithm>
#include <utility>

namespace millrace::replication {
namespace {

constexpr int64_t kLargestChosenReserve = 256 << 20;
// Preallocation is not counted by admit(), so it stops well before the reserve.
constexpr int64_t kRoomForPreallocation = 512 << 20;

}  // namespace

DataFolders::DataFolders(const config::BrokerConfig& config)
    : reserve_setting_(std::min(config.log_dir_reserve_bytes, kBoundless)),
      folders_(config.data_folders().size()) {
  size_t folder = 0;
  for (std::string& path : config.data_folders()) folders_[folder++].path = std::move(path);
}

size_t DataFolders::failed_count() const {
  return static_cast<size_t>(
      std::ranges::count_if(folders_, [](const Folder& folder) { return folder.failed.load(); }));
}

int64_t DataFolders::reserve_in(const io::Space& space) const {
  if (space.total_bytes <= 0) return 0;
  return reserve_setting_ >= 0 ? reserve_setting_ : std::min(space.total_bytes / 20, kLargestChosenReserve);
}

bool DataFolders::note_space(size_t folder, const io::Space& space) {
  Folder& noted = folders_[folder];
  noted.total_bytes = space.total_bytes;
  noted.usable_bytes = space.usable_bytes;
  const int64_t reserve = reserve_in(space);
  const int64_t room = space.total_bytes > 0 ? space.usable_bytes - reserve : kBoundless;
  noted.reserve = reserve;
  noted.written = noted.room.exchange(room) != noted.room_seen.exchange(room);

  const Fill before = noted.fill;
  int64_t needed = std::min(noted.refused_bytes.load(), space.total_bytes / 8);
  // A margin keeps a folder at the limit from changing sides, and moving leaders, at every look.
  if (before >= Fill::full) needed = std::max(needed, reserve / 4);
  Fill fill = room < kRoomForPreallocation ? Fill::tight : Fill::roomy;
  if (room <= std::max<int64_t>(needed, 0)) fill = room <= -reserve / 2 ? Fill::exhausted : Fill::full;
  if (fill < Fill::full) noted.refused_bytes = 0;
  noted.fill = fill;
  return fill != before && std::max(fill, before) >= Fill::full;
}

bool DataFolders::refuses(size_t folder, Writer writer) const {
  return folders_[folder].fill >= (writer == Writer::user ? Fill::full : Fill::exhausted);
}

bool DataFolders::has_room(size_t folder, uint64_t bytes) const {
  return !refuses(folder, Writer::user) && std::cmp_greater(folders_[folder].room.load(), bytes);
}

Result<> DataFolders::admit(size_t folder, size_t bytes, Writer writer) {
  Folder& target = folders_[folder];
  if (!refuses(folder, writer)) {
    const auto size = static_cast<int64_t>(bytes);
    const int64_t floor = writer == Writer::user ? 0 : -target.reserve / 2;
    if (target.room.fetch_sub(size, std::memory_order_relaxed) - size >= floor) return {};
    target.room += size;
    target.refused_bytes = size;
  }
  return fail(Errc::no_space, "the disk of {} is nearly full; writes resume when it has room", target.path);
}

const DataFolders::Folder* DataFolders::holder_of(std::string_view log_folder) const {
  const auto found = std::ranges::find(folders_, log_folder.substr(0, log_folder.rfind('/')), &Folder::path);
  return found == folders_.end() ? nullptr : &*found;
}

bool DataFolders::may_preallocate(const std::string& log_folder) const {
  const Folder* holder = holder_of(log_folder);
  return holder != nullptr && holder->fill == Fill::roomy && holder->room >= kRoomForPreallocation;
}

int64_t DataFolders::reserve_of(const std::string& log_folder) const {
  const Folder* holder = holder_of(log_folder);
  return holder == nullptr ? 0 : holder->reserve.load();
}

std::optional<size_t> DataFolders::place(std::optional<size_t> wished) {
  const auto burden = [this](size_t folder) {
    return std::pair(refuses(folder, Writer::user), folders_[folder].replicas.load());
  };
  std::optional<size_t> best;
  for (size_t folder = 0; folder < size(); ++folder) {
    if (!has_failed(folder) && (!best || burden(folder) < burden(*best))) best = folder;
  }
  if (wished && !has_failed(*wished) && !refuses(*wished, Writer::user)) best = wished;
  if (best) count_replicas(*best, 1);
  return best;
}

}  // namespace millrace::replication
