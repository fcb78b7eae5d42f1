#include "replication/replicas.h"

#include "base/log.h"
#include "controller/broker_list.h"
#include "metadata/recovery.h"
#include "replication/disk_moves.h"
#include "replication/fetcher.h"
#include "replication/log_opener.h"
#include "replication/stray_folders.h"
#include "replication/topic_settings.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kMaintenanceInterval{1000};
constexpr int64_t kDayMs = 86'400'000;  // Longer intervals are cut to this, which no clock overflows on.

storage::StorageLimits limits_of(const config::BrokerConfig& config, size_t loops, size_t max_open_files) {
  const int64_t cache = config.log_cache_bytes;
  return {.open_files = max_open_files,
          .cache_bytes = cache < 0 ? cache : cache / static_cast<int64_t>(loops)};
}

using controller::contains;

bool is_candidate(const metadata::Partition& state, BrokerId broker) {
  return contains(state.isr, broker) || contains(state.elr, broker) || contains(state.last_known_elr, broker);
}

bool is_joining(const metadata::Partition& state, BrokerId broker) {
  return contains(state.adding, broker) && !is_candidate(state, broker);
}

// Whether the images that a paused or cut-off broker skipped may have reassigned it away and back. That takes
// two changes, and the first raises the leader epoch.
bool may_have_left(const metadata::Partition& before, const metadata::Partition& after, BrokerId broker) {
  return is_joining(after, broker) && after.leader_epoch != before.leader_epoch &&
         after.partition_epoch > before.partition_epoch + 1;
}

}  // namespace

// What the metadata asks of one replica here.
struct Replicas::Assignment {
  metadata::TopicPtr topic;
  int32_t index;
  config::TopicConfig config;

  PartitionId id() const { return {topic->id, index}; }
};

Replicas::Replicas(io::Runtime& runtime, const config::BrokerConfig& config, controller::LeaderLink& link,
                   size_t loop_index, size_t max_open_files)
    : runtime_(runtime),
      config_(config),
      link_(link),
      loop_index_(loop_index),
      max_open_files_(max_open_files),
      folders_(std::make_shared<DataFolders>(config)),
      storage_(runtime.clock, runtime.disk, runtime.pool,
               limits_of(config, runtime.loops.size(), max_open_files)),
      isr_keeper_(runtime.clock, link, io::Millis(config.broker_session_timeout_ms)),
      throttles_(std::make_unique<Throttles>(runtime.clock, config)),
      disk_moves_(std::make_unique<DiskMoves>(runtime, folders_, *throttles_,
                                              std::bind_front(&Replicas::note_moved, this))),
      upkeep_(runtime, config, loop_index) {
  check_retention();
}

Replicas::~Replicas() = default;

FollowerLimits Replicas::follower_limits() const {
  return {.lag = io::Millis(std::min(config_.replica_lag_time_max_ms, kDayMs)),
          .silence = io::Millis(config_.broker_session_timeout_ms)};
}

Result<Partition*> Replicas::find_replica(const PartitionId& id, LeaderEpoch expected) const {
  const auto found = partitions_.find(id);
  if (found == partitions_.end()) return fail(Errc::not_leader, "this broker does not hold the partition");
  MILLRACE_TRY(found->second.partition);
  Partition* partition = found->second.partition->get();
  MILLRACE_TRY(partition->check_replica(expected));
  return partition;
}

Result<Partition*> Replicas::find(const PartitionId& id, LeaderEpoch expected) const {
  MILLRACE_TRY_VALUE(partition, find_replica(id, expected));
  MILLRACE_TRY(partition->check_leader(expected));
  return partition;
}

std::shared_ptr<Partition> Replicas::share(const PartitionId& id) const {
  const auto found = partitions_.find(id);
  return found == partitions_.end() ? nullptr : found->second.partition.value_or(nullptr);
}

bool Replicas::holds(const metadata::Topic& topic, int32_t index) const {
  const metadata::Partition* state = topic.find_partition(index);
  return state != nullptr && owns({topic.id, index}) && std::ranges::count(state->replicas, self()) > 0;
}

io::Task<io::Done> Replicas::remove_deleted(metadata::ImagePtr next) {
  // After a restore, the metadata's word that a replica has moved may only be its ignorance.
  const bool trusted = !metadata::may_span_a_restore(*image_, *next);
  std::vector<io::Future<Result<>>> departures;
  for (const metadata::TopicChange& change : metadata::changed_topics(*image_, *next)) {
    if (!change.before) continue;
    const metadata::Topic& topic = *change.before;
    for (int32_t index = 0; topic.find_partition(index) != nullptr; ++index) {
      if (!holds(topic, index)) continue;
      // A compacted replica that was away may hold values whose tombstones have gone since.
      const bool stays =
          change.after && holds(*change.after, index) &&
          !(may_have_left(*topic.find_partition(index), *change.after->find_partition(index), self()) &&
            topic_config_of(config_, *next, *change.after).compacts);
      if (stays) continue;
      Fate fate = next->was_removed(topic.id) ? Fate::deleted : Fate::forgotten;
      if (change.after)
        fate = trusted && change.after->find_partition(index) != nullptr ? Fate::moved : Fate::set_aside;
      io::Promise<Result<>> departed;
      departures.push_back(departed.future());
      scope_.spawn(let_go({topic.id, index}, storage::folder_name(topic.name, index), fate, next),
                   std::move(departed));
    }
  }
  for (const auto& departure : departures) {
    if (const Result<> departed = co_await departure; !departed) {
      log::warn("a replica that is no longer wanted stays on disk: {}", departed.error().message);
    }
  }
  co_return io::Done();
}

io::Task<Result<>> Replicas::let_go(PartitionId id, std::string name, Fate fate, metadata::ImagePtr next) {
  const bool removes = fate == Fate::deleted || fate == Fate::moved;
  const std::shared_ptr<Partition> partition = share(id);
  while (partition && partition->log().is_paused()) co_await partition->log().resumed();
  disk_moves_->forget(id);
  const std::optional<size_t> home = folder_holding(id);
  const bool reachable = home && !folders_->has_failed(*home);
  if (fate != Fate::deleted && offline_.contains(id)) stranded_.insert(id);
  forget(id);
  if (partition) {
    leave_fetcher(*partition);
    isr_keeper_.remove(id);
    partition->stop(fate == Fate::deleted
                        ? Error{Errc::unknown_topic, "the topic was deleted"}
                        : Error{Errc::not_leader, "this broker no longer holds the partition"});
    const Result<> ended = co_await (removes ? partition->log().remove() : partition->log().close());
    if (fate != Fate::set_aside) co_return ended;
  }
  if (fate == Fate::forgotten || !reachable) co_return Result<>();
  const std::string folder = folders_->path(*home) + "/" + name;
  co_return co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, folder, removes, next] {
    return removes ? storage::remove_log_folder(disk, folder) : clear_stray_folder(disk, *next, folder);
  });
}

void Replicas::forget(const PartitionId& id) {
  if (const std::optional<size_t> folder = folder_holding(id)) folders_->count_replicas(*folder, -1);
  upkeep_.remove(id);
  partitions_.erase(id);
  offline_.erase(id);
  postponed_.erase(id);
}

std::vector<Replicas::Assignment> Replicas::changed_assignments(const metadata::Image& next) const {
  std::vector<Assignment> assignments;
  const auto add = [&](const metadata::TopicPtr& topic) {
    const config::TopicConfig config = topic_config_of(config_, next, *topic);
    for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index) {
      if (holds(*topic, index)) assignments.push_back({topic, index, config});
    }
  };
  if (topic_defaults_differ(*image_, next)) {
    for (const metadata::TopicPtr& topic : next.topics()) add(topic);
    return assignments;
  }
  for (const metadata::TopicChange& change : metadata::changed_topics(*image_, next)) {
    if (change.after) add(change.after);
  }
  return assignments;
}

io::Task<io::Done> Replicas::open_and_update(metadata::ImagePtr next) {
  std::vector<Assignment> assignments = changed_assignments(*next);
  throttles_->on_image(*image_, *next, std::bind_front(&Replicas::holds, this));
  disk_moves_->forget_wishes_unless(*next);
  image_ = std::move(next);
  if (!has_image_) co_await settle_moves();
  upkeep_.set_image(image_);
  for (const auto& [leader, fetcher] : fetchers_) fetcher->set_address(address_of(leader));
  std::vector<Assignment> missing;
  for (Assignment& assignment : assignments) {
    if (const std::shared_ptr<Partition> partition = share(assignment.id())) {
      while (partition->repairing() || partition->log().is_paused())
        co_await (partition->repairing() ? partition->repaired() : partition->log().resumed());
      apply(partition, assignment);
    } else if (!partitions_.contains(assignment.id())) {
      missing.push_back(std::move(assignment));
    }
  }
  for (const PartitionId& id : postponed_) {
    const metadata::TopicPtr& topic = *image_->topics().lower_bound(image_->find_topic(id.topic)->name);
    missing.push_back({topic, id.index, topic_config_of(config_, *image_, *topic)});
  }
  opened_late_.clear();
  if (!missing.empty()) co_await open(std::move(missing));
  has_image_ = true;
  upkeep_.start();
  report_health();
  co_return io::Done();
}

void Replicas::apply(const std::shared_ptr<Partition>& partition, const Assignment& assignment) {
  const metadata::Partition& state = *assignment.topic->find_partition(assignment.index);
  if (state.leader != partition->leader()) leave_fetcher(*partition);
  partition->apply(state, assignment.config, log_config_of(config_, assignment.config),
                   assignment.topic->imported);
  upkeep_.update(partition);
  if (state.leader == self() && state.replicas.size() > 1) {
    isr_keeper_.add(partition);
  } else {
    isr_keeper_.remove(partition->id());
  }
  if (state.leader == self() || !state.leader.valid()) return;
  std::unique_ptr<Fetcher>& fetcher = fetchers_[state.leader];
  if (!fetcher) {
    fetcher = std::make_unique<Fetcher>(runtime_, config_, link_, *throttles_, state.leader);
    fetcher->set_address(address_of(state.leader));
  }
  fetcher->follow(partition);
}

void Replicas::leave_fetcher(const Partition& partition) {
  const auto found = fetchers_.find(partition.leader());
  if (found == fetchers_.end()) return;
  found->second->unfollow(partition.id());
  if (found->second->empty()) fetchers_.erase(found);
}

std::optional<io::Address> Replicas::address_of(BrokerId broker) const {
  const metadata::Broker* found = image_->find_broker(broker);
  const metadata::Endpoint* endpoint =
      found != nullptr ? found->find_endpoint(config_.inter_broker_listener_name) : nullptr;
  if (endpoint == nullptr) return std::nullopt;
  return io::Address{endpoint->host, endpoint->port};
}

io::Task<> Replicas::open(std::vector<Assignment> missing) {
  // Opened, such a replica would start empty beside its data.
  std::erase_if(missing, [this](const Assignment& each) {
    const auto found = unsettled_.find(each.id());
    if (found != unsettled_.end()) adopt(each, {.log = fail(Errc::io_failure, "{}", found->second.message)});
    return found != unsettled_.end();
  });
  std::vector<WantedLog> wanted;
  wanted.reserve(missing.size());
  for (const Assignment& each : missing) {
    const bool may_exist = !has_image_ || stranded_.erase(each.id()) > 0 || postponed_.contains(each.id());
    const metadata::Partition& state = *each.topic->find_partition(each.index);
    const bool is_only_copy = !has_image_ && state.replicas.size() == 1;
    const bool is_dispensable = !is_candidate(state, self()) && state.leader.valid();
    // One that has been given a folder before is being tried again, and was emptied then.
    const bool starts_empty = is_joining(state, self()) && each.config.compacts && !folder_holding(each.id());
    wanted.push_back({storage::folder_name(each.topic->name, each.index), each.topic->id,
                      log_config_of(config_, each.config), may_exist, is_only_copy,
                      disk_moves_->wished_folder(each.id()), is_dispensable, starts_empty});
  }
  // All take their roles together: a leader starts to time its followers, and each change restarts a fetcher.
  std::vector<OpenedLog> logs = co_await open_wanted_logs(runtime_, folders_, image_, std::move(wanted));
  for (size_t i = 0; i < logs.size(); ++i) adopt(missing[i], std::move(logs[i]));
}

void Replicas::adopt(const Assignment& assignment, OpenedLog opened) {
  const PartitionId id = assignment.id();
  std::string name = storage::folder_name(assignment.topic->name, assignment.index);
  if (opened.folder && folders_->has_failed(*opened.folder))
    opened.log = fail(Errc::io_failure, "{} has failed", folders_->path(*opened.folder));
  if (!opened.log) return note_unopened(id, name, opened);
  if (postponed_.contains(id)) {
    log::info("{} is online now", name);
    opened_late_.push_back(id);
    forget(id);
  }
  auto log = std::make_unique<storage::Log>(storage_, std::move(*opened.log),
                                            log_config_of(config_, assignment.config));
  PartitionHost& host = *this;
  const auto partition = std::make_shared<Partition>(id, std::move(name), std::move(log), host);
  partitions_.emplace(id, Held{partition, opened.folder});
  apply(partition, assignment);
  disk_moves_->on_opened(partition, *opened.folder);
}

io::Task<std::vector<controller::LogPosition>> Replicas::log_positions(std::vector<PartitionId> partitions) {
  std::vector<controller::LogPosition> positions;
  for (const PartitionId& id : partitions) {
    if (!owns(id)) continue;
    const std::shared_ptr<Partition> partition = share(id);
    while (partition && partition->repairing()) co_await partition->repaired();
    controller::LogPosition& position = positions.emplace_back(id);
    position.unreadable = partition ? partition->log().failure() != nullptr : offline_.contains(id);
    if (!partition || position.unreadable) continue;
    position.damaged = !partition->log().damage().empty();
    position.end_offset = partition->end_offset();
    // A log that retention has emptied is as far on as the epoch that it ends in.
    position.last_epoch = partition->log().last_batch_epoch();
    if (!position.last_epoch.valid() && position.end_offset > Offset(0))
      position.last_epoch = partition->log().latest_epoch();
    // The CRC leaves the epoch out. One that no leader has had yet is damage, and must not win the election.
    if (position.last_epoch > partition->leader_epoch()) {
      position.last_epoch = {};
      position.damaged = true;
    }
  }
  co_return positions;
}

void Replicas::for_each_partition(const std::function<void(Partition&, size_t folder)>& visit) const {
  for (const auto& [id, held] : partitions_) {
    if (held.partition) visit(**held.partition, *held.folder);
  }
}

void Replicas::use_meters(std::shared_ptr<CopyMeters> meters) { throttles_->use_meters(std::move(meters)); }

LogEnds Replicas::log_ends() const {
  LogEnds ends;
  for (const auto& [id, held] : partitions_) {
    if (held.partition) ends.emplace_hint(ends.end(), id, (*held.partition)->end_offset());
  }
  return ends;
}

void Replicas::maintain_soon(const PartitionId& id) {
  active_.insert(id);
  if (maintenance_timer_.pending()) return;
  maintenance_timer_.start(kMaintenanceInterval, [this] {
    for (const PartitionId& active : std::exchange(active_, {})) maintain(active);
  });
}

void Replicas::maintain(const PartitionId& id) {
  const auto partition = share(id);
  if (partition && (partition->log().is_paused() || partition->maintain(runtime_.clock.wall_ms())))
    maintain_soon(id);
}

void Replicas::check_retention() {
  for (const auto& [id, held] : partitions_) maintain(id);
  const io::Millis interval(std::min(config_.log_retention_check_interval_ms, kDayMs));
  retention_timer_.start(interval, [this] { check_retention(); });
}

io::Task<bool> Replicas::close() {
  upkeep_.stop();
  fetchers_.clear();
  isr_keeper_.stop();
  co_await disk_moves_->stop();
  std::vector<io::Future<Result<>>> closings;
  for (const auto& [id, held] : partitions_) {
    const auto& partition = held.partition;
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
