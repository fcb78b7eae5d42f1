#include "replication/replicas.h"

#include "base/log.h"
#include "replication/stray_folders.h"
#include "replication/topic_settings.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kMaintenanceInterval{1000};
constexpr int64_t kLongestRetentionCheckMs = 86'400'000;

// Logs are opened in groups, side by side on the pool; a group shares its syncs.
constexpr size_t kLogsPerJob = 32;

storage::StorageLimits limits_of(const config::BrokerConfig& config, size_t loops, size_t max_open_files) {
  const int64_t cache = config.log_cache_bytes;
  return {.open_files = max_open_files,
          .cache_bytes = cache < 0 ? cache : cache / static_cast<int64_t>(loops)};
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

}  // namespace

struct Replicas::Opening {
  metadata::TopicPtr topic;
  int32_t index;
  config::TopicConfig config;
};

Replicas::Replicas(io::Runtime& runtime, const config::BrokerConfig& config, size_t loop_index,
                   size_t max_open_files)
    : runtime_(runtime),
      config_(config),
      loop_index_(loop_index),
      storage_(runtime.clock, runtime.disk, runtime.pool,
               limits_of(config, runtime.loops.size(), max_open_files)) {
  check_retention();
}

Result<Partition*> Replicas::find(const PartitionId& id, LeaderEpoch expected) const {
  const auto found = partitions_.find(id);
  if (found == partitions_.end()) return fail(Errc::not_leader, "this broker does not hold the partition");
  MILLRACE_TRY(found->second);
  Partition* partition = found->second->get();
  MILLRACE_TRY(partition->check_epoch(expected));
  return partition;
}

std::shared_ptr<Partition> Replicas::share(const PartitionId& id) const {
  const Result<Partition*> partition = find(id);
  return partition ? (*partition)->shared_from_this() : nullptr;
}

std::string Replicas::folder_of(const metadata::Topic& topic, int32_t index) const {
  return config_.log_dir + "/" + storage::folder_name(topic.name, index);
}

io::Task<io::Done> Replicas::remove_deleted(metadata::ImagePtr next) {
  std::vector<std::shared_ptr<Partition>> leaving;
  std::vector<io::Future<Result<>>> removals;
  for (const metadata::TopicChange& change : metadata::changed_topics(*image_, *next)) {
    if (change.after) continue;
    const metadata::Topic& topic = *change.before;
    const bool deleted = next->was_removed(topic.id);
    for (int32_t index = 0; topic.find_partition(index) != nullptr; ++index) {
      const auto entry = partitions_.extract({topic.id, index});
      if (entry && entry.mapped()) {
        Partition& partition = *leaving.emplace_back(*entry.mapped());
        partition.stop({Errc::unknown_topic, "the topic was deleted"});
        removals.push_back(deleted ? partition.log().remove() : partition.log().close());
      } else if (entry && deleted) {
        removals.push_back(
            io::run_on(runtime_.pool, [&disk = runtime_.disk, folder = folder_of(topic, index)] {
              return storage::remove_log_folder(disk, folder);
            }));
      }
    }
  }
  for (const auto& removal : removals) {
    if (const Result<> removed = co_await removal; !removed) {
      log::warn("a deleted topic's data stays until the next start: {}", removed.error().message);
    }
  }
  co_return io::Done();
}

io::Task<io::Done> Replicas::open_and_update(metadata::ImagePtr next) {
  std::vector<Opening> missing;
  if (topic_defaults_differ(*image_, *next)) {
    for (const metadata::TopicPtr& topic : next->topics()) update(*next, topic, missing);
  } else {
    for (const metadata::TopicChange& change : metadata::changed_topics(*image_, *next)) {
      if (change.after) update(*next, change.after, missing);
    }
  }
  image_ = std::move(next);
  co_await open(std::move(missing));
  co_return io::Done();
}

void Replicas::update(const metadata::Image& image, const metadata::TopicPtr& topic,
                      std::vector<Opening>& missing) {
  const config::TopicConfig config = topic_config_of(config_, image, *topic);
  for (int32_t index = 0; const metadata::Partition* state = topic->find_partition(index); ++index) {
    if (!owns({topic->id, index}) || state->leader != config_.node_id) continue;
    if (const auto partition = share({topic->id, index})) {
      partition->lead(*state, config, log_config_of(config_, config));
    } else {
      missing.push_back({topic, index, config});
    }
  }
}

io::Task<> Replicas::open(std::vector<Opening> missing) {
  std::vector<io::Future<std::vector<Result<storage::StoredLog>>>> jobs;
  std::vector<storage::LogSpec> specs;
  for (const Opening& opening : missing) {
    specs.push_back({folder_of(*opening.topic, opening.index), opening.topic->id,
                     log_config_of(config_, opening.config)});
    if (specs.size() < kLogsPerJob && &opening != &missing.back()) continue;
    jobs.push_back(
        io::run_on(runtime_.pool, [&runtime = runtime_, image = image_, specs = std::exchange(specs, {})] {
          return open_folders(runtime.disk, runtime.clock, *image, specs);
        }));
  }
  size_t next = 0;
  for (const auto& job : jobs) {
    for (Result<storage::StoredLog>& stored : co_await job) adopt(missing[next++], std::move(stored));
  }
}

void Replicas::adopt(const Opening& opening, Result<storage::StoredLog> stored) {
  const PartitionId id{opening.topic->id, opening.index};
  std::string name = storage::folder_name(opening.topic->name, opening.index);
  if (!stored) {
    log::error("{} is offline until the cause is put right and the broker restarted: {}", name,
               stored.error().message);
    partitions_.insert_or_assign(id, fail(Errc::io_failure, "{} is offline: see the broker's log", name));
    return;
  }
  const storage::LogConfig log_config = log_config_of(config_, opening.config);
  const auto partition = std::make_shared<Partition>(
      id, std::move(name), std::make_unique<storage::Log>(storage_, std::move(*stored), log_config),
      [this](const PartitionId& active) { note_active(active); });
  partition->lead(*opening.topic->find_partition(opening.index), opening.config, log_config);
  partitions_.insert_or_assign(id, partition);
}

void Replicas::note_active(const PartitionId& id) {
  active_.insert(id);
  if (!maintenance_timer_.pending())
    maintenance_timer_.start(kMaintenanceInterval, [this] { maintain_active(); });
}

void Replicas::maintain(const PartitionId& id) {
  const auto partition = share(id);
  if (partition && partition->maintain(runtime_.clock.wall_ms())) note_active(id);
}

void Replicas::maintain_active() {
  for (const PartitionId& id : std::exchange(active_, {})) maintain(id);
}

void Replicas::check_retention() {
  for (const auto& [id, partition] : partitions_) maintain(id);
  const io::Millis interval(std::min(config_.log_retention_check_interval_ms, kLongestRetentionCheckMs));
  retention_timer_.start(interval, [this] { check_retention(); });
}

io::Task<bool> Replicas::close() {
  std::vector<io::Future<Result<>>> closings;
  for (const auto& [id, partition] : partitions_) {
    if (!partition) continue;
    (*partition)->stop({Errc::not_leader, "the broker is stopping"});
    closings.push_back((*partition)->log().close());
  }
  bool clean = true;
  for (const auto& closing : closings) {
    if (const Result<> closed = co_await closing; !closed) {
      log::error("a log was not closed cleanly, and will be recovered at the next start: {}",
                 closed.error().message);
      clean = false;
    }
  }
  co_return clean;
}

}  // namespace millrace::replication
