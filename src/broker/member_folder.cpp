#include "broker/member_folder.h"

#include <algorithm>

#include "base/log.h"
#include "broker/data_folder.h"
#include "io/files.h"
#include "metadata/cache.h"
#include "storage/folder.h"

namespace millrace::broker {
namespace {

constexpr std::string_view kIdFile = "folder-id";
constexpr std::string_view kIdKind = "MRFI";
constexpr std::string_view kMarkFile = "clean-shutdown";
constexpr std::string_view kMarkKind = "MRCS";
constexpr int16_t kVersion = 1;
constexpr int16_t kMarkVersion = 2;  // Version 1 lists no logs.
constexpr size_t kMarkEntrySize = sizeof(Uuid::bytes) + sizeof(int32_t) + sizeof(int64_t);

// Each save writes the whole image.
constexpr std::chrono::seconds kPauseAfterSave{1};

bool is_counted_on(const metadata::Partition& partition, BrokerId broker) {
  return std::ranges::count(partition.isr, broker) + std::ranges::count(partition.elr, broker) > 0;
}

// Errc::not_found only if every data folder could be searched.
Result<std::string> find_log_folder(io::Disk& disk, const replication::DataFolders& folders,
                                    const std::string& name, TopicId topic) {
  Error absence{Errc::not_found, "it is in no data folder"};
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    std::string path = folders.path(folder) + "/" + name;
    const Result<TopicId> id = folders.has_failed(folder)
                                   ? fail(Errc::io_failure, "{} has failed", folders.path(folder))
                                   : storage::read_topic_id(disk, path);
    if (id && *id == topic) return path;
    if (!id && id.error().code != Errc::not_found) absence = id.error();
  }
  return fail(std::move(absence));
}

Result<> check_log_reaches(io::Disk& disk, const std::string& first_data_folder,
                           const Result<std::string>& folder, Offset end) {
  MILLRACE_TRY(folder);
  const std::string data_folder = folder->substr(0, folder->rfind('/'));
  if (data_folder != first_data_folder && !disk.exists(owner_path(data_folder)))
    return fail(Errc::not_found, "{} was changed by hand or by a repair", data_folder);
  if (end <= Offset(0)) return {};
  MILLRACE_TRY_VALUE(found, storage::closed_end_offset(disk, *folder));
  if (found >= end) return {};
  return fail(Errc::corrupt_file, "it ends at offset {}, and it was closed at {}", found, end);
}

}  // namespace

std::string MemberFolder::path(std::string_view name) const {
  return fmt::format("{}/metadata/{}", config_.log_dir, name);
}

Result<MemberFolder::Contents> MemberFolder::open(const replication::DataFolders* folders) {
  MILLRACE_TRY_VALUE(cached, metadata::load_cache(runtime_.disk, config_.log_dir, config_.node_id));
  MILLRACE_TRY_VALUE(id, read_or_make_id());
  newest_ = cached;
  saved_ = cached.position;
  // A process that was killed may have left the names of these files in the page cache alone.
  MILLRACE_TRY(runtime_.disk.sync_folder(io::parent_of(path(kIdFile))));
  MILLRACE_TRY(runtime_.disk.sync_folder(config_.log_dir));
  Contents contents{id, cached, {}};
  const replication::DataFolders all_working(config_);
  if (saved_.index.valid()) check_replicas(folders != nullptr ? *folders : all_working, contents);
  return contents;
}

Result<Uuid> MemberFolder::read_or_make_id() {
  const std::string file = path(kIdFile);
  Uuid id;
  if (!runtime_.disk.exists(file)) {
    id = runtime_.random.uuid();
    MILLRACE_TRY(io::make_durable_folder(runtime_.disk, io::parent_of(file)));
    MILLRACE_TRY(io::replace_file(runtime_.disk, file, io::seal(kIdKind, kVersion, id.bytes)));
    return id;
  }
  const Result<io::Sealed> sealed = io::read_sealed_file(runtime_.disk, file, kIdKind, kVersion);
  if (!sealed && sealed.error().code != Errc::corrupt_file) return fail(sealed.error());
  if (!sealed || sealed->body.size() != id.bytes.size()) {
    return fail(Errc::corrupt_file,
                "{} is damaged: remove it, and the broker rejoins as one whose disk was replaced", file);
  }
  std::ranges::copy(sealed->body, id.bytes.begin());
  return id;
}

MemberFolder::Mark MemberFolder::read_mark() {
  const Result<io::Sealed> sealed =
      io::read_sealed_file(runtime_.disk, path(kMarkFile), kMarkKind, kMarkVersion);
  if (!sealed || sealed->body.size() % kMarkEntrySize != sizeof(int64_t)) return {};
  const Bytes& body = sealed->body;
  Mark mark{metadata::BrokerEpoch(load_big_endian<int64_t>(body.data())), {}};
  for (size_t at = sizeof(int64_t); at < body.size(); at += kMarkEntrySize) {
    PartitionId id;
    std::copy_n(&body[at], id.topic.bytes.size(), id.topic.bytes.begin());
    const size_t numbers = at + id.topic.bytes.size();
    id.index = load_big_endian<int32_t>(&body[numbers]);
    mark.log_ends[id] = Offset(load_big_endian<int64_t>(&body[numbers + sizeof(int32_t)]));
  }
  return mark;
}

// The mark holds only if every replica that the cluster counts on is as long as it was.
void MemberFolder::check_replicas(const replication::DataFolders& folders, Contents& contents) {
  Mark mark = read_mark();
  for (const metadata::TopicPtr& topic : contents.cached.image->topics()) {
    for (int32_t index = 0; const metadata::Partition* partition = topic->find_partition(index); ++index) {
      if (std::ranges::count(partition->replicas, config_.node_id) == 0) continue;
      const PartitionId id{topic->id, index};
      const std::string name = storage::folder_name(topic->name, index);
      const Result<std::string> folder = find_log_folder(runtime_.disk, folders, name, topic->id);
      if (!folder && folder.error().code == Errc::not_found) contents.vanished.push_back(id);
      if (!mark.epoch.valid() || !is_counted_on(*partition, config_.node_id)) continue;
      if (const Result<> whole = check_log_reaches(runtime_.disk, config_.log_dir, folder, mark.log_ends[id]);
          !whole) {
        log::warn("{} may hold less than at the last stop, so this broker registers as after a crash: {}",
                  name, whole.error().message);
        mark.epoch = {};
      }
    }
  }
  std::ranges::sort(contents.vanished);
  contents.clean_epoch = mark.epoch;
}

io::Task<Result<>> MemberFolder::begin(metadata::View first) {
  newest_ = std::move(first);
  const Result<> unmarked =
      co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, mark = path(kMarkFile)] {
        const Result<> removed = disk.remove(mark);
        return removed ? disk.sync_folder(io::parent_of(mark)) : removed;
      });
  if (!unmarked || saved_.index.valid()) co_return unmarked;
  co_return co_await save();
}

io::Future<Result<>> MemberFolder::save() {
  saved_ = newest_.position;
  return io::run_on(runtime_.pool,
                    [&disk = runtime_.disk, folder = config_.log_dir, node = config_.node_id,
                     view = newest_] { return metadata::save_cache(disk, folder, node, view); });
}

void MemberFolder::keep(metadata::View view) {
  newest_ = std::move(view);
  if (saving_.empty()) saving_.spawn(save_while_behind());
}

io::Task<> MemberFolder::save_while_behind() {
  for (bool warned = false; !closing_ && saved_ != newest_.position;) {
    if (const Result<> saved = co_await save(); !saved) {
      if (!std::exchange(warned, true))
        log::warn("cannot keep a copy of the metadata: {}", saved.error().message);
      saved_ = {};
    }
    if (!closing_) co_await wake_.wait(kPauseAfterSave);
  }
  wake_.notify();
}

io::Task<Result<>> MemberFolder::close(metadata::BrokerEpoch clean_epoch,
                                       std::map<PartitionId, Offset> log_ends) {
  closing_ = true;
  wake_.notify();
  while (!saving_.empty()) co_await wake_.wait();
  if (saved_ != newest_.position) {
    if (Result<> saved = co_await save(); !saved) co_return saved;
  }
  if (!clean_epoch.valid()) co_return Result<>();
  Bytes body;
  append_big_endian(body, clean_epoch.value);
  for (const auto& [id, end] : log_ends) {
    body.insert(body.end(), id.topic.bytes.begin(), id.topic.bytes.end());
    append_big_endian(body, id.index);
    append_big_endian(body, end.value);
  }
  co_return co_await io::run_on(
      runtime_.pool, [&disk = runtime_.disk, mark = path(kMarkFile), body = std::move(body)] {
        return io::replace_file(disk, mark, io::seal(kMarkKind, kMarkVersion, body));
      });
}

}  // namespace millrace::broker
