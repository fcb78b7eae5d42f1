#include "broker/broker.h"

#include <algorithm>

#include "base/log.h"
#include "broker/connections.h"
#include "broker/data_folder.h"
#include "broker/entrance.h"
#include "broker/folder_watch.h"
#include "broker/member_folder.h"
#include "broker/peer_network.h"
#include "broker/request_memory.h"
#include "broker/sick_list.h"
#include "controller/controller.h"
#include "coordinators/capacity.h"
#include "metadata/embedded/store.h"
#include "metadata/zookeeper/store.h"
#include "replication/stray_folders.h"
#include "replication/throttles.h"
#include "security/meters.h"

namespace millrace::broker {
namespace {

constexpr std::chrono::seconds kTimeForLastRequests{2};
constexpr std::chrono::seconds kProgressInterval{2};

Error interruption() { return {Errc::connection_closed, "the broker was told to stop"}; }

bool is_every_interface(const std::string& host) { return host.empty() || host == "0.0.0.0" || host == "::"; }

metadata::ZooKeeperSettings zookeeper_settings(const config::BrokerConfig& config) {
  return {.connect = *config.zookeeper_connect,
          .session_timeout = io::Millis(config.zookeeper_session_timeout_ms),
          .digest = config.zookeeper_digest.value_or(""),
          .set_acl = config.zookeeper_set_acl};
}

io::Task<bool> has_lost_data(Shard& shard) { co_return shard.replicas().lost_data(); }

io::Task<replication::LogEnds> log_ends_in(Shard& shard) { co_return shard.replicas().log_ends(); }

int64_t count_missing(const std::vector<BrokerId>& these, const std::vector<BrokerId>& from) {
  return std::ranges::count_if(these, [&](BrokerId id) { return std::ranges::count(from, id) == 0; });
}

void count_changes(const metadata::Image& before, const metadata::Image& after, BrokerId self,
                   Events& events) {
  for (const metadata::TopicChange& change : metadata::changed_topics(before, after)) {
    if (!change.before || !change.after) continue;
    const size_t count = std::min(change.before->partitions.size(), change.after->partitions.size());
    for (size_t index = 0; index < count; ++index) {
      const metadata::Partition& was = change.before->partitions[index];
      const metadata::Partition& is = change.after->partitions[index];
      if (is.leader != self || is.partition_epoch == was.partition_epoch) continue;
      events.takeovers += was.leader != self ? 1 : 0;
      events.isr_shrinks += count_missing(was.isr, is.isr);
      events.isr_expands += count_missing(is.isr, was.isr);
    }
  }
}

}  // namespace

Broker::Broker(io::Runtime& runtime, config::BrokerConfig config, BrokerOptions options)
    : peers_(std::make_unique<PeerNetwork>(runtime)),
      node_{peers_->runtime_for(config), std::move(config)},
      options_(std::move(options)),
      folders_(std::make_shared<replication::DataFolders>(node_.config)) {
  node_.meters = std::make_shared<security::Meters>();
  node_.memory = std::make_shared<RequestMemory>(node_.config, options_.memory, runtime.loops.size());
  node_.capacity = std::make_shared<coordinators::Capacity>(
      node_.config.max_groups, node_.config.max_transactional_ids, node_.memory->budget()->limit() / 2);
}

Broker::~Broker() = default;

io::Task<> Broker::on_each_loop(std::function<void(size_t)> work) {
  std::vector<io::Future<io::Done>> started;
  started.reserve(node_.runtime.loops.size());
  for (io::Loop* loop : node_.runtime.loops) {
    started.push_back(io::run_on(*loop, [work, index = started.size()] { work(index); }));
  }
  for (const auto& future : started) co_await future;
}

template <typename T, typename Work>
io::Task<std::vector<T>> Broker::on_each_shard(Work work) {
  std::vector<io::Future<T>> started;
  started.reserve(node_.shards.size());
  for (Shard* shard : node_.shards) {
    started.push_back(io::ask<T>(shard->loop(), [work, shard](io::Promise<T> promise) {
      shard->replicas().scope().spawn(work(*shard), std::move(promise));
    }));
  }
  std::vector<T> answers;
  answers.reserve(started.size());
  for (const auto& future : started) answers.push_back(co_await future);
  co_return answers;
}

// Nothing else runs on the control loop yet, so the first steps may block it.
io::Task<Result<>> Broker::start() {
  if (interrupted_) co_return fail(interruption());
  if (const Result<> loaded = load_certificates(); !loaded) co_return loaded;
  if (const Result<> claimed = claim_folder_and_ports(); !claimed) co_return claimed;
  Result<controller::Registration> self = open_metadata();
  if (!self) co_return fail(std::move(self.error()));
  sick_list_ = std::make_unique<SickList>(node_);
  co_await make_shards();
  folder_watch_ = std::make_unique<FolderWatch>(node_, folders_);
  if (member_folder_) entrance_->admit_brokers(listeners_);
  Result<> started = co_await controller_->start(std::move(*self));
  if (started && stage_ == Stage::starting) stage_ = Stage::serving;
  co_return started;
}

void Broker::interrupt() {
  interrupted_ = true;
  stage_ = Stage::stopping;
  if (controller_) controller_->abandon(interruption());
}

io::Task<Error> Broker::failure() { return controller_->failure(); }

Result<> Broker::load_certificates() {
  MILLRACE_TRY(peers_->prepare(node_.config));
  entrance_ = std::make_unique<Entrance>(node_, connections_, options_.max_connections);
  return entrance_->prepare(peers_->tls());
}

Result<> Broker::claim_folder_and_ports() {
  io::Runtime& runtime = node_.runtime;
  const config::BrokerConfig& config = node_.config;
  MILLRACE_TRY_VALUE(locks, claim_data_folders(runtime.disk, *folders_, config.node_id));
  folder_locks_ = std::move(locks);
  for (const config::Listener& wanted : config.listeners) {
    auto listener = runtime.network.listen(wanted.bind);
    if (!listener) {
      const bool taken = listener.error().code == Errc::in_use;
      return fail(
          listener.error().code, "{}; {}", listener.error().message,
          taken ? "stop what holds the port, or set another in listeners" : "check the listeners setting");
    }
    listeners_.push_back(std::move(*listener));
  }
  return {};
}

Result<controller::Registration> Broker::open_metadata() {
  io::Runtime& runtime = node_.runtime;
  const config::BrokerConfig& config = node_.config;
  MemberFolder::Contents folder;
  if (config.zookeeper_connect) {
    member_folder_ = std::make_unique<MemberFolder>(runtime, config);
    MILLRACE_TRY_VALUE(contents, member_folder_->open(folders_.get()));
    folder = std::move(contents);
  }
  MILLRACE_TRY_VALUE(
      store, member_folder_
                 ? metadata::open_zookeeper_store(runtime, zookeeper_settings(config))
                 : metadata::open_embedded_store(runtime.disk, runtime.pool, config.log_dir, config.node_id));
  store_ = std::move(store);
  controller::Host& host = *this;
  controller_ = std::make_unique<controller::Controller>(runtime, config, *store_, folder.cached, host);
  node_.controller = controller_.get();
  return controller::Registration{.id = config.node_id,
                                  .endpoints = endpoints(),
                                  .rack = config.broker_rack,
                                  .data_folder = folder.id,
                                  .clean_epoch = folder.clean_epoch,
                                  .oldest_level = options_.oldest_level,
                                  .newest_level = options_.newest_level,
                                  .vanished = std::move(folder.vanished)};
}

io::Task<> Broker::make_shards() {
  const size_t loops = node_.runtime.loops.size();
  shards_.resize(loops);
  connections_.resize(loops);
  const auto meters = std::make_shared<replication::CopyMeters>();
  co_await on_each_loop([this, loops, meters](size_t index) {
    shards_[index] =
        std::make_unique<Shard>(node_, index, std::max<size_t>(options_.max_open_files / loops, 1));
    shards_[index]->replicas().use_meters(meters);
    shards_[index]->replicas().use_folders(folders_, [this, index](replication::Health health) {
      node_.runtime.control.post([this, index, health = std::move(health)] {
        if (sick_list_) sick_list_->note(index, health);
      });
    });
    connections_[index] = std::make_unique<Connections>(*shards_[index], connections_);
  });
  for (const auto& shard : shards_) {
    node_.shards.push_back(shard.get());
    node_.replicas.push_back(&shard->replicas());
  }
}

std::vector<io::Address> Broker::addresses() const {
  std::vector<io::Address> bound;
  bound.reserve(listeners_.size());
  for (const auto& listener : listeners_) bound.push_back(listener->address());
  return bound;
}

Events Broker::events() const {
  Events events = events_;
  if (!entrance_) return events;
  events.connections_accepted = entrance_->admitted();
  events.connections_refused = entrance_->turned_away();
  events.handshakes_failed = entrance_->failed_handshakes();
  return events;
}

std::vector<metadata::Endpoint> Broker::endpoints() const {
  std::vector<metadata::Endpoint> endpoints;
  for (const config::Listener& listener : node_.config.listeners) {
    io::Address address = listener.advertised.value_or(io::Address());
    if (address.port == 0) address.port = listeners_[endpoints.size()]->address().port;
    // Other brokers tell clients of this one, so it cannot leave its host to be filled in.
    if (address.host.empty() && member_folder_) {
      address.host = is_every_interface(listener.bind.host) ? options_.host_name : listener.bind.host;
    }
    endpoints.push_back(
        {listener.name, address.host, address.port, std::to_underlying(listener.security.protocol())});
  }
  return endpoints;
}

// Clients hear of a partition only once it is open, whichever loop they ask.
io::Task<Result<>> Broker::publish(metadata::View view) {
  const metadata::ImagePtr image = view.image;
  const bool first = !image_;
  if (first && member_folder_) {
    if (Result<> begun = co_await member_folder_->begin(view); !begun) co_return begun;
  }
  co_await on_each_shard<io::Done>([image](Shard& shard) { return shard.replicas().remove_deleted(image); });
  const io::Instant began = node_.runtime.clock.now();
  io::Scope reporting;
  if (first) reporting.spawn(report_recovery());
  co_await on_each_shard<io::Done>([image](Shard& shard) { return shard.replicas().open_and_update(image); });
  reporting.cancel();
  if (first && folders_->logs_opened > 0) {
    log::info("recovery has checked all {} logs, in {} ms", folders_->logs_opened.load(),
              std::chrono::duration_cast<io::Millis>(node_.runtime.clock.now() - began).count());
  }
  co_await on_each_loop([this, image](size_t index) { shards_[index]->publish(image); });
  if (member_folder_) member_folder_->keep(std::move(view));
  if (first) co_await sweep_folders(image);
  if (sick_list_) sick_list_->set_image(image);
  if (!first) count_changes(*image_, *image, node_.config.node_id, events_);
  image_ = image;
  entrance_->set_image(image);
  if (first) entrance_->admit_clients(listeners_);
  co_return Result<>();
}

io::Task<> Broker::report_recovery() {
  while (true) {
    co_await io::sleep(kProgressInterval);
    log::info("recovery has checked {} of {} logs", folders_->logs_opened.load(),
              folders_->logs_wanted.load());
  }
}

io::Task<> Broker::sweep_folders(metadata::ImagePtr image) {
  if (folders_->size() > 1) {
    co_await io::run_on(node_.runtime.pool,
                        [&disk = node_.runtime.disk, folders = folders_, self = node_.config.node_id] {
                          sign_data_folders(disk, *folders, self);
                        });
  }
  for (size_t folder = 0; folder < folders_->size(); ++folder) {
    if (folders_->has_failed(folder)) continue;
    const Result<> swept = co_await io::run_on(
        node_.runtime.pool,
        [&disk = node_.runtime.disk, image, self = node_.config.node_id, path = folders_->path(folder)] {
          return replication::sweep_stray_folders(disk, *image, self, path);
        });
    if (!swept) log::warn("old folders could not be tidied: {}", swept.error().message);
  }
}

io::Task<std::vector<controller::LogPosition>> Broker::log_positions(std::vector<PartitionId> partitions) {
  std::vector<controller::LogPosition> all;
  for (const auto& some : co_await on_each_shard<std::vector<controller::LogPosition>>(
           [partitions](Shard& shard) { return shard.replicas().log_positions(partitions); })) {
    all.insert(all.end(), some.begin(), some.end());
  }
  co_return all;
}

io::Task<bool> Broker::lost_data() {
  co_return std::ranges::count(co_await on_each_shard<bool>(has_lost_data), true) > 0;
}

controller::Ailments Broker::ailments() const {
  return sick_list_ ? sick_list_->ailments() : controller::Ailments();
}

io::Duration Broker::hung_for() const { return folder_watch_ ? folder_watch_->hung_for() : io::Duration(); }

void Broker::on_offline_replicas(const controller::OfflineReplicas& offline) {
  if (sick_list_) sick_list_->set_roll(offline);
}

// Each step also lets what the loops had posted to each other arrive before its target is destroyed.
io::Task<bool> Broker::stop() {
  stage_ = Stage::stopping;
  if (controller_) co_await controller_->leave();
  listeners_.clear();
  if (entrance_) co_await entrance_->close();
  if (!controller_) co_return true;
  co_await on_each_shard<io::Done>(
      [this](Shard& shard) { return connections_[shard.index()]->close_all(kTimeForLastRequests); });
  co_await controller_->stop();
  folder_watch_.reset();
  sick_list_.reset();
  const bool whole = !member_folder_ || !co_await lost_data();
  const std::vector<bool> closed = co_await on_each_shard<bool>([](Shard& shard) { return shard.close(); });
  const bool clean = std::ranges::count(closed, false) == 0;
  replication::LogEnds ends;
  for (replication::LogEnds& some : co_await on_each_shard<replication::LogEnds>(log_ends_in))
    ends.merge(some);
  co_await on_each_loop([this](size_t index) {
    connections_[index].reset();
    shards_[index].reset();
  });
  const metadata::BrokerEpoch clean_epoch =
      whole && clean ? controller_->broker_epoch() : metadata::BrokerEpoch();
  node_.shards.clear();
  node_.replicas.clear();
  controller_.reset();
  store_.reset();
  if (member_folder_) {
    if (const Result<> marked = co_await member_folder_->close(clean_epoch, std::move(ends)); !marked) {
      log::warn("the next start will count as one after a crash: {}", marked.error().message);
    }
  }
  co_return clean;
}

}  // namespace millrace::broker
