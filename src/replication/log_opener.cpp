#include "replication/log_opener.h"

#include <algorithm>
#include <span>

#include "base/log.h"
#include "replication/stray_folders.h"

namespace millrace::replication {
namespace {

// Logs are opened in groups, and a group shares its syncs.
constexpr size_t kMostLogsPerJob = 32;
// For each loop. More would only queue ahead of the syncs of live partitions.
constexpr size_t kOpeningLanes = 4;

using Whereabouts = Result<std::optional<size_t>>;

// On the pool. A replica is in two folders if it left the broker while a disk was down, and came back.
Result<> keep_copies_aside(io::Disk& disk, const DataFolders& folders, const WantedLog& log) {
  std::vector<std::string> copies;
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    std::string path = folders.path(folder) + "/" + log.name;
    if (!folders.has_failed(folder) && storage::read_topic_id(disk, path) == log.topic_id)
      copies.push_back(std::move(path));
  }
  if (!log.starts_empty && copies.size() < 2) return {};
  for (const std::string& path : copies)
    MILLRACE_TRY(
        keep_aside(disk, path, log.topic_id, fmt::format("{} may be outdated, and is copied afresh", path)));
  return {};
}

// On the pool. Nothing if it has yet to be made.
Whereabouts locate(io::Disk& disk, DataFolders& folders, const metadata::Image& image, const WantedLog& log) {
  if (log.starts_empty || log.is_dispensable) MILLRACE_TRY(keep_copies_aside(disk, folders, log));
  std::optional<size_t> found, unfinished;
  std::optional<Error> doubt;
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    if (folders.has_failed(folder)) {
      doubt = Error{Errc::io_failure, fmt::format("it may be in {}, which has failed", folders.path(folder))};
      continue;
    }
    const std::string path = folders.path(folder) + "/" + log.name;
    const Result<TopicId> id = storage::read_topic_id(disk, path);
    if (id && *id != log.topic_id) {
      MILLRACE_TRY(clear_stray_folder(disk, image, path));
    } else if (id && found) {
      return fail(Errc::already_exists, "it is in both {} and {}; move the outdated one away",
                  folders.path(*found), folders.path(folder));
    } else if (id) {
      found = folder;
    } else if (id.error().code != Errc::not_found) {
      folders.suspect(folder);
      doubt = id.error();
    } else if (disk.exists(path)) {
      unfinished = folder;
    }
  }
  if (found) return found;
  if (doubt && log.may_exist) return fail(*doubt);
  return unfinished;
}

io::Future<std::vector<Whereabouts>> locate_all(io::Runtime& runtime,
                                                const std::shared_ptr<DataFolders>& folders,
                                                const metadata::ImagePtr& image,
                                                const std::vector<WantedLog>& wanted) {
  if (folders->size() == 1 && std::ranges::none_of(wanted, &WantedLog::starts_empty))
    return io::ready(std::vector<Whereabouts>(wanted.size(), std::nullopt));
  return io::run_on(runtime.pool, [&disk = runtime.disk, folders, image, wanted] {
    std::vector<Whereabouts> all;
    all.reserve(wanted.size());
    for (const WantedLog& log : wanted) all.push_back(locate(disk, *folders, *image, log));
    return all;
  });
}

// Those that exist are counted first, so that the others fill the emptiest folder.
std::vector<OpenedLog> place_all(DataFolders& folders, const std::vector<Whereabouts>& located,
                                 const std::vector<WantedLog>& wanted) {
  for (const Whereabouts& where : located) {
    if (where && *where) folders.count_replicas(**where, 1);
  }
  std::vector<OpenedLog> logs;
  for (const Whereabouts& where : located) {
    OpenedLog& log = logs.emplace_back();
    if (where) log.folder = *where ? *where : folders.place(wanted[logs.size() - 1].wished_folder);
    if (!log.folder)
      log.log = where ? fail(Errc::io_failure, "every data folder has failed") : fail(where.error());
  }
  return logs;
}

// On the pool.
std::vector<Result<storage::StoredLog>> open_folders(io::Disk& disk, const io::Clock& clock,
                                                     const metadata::Image& image,
                                                     const std::vector<storage::LogSpec>& specs) {
  std::vector<Result<storage::StoredLog>> logs = storage::open_logs(disk, clock, specs);
  for (size_t i = 0; i < logs.size(); ++i) {
    if (logs[i] || logs[i].error().code != Errc::already_exists) continue;
    const Result<> cleared = clear_stray_folder(disk, image, specs[i].folder);
    logs[i] = cleared ? storage::open_log(disk, clock, specs[i]) : fail(cleared.error());
  }
  return logs;
}

// On the pool.
void warn_of_missing(io::Disk& disk, const std::vector<std::string>& log_folders) {
  for (const std::string& folder : log_folders) {
    if (!disk.exists(folder))
      log::warn("{} starts empty: no data folder has it, and it has no other replica", folder);
  }
}

// What the lanes of one call share.
struct Opening {
  io::Runtime& runtime;
  DataFolders& folders;
  const metadata::ImagePtr& image;
  const std::vector<WantedLog>& wanted;
  std::vector<OpenedLog>& logs;
  size_t next = 0;

  io::Task<io::Done> run_lane() {
    const size_t group = std::min(wanted.size() / (2 * kOpeningLanes) + 1, kMostLogsPerJob);
    while (next < wanted.size()) {
      const size_t first = next;
      const size_t end = next = std::min(first + group, wanted.size());
      std::vector<OpenedLog*> targets;
      std::vector<storage::LogSpec> specs;
      std::vector<std::string> expected;
      for (size_t i = first; i < end; ++i) {
        if (!logs[i].folder) continue;
        targets.push_back(&logs[i]);
        specs.push_back(
            {folders.path(*logs[i].folder) + "/" + wanted[i].name, wanted[i].topic_id, wanted[i].config});
        if (wanted[i].is_only_copy) expected.push_back(specs.back().folder);
      }
      auto opened = co_await io::run_on(
          runtime.pool,
          [&world = runtime, known = image, specs = std::move(specs), expected = std::move(expected)] {
            warn_of_missing(world.disk, expected);
            return open_folders(world.disk, world.clock, *known, specs);
          });
      for (size_t i = 0; i < targets.size(); ++i) targets[i]->log = std::move(opened[i]);
      folders.logs_opened += end - first;
    }
    co_return io::Done();
  }
};

}  // namespace

io::Task<std::vector<OpenedLog>> open_wanted_logs(io::Runtime& runtime, std::shared_ptr<DataFolders> folders,
                                                  metadata::ImagePtr image, std::vector<WantedLog> wanted) {
  folders->logs_wanted += wanted.size();
  std::vector<OpenedLog> logs =
      place_all(*folders, co_await locate_all(runtime, folders, image, wanted), wanted);
  Opening opening{runtime, *folders, image, wanted, logs};
  io::Scope lanes;
  std::vector<io::Future<io::Done>> ends;
  for (size_t lane = 0; lane < kOpeningLanes; ++lane) {
    io::Promise<io::Done> ended;
    ends.push_back(ended.future());
    lanes.spawn(opening.run_lane(), std::move(ended));
  }
  for (const auto& end : ends) co_await end;
  co_return logs;
}

}  // namespace millrace::replication
