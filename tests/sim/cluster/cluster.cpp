#include "sim/cluster.h"

#include <algorithm>
#include <cstdio>

#include "base/log_sink.h"
#include "controller/broker_list.h"
#include "sim/cluster/metadata_tap.h"
#include "sim/cluster/replica_files.h"
#include "sim/cluster/requests.h"
#include "storage/file_names.h"
#include "storage/folder.h"

namespace millrace::sim {
namespace {

bool log_is_shown = false;

// A broken invariant is shown in any case, since it ends the process.
void log_through(const io::Clock& clock, std::vector<std::string>& warnings) {
  log::set_level(log_is_shown ? log::Level::debug : log::Level::warn);
  log::set_sink([&clock, &warnings](log::Level level, std::string_view message) {
    if (level >= log::Level::warn) warnings.emplace_back(message);
    if (!log_is_shown && !message.starts_with("stopping on a broken invariant")) return;
    constexpr std::string_view kLevels[] = {"debug", "info", "warn", "error"};
    fmt::print(stderr, "{:10.6f} {:3} {:5} {}\n",
               std::chrono::duration<double>(clock.now().time_since_epoch()).count(), Process::running_host(),
               kLevels[static_cast<int>(level)], message);
  });
}

SimNetwork::Link link_of(int32_t from, int32_t to, std::optional<protocol::ApiKey> api) {
  return {host_of(from), host_of(to), api ? std::optional(static_cast<int16_t>(*api)) : std::nullopt};
}

}  // namespace

ShowLog::ShowLog() { log_is_shown = true; }
ShowLog::~ShowLog() { log_is_shown = false; }

Cluster::Cluster(const ClusterOptions& options)
    : world_(options.seed),
      tap_(std::make_unique<MetadataTap>(violations_,
                                         [this](const metadata::ImagePtr& image) { commit(image); })),
      client_port_(world_.network(), host_of(kClients)) {
  log_through(world_, warnings_);
  world_.network().latency = std::chrono::microseconds(300);
  for (int32_t id = 1; id <= options.brokers + options.spares; ++id) {
    const Machine::Surroundings surroundings{
        world_,      *disks_.emplace_back(std::make_unique<SimDisk>(world_)),
        zookeeper_,  tap_->wrap(id, zookeeper_.connector(id)),
        invariants_, violations_};
    machines_.push_back(
        std::make_unique<Machine>(surroundings, id, options.loops, options.log_dirs, options.settings));
    machines_.back()->shelved = id > options.brokers;
    machines_.back()->start();
  }
  if (!run_until([this] { return is_whole(); })) violations_.add("no-progress", "the cluster did not form");
}

Cluster::~Cluster() {
  calls_.cancel();
  machines_.clear();
  log::set_sink({});
  log::set_level(log::Level::info);
}

bool Cluster::run_until(const std::function<bool()>& condition, io::Duration limit) {
  return world_.run_until(condition, limit);
}

void Cluster::commit(const metadata::ImagePtr& image) {
  const metadata::ImagePtr before = invariants_.image();
  invariants_.on_committed(image);
  check_moves(*before, *image);
  if (on_committed) on_committed(*before, *image);
}

void Cluster::check_moves(const metadata::Image& before, const metadata::Image& after) {
  Counts& counts = invariants_.counts;
  for (const auto& [id, retirement] : after.retirements()) {
    unregistered_.insert(id);
    if (before.find_broker(id) != nullptr) ++counts[before.is_live(id) ? Event::drain : Event::drain_of_dead];
  }
  for (const metadata::TopicPtr& topic : after.topics()) {
    const metadata::Topic* earlier = before.find_topic(topic->id);
    for (int32_t index = 0; const metadata::Partition* is = topic->find_partition(index); ++index) {
      const metadata::Partition* was = earlier != nullptr ? earlier->find_partition(index) : nullptr;
      if (was != nullptr && !was->adding.empty() && !is->reassigning() &&
          controller::contains(is->replicas, was->adding.front())) {
        ++counts[Event::reassignment];
        if (before.duty(was->adding.front()) == metadata::Duty::newcomer) ++counts[Event::share];
      }
      for (const BrokerId id : is->replicas) {
        const bool is_new = was == nullptr || !controller::contains(was->replicas, id);
        if (after.find_broker(id) != nullptr && !(is_new && before.is_draining(id) && after.is_draining(id)))
          continue;
        violations_.add("misplaced", "{}-{} is on broker {}, which is draining or unregistered", topic->name,
                        index, id);
      }
    }
  }
}

void Cluster::hold(int32_t from, int32_t to, std::optional<protocol::ApiKey> api) {
  world_.network().hold(link_of(from, to, api));
}

void Cluster::release(int32_t from, int32_t to, std::optional<protocol::ApiKey> api) {
  world_.network().release(link_of(from, to, api));
}

void Cluster::drop(int32_t from, int32_t to, std::optional<protocol::ApiKey> api) {
  world_.network().reset(link_of(from, to, api));
}

void Cluster::cut(int32_t one, int32_t other) {
  hold(one, other);
  hold(other, one);
}

void Cluster::isolate(int32_t id) {
  zookeeper_.set_cut(id, true);
  for (int32_t other = 1; other <= size(); ++other) {
    if (other != id) cut(id, other);
  }
}

void Cluster::heal() {
  world_.network().release_all();
  for (int32_t id = 1; id <= size(); ++id) zookeeper_.set_cut(id, false);
}

PartitionId Cluster::id_of(const std::string& topic, int32_t index) const {
  const metadata::Topic* found = image().find_topic(topic);
  MILLRACE_CHECK(found != nullptr && found->find_partition(index) != nullptr);
  return {found->id, index};
}

metadata::Partition Cluster::state(const std::string& topic, int32_t index) const {
  return *image().find_topic(id_of(topic, index).topic)->find_partition(index);
}

int32_t Cluster::controller() const { return tap_->last_writer(); }

bool Cluster::is_wanted(int32_t id) const {
  return !machines_.at(static_cast<size_t>(id - 1))->shelved &&
         image().find_retirement(BrokerId(id)) == nullptr;
}

bool Cluster::is_whole() const {
  for (const auto& machine : machines_) {
    if (!is_wanted(machine->id().value)) continue;
    if (!machine->is_serving() || !image().is_live(machine->id())) return false;
  }
  for (const metadata::TopicPtr& topic : image().topics()) {
    for (const metadata::Partition& state : topic->partitions) {
      if (!state.leader.valid() || state.isr.size() != state.replicas.size()) return false;
    }
  }
  return true;
}

const ReplicaState& Cluster::replica(int32_t broker, const std::string& topic, int32_t index) {
  return invariants_.replica(id_of(topic, index), BrokerId(broker));
}

std::string Cluster::folder(int32_t id, const std::string& topic, int32_t index) {
  return find_replica_folder(broker(id).disk(), storage::folder_name(topic, index),
                             id_of(topic, index).topic);
}

std::vector<std::string> Cluster::segments(int32_t id, const std::string& topic, int32_t index) {
  const std::string found = folder(id, topic, index);
  std::vector<std::string> paths;
  if (found.empty()) return paths;
  for (const std::string& name : broker(id).disk().names_in(found)) {
    if (name.ends_with(storage::kLogSuffix)) paths.push_back(fmt::format("{}/{}", found, name));
  }
  return paths;
}

bool Cluster::is_intact(int32_t id, const std::string& topic, int32_t index) {
  const SimDisk& disk = broker(id).disk();
  const std::string found = folder(id, topic, index);
  if (found.empty()) return false;
  ReplicaState fresh = replica(id, topic, index);
  fresh.batches.clear();
  const Ledger& ledger = committed(topic, index);
  ReplicaFiles(disk, found).read(fresh);
  // What another replica has deleted may have no good copy left.
  fresh.start = std::max(fresh.start, ledger.deleted_below);
  const auto decayed = [&](const PlacedBatch& batch) { return batch.decayed && batch.end > fresh.start; };
  return fresh.end >= ledger.end() && !ledger.first_lacked(fresh, ledger.end()) &&
         !ledger.first_orphan(fresh) && std::ranges::none_of(place_batches(disk, found), decayed);
}

size_t Cluster::logged(std::string_view text) const {
  return std::ranges::count_if(warnings_, [&](const std::string& line) { return line.contains(text); });
}

void Cluster::create_topic(const std::string& name, const std::vector<int32_t>& replicas,
                           const metadata::Configs& configs) {
  const auto reply =
      wait(call(replicas.front(), create_topic_request(name, {replicas}, configs), kCreateTopicsVersion));
  MILLRACE_CHECK(reply && reply->body.topics.at(0).error_code == protocol::ErrorCode::none);
  const auto knows = [&](int32_t id) {
    return broker(id).image() && broker(id).image()->find_topic(name) != nullptr;
  };
  MILLRACE_CHECK(run_until([&] { return std::ranges::all_of(replicas, knows); }));
}

io::Future<Produced> Cluster::produce(int32_t broker, const std::string& topic, Tag tag,
                                      ProduceOptions options) {
  return begin(produce_alone(broker, id_of(topic), tag, options));
}

io::Task<Produced> Cluster::produce_alone(int32_t broker, PartitionId partition, Tag tag,
                                          ProduceOptions options) {
  const SharedBytes batch =
      make_batch({tag, options.records, 8, options.producer, options.sequence}, world_.wall_ms());
  const auto request = produce_request(partition, batch, options.acks, options.timeout);
  Client client(client_port_, options.timeout + std::chrono::seconds(5));
  const auto connection = co_await client.connect(broker);
  if (!connection) co_return Produced{protocol::ErrorCode::network_exception};
  if (options.acks == 0) {
    connection->send(request, kProduceVersion);
    co_await io::sleep(io::Millis(10));
    co_return Produced{protocol::ErrorCode::none};
  }
  const auto reply = co_await client.call(broker, request, kProduceVersion);
  if (!reply) co_return Produced{protocol::ErrorCode::network_exception};
  const auto& answer = reply->body.responses.at(0).partition_responses.at(0);
  co_return Produced{answer.error_code, Offset(answer.base_offset)};
}

}  // namespace millrace::sim
