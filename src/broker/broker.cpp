#include "broker/broker.h"

#include <algorithm>

#include "base/log.h"
#include "broker/connection.h"
#include "broker/connections.h"
#include "broker/data_folder.h"
#include "controller/controller.h"
#include "metadata/embedded/store.h"
#include "replication/stray_folders.h"

namespace millrace::broker {

Broker::Broker(io::Runtime& runtime, config::BrokerConfig config, size_t max_open_files)
    : node_{runtime, std::move(config)}, max_open_files_(max_open_files) {}

Broker::~Broker() = default;

io::Task<> Broker::on_each_loop(std::function<void(size_t)> work) {
  std::vector<io::Future<io::Done>> started;
  for (io::Loop* loop : node_.runtime.loops) {
    started.push_back(io::run_on(*loop, [work, index = started.size()] { work(index); }));
  }
  for (const auto& future : started) co_await future;
}

template <typename T, typename Work>
io::Task<std::vector<T>> Broker::on_each_shard(Work work) {
  std::vector<io::Future<T>> started;
  for (Shard* shard : node_.shards) {
    started.push_back(io::ask<T>(shard->loop(), [work, shard](io::Promise<T> promise) {
      shard->replicas().scope().spawn(work(*shard), std::move(promise));
    }));
  }
  std::vector<T> answers;
  for (const auto& future : started) answers.push_back(co_await future);
  co_return answers;
}

// Nothing else runs on the control loop yet, so the start may block it.
io::Task<Result<>> Broker::start() {
  if (const Result<> claimed = claim_folder_and_ports(); !claimed) co_return claimed;

  const size_t loops = node_.runtime.loops.size();
  shards_.resize(loops);
  connections_.resize(loops);
  co_await on_each_loop([this, loops](size_t index) {
    shards_[index] = std::make_unique<Shard>(node_, index, std::max<size_t>(max_open_files_ / loops, 1));
    connections_[index] = std::make_unique<Connections>(*shards_[index], connections_);
  });
  for (const auto& shard : shards_) {
    node_.shards.push_back(shard.get());
    node_.replicas.push_back(&shard->replicas());
  }

  const config::BrokerConfig& config = node_.config;
  controller_ = std::make_unique<controller::Controller>(
      node_.runtime, config, *store_, [this](metadata::ImagePtr image) { return publish(std::move(image)); });
  node_.controller = controller_.get();
  if (const Result<> started = co_await controller_->start({config.node_id, endpoints(), config.broker_rack});
      !started) {
    co_return started;
  }
  if (const Result<> swept = replication::sweep_stray_folders(node_.runtime.disk, *image_, config.log_dir);
      !swept) {
    log::warn("old folders could not be tidied: {}", swept.error().message);
  }
  for (size_t listener = 0; listener < listeners_.size(); ++listener) accept(listener);
  co_return Result<>();
}

Result<> Broker::claim_folder_and_ports() {
  io::Runtime& runtime = node_.runtime;
  const config::BrokerConfig& config = node_.config;
  MILLRACE_TRY_VALUE(lock, claim_data_folder(runtime.disk, config.log_dir));
  folder_lock_ = std::move(lock);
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
  MILLRACE_TRY_VALUE(
      store, metadata::open_embedded_store(runtime.disk, runtime.pool, config.log_dir, config.node_id));
  store_ = std::move(store);
  return {};
}

std::vector<io::Address> Broker::addresses() const {
  std::vector<io::Address> bound;
  bound.reserve(listeners_.size());
  for (const auto& listener : listeners_) bound.push_back(listener->address());
  return bound;
}

std::vector<metadata::Endpoint> Broker::endpoints() const {
  std::vector<metadata::Endpoint> endpoints;
  for (const config::Listener& listener : node_.config.listeners) {
    const io::Address advertised = listener.advertised.value_or(io::Address());
    const uint16_t port =
        advertised.port != 0 ? advertised.port : listeners_[endpoints.size()]->address().port;
    endpoints.push_back({listener.name, advertised.host, port});
  }
  return endpoints;
}

io::Future<io::Done> Broker::publish(metadata::ImagePtr image) {
  io::Promise<io::Done> promise;
  auto future = promise.future();
  scope_.spawn(apply(std::move(image)), std::move(promise));
  return future;
}

// Clients hear of a partition only once it is open, whichever loop they ask.
io::Task<io::Done> Broker::apply(metadata::ImagePtr image) {
  co_await on_each_shard<io::Done>([image](Shard& shard) { return shard.replicas().remove_deleted(image); });
  co_await on_each_shard<io::Done>([image](Shard& shard) { return shard.replicas().open_and_update(image); });
  co_await on_each_loop([this, image](size_t index) { shards_[index]->publish(image); });
  image_ = std::move(image);
  co_return io::Done();
}

void Broker::accept(size_t listener) {
  listeners_[listener]->accept([this, listener](std::unique_ptr<io::Stream> stream) {
    const config::BrokerConfig& config = node_.config;
    auto connection = std::make_shared<Connection>(std::move(stream), config.listeners[listener].name,
                                                   static_cast<size_t>(config.socket_request_max_bytes));
    Connections* home = connections_[accepted_++ % connections_.size()].get();
    home->shard().loop().post(
        [home, connection = std::move(connection)]() mutable { home->adopt(std::move(connection)); });
  });
}

// Each step also lets what the loops had posted to each other arrive before its target is destroyed.
io::Task<bool> Broker::stop() {
  listeners_.clear();
  if (!controller_) co_return true;
  co_await on_each_loop([this](size_t index) { connections_[index]->close_all(); });
  co_await controller_->stop();
  const std::vector<bool> clean = co_await on_each_shard<bool>([](Shard& shard) { return shard.close(); });
  co_await on_each_loop([this](size_t index) {
    connections_[index].reset();
    shards_[index].reset();
  });
  controller_.reset();
  co_return std::ranges::find(clean, false) == clean.end();
}

}  // namespace millrace::broker
