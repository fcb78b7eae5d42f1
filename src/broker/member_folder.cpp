#include "broker/member_folder.h"

#include <algorithm>

#include "base/log.h"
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

// Each save writes the whole image.
constexpr std::chrono::seconds kPauseAfterSave{1};

bool is_counted_on(const metadata::Partition& partition, BrokerId broker) {
  return std::ranges::count(partition.isr, broker) + std::ranges::count(partition.elr, broker) > 0;
}

}  // namespace

std::string MemberFolder::path(std::string_view name) const {
  return fmt::format("{}/metadata/{}", config_.log_dir, name);
}

Result<MemberFolder::Contents> MemberFolder::open() {
  MILLRACE_TRY_VALUE(cached, metadata::load_cache(runtime_.disk, config_.log_dir, config_.node_id));
  MILLRACE_TRY_VALUE(id, read_or_make_id());
  newest_ = cached;
  saved_ = cached.position;
  return Contents{id, cached, saved_.index.valid() ? read_mark(*cached.image) : metadata::BrokerEpoch()};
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

metadata::BrokerEpoch MemberFolder::read_mark(const metadata::Image& cached) {
  const Result<io::Sealed> mark = io::read_sealed_file(runtime_.disk, path(kMarkFile), kMarkKind, kVersion);
  if (!mark || mark->body.size() != sizeof(int64_t)) return {};
  for (const metadata::TopicPtr& topic : cached.topics()) {
    for (int32_t index = 0; const metadata::Partition* partition = topic->find_partition(index); ++index) {
      const std::string folder = config_.log_dir + "/" + storage::folder_name(topic->name, index);
      if (!is_counted_on(*partition, config_.node_id) || runtime_.disk.exists(folder)) continue;
      log::warn("{} has gone since the last stop, so this broker registers as after a crash", folder);
      return {};
    }
  }
  return metadata::BrokerEpoch(load_big_endian<int64_t>(mark->body.data()));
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

io::Task<Result<>> MemberFolder::close(metadata::BrokerEpoch clean_epoch) {
  closing_ = true;
  wake_.notify();
  while (!saving_.empty()) co_await wake_.wait();
  if (saved_ != newest_.position) {
    if (Result<> saved = co_await save(); !saved) co_return saved;
  }
  if (!clean_epoch.valid()) co_return Result<>();
  co_return co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, mark = path(kMarkFile), clean_epoch] {
    Bytes body;
    append_big_endian(body, clean_epoch.value);
    return io::replace_file(disk, mark, io::seal(kMarkKind, kVersion, body));
  });
}

}  // namespace millrace::broker
