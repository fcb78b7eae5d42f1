#include "broker/folder_watch.h"

#include <algorithm>

#include "base/log.h"
#include "broker/data_folder.h"
#include "controller/controller.h"

namespace millrace::broker {
namespace {

constexpr io::Millis kLookInterval{1000};
constexpr io::Millis kLookIntervalWhenTight{200};
// A probe that writes costs a sync, but only that shows a dead disk whose names are all in the cache.
constexpr std::chrono::seconds kWriteProbeInterval{10};
constexpr std::chrono::seconds kWriteProbeIntervalWhenIdle{60};
// A pool that is merely busy must not pass for one whose threads all hang.
constexpr int kPatienceWithQueue = 4;

}  // namespace

FolderWatch::FolderWatch(Node& node, std::shared_ptr<replication::DataFolders> folders)
    : node_(node), folders_(std::move(folders)), looks_(folders_->size()) {
  for (size_t folder = 0; folder < folders_->size(); ++folder) {
    if (!folders_->has_failed(folder)) scope_.spawn(watch(folder));
  }
}

io::Task<> FolderWatch::watch(size_t folder) {
  const io::Clock& clock = node_.runtime.clock;
  io::Instant probed = clock.now();
  bool written = false;
  bool was_full = false;
  while (true) {
    written |= folders_->was_written(folder);
    const bool due = clock.now() - probed >= (written ? kWriteProbeInterval : kWriteProbeIntervalWhenIdle);
    const bool with_write = folders_->take_suspicion(folder) || due;
    if (with_write) {
      probed = clock.now();
      written = false;
    }
    const Result<bool> changed = co_await look_at(folder, with_write);
    if (!changed) co_return give_up(folder, changed.error());
    if (*changed) tell_loops();
    const bool full = folders_->refuses(folder, replication::DataFolders::Writer::user);
    if (full && !was_full) {
      log::error(
          "the disk of {} is nearly full, so writes to it are refused: delete records or topics, lower "
          "the retention, or add space",
          folders_->path(folder));
    } else if (was_full && !full) {
      log::info("the disk of {} has room again", folders_->path(folder));
    }
    was_full = full;
    co_await io::sleep(folders_->is_roomy(folder) ? kLookInterval : kLookIntervalWhenTight);
  }
}

io::Task<Result<bool>> FolderWatch::look_at(size_t folder, bool with_write) {
  io::Runtime& runtime = node_.runtime;
  const auto look = looks_[folder] = std::make_shared<Look>();
  look->asked = runtime.clock.now();
  Result<bool> changed = co_await io::run_on(
      runtime.pool, [&runtime, folders = folders_, folder, with_write, look]() -> Result<bool> {
        look->begun = runtime.clock.now();
        MILLRACE_TRY(probe_data_folder(runtime.disk, folders->path(folder), with_write));
        return measure_data_folder(runtime.disk, *folders, folder);
      });
  looks_[folder].reset();
  co_return changed;
}

void FolderWatch::give_up(size_t folder, const Error& why) {
  log::error("the data folder {} has failed, and its replicas are offline: {}", folders_->path(folder),
             why.message);
  folders_->set_failed(folder);
  tell_loops();
  if (folders_->failed_count() < folders_->size()) return;
  node_.controller->abandon(
      {Errc::io_failure, fmt::format("no data folder works any more: {}", why.message)});
}

void FolderWatch::tell_loops() {
  for (replication::Replicas* replicas : node_.replicas)
    replicas->loop().post([replicas] { replicas->review_folders(); });
}

io::Duration FolderWatch::hung_for() const {
  const io::Instant now = node_.runtime.clock.now();
  const io::Duration limit = folder_failure_timeout(node_.config);
  io::Duration longest{};
  for (const std::shared_ptr<Look>& look : looks_) {
    if (!look) continue;
    const bool hangs = look->begun.load() <= now - limit || now - look->asked >= kPatienceWithQueue * limit;
    if (hangs) longest = std::max(longest, now - look->asked);
  }
  return longest;
}

io::Duration folder_failure_timeout(const config::BrokerConfig& config) {
  constexpr int64_t kYearMs = int64_t{365} * 86'400'000;  // No clock overflows on it.
  return io::Millis(std::min(config.log_dir_failure_timeout_ms, kYearMs));
}

}  // namespace millrace::broker
