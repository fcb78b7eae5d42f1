#include "broker/entrance.h"

#include <algorithm>

#include "broker/connection.h"
#include "broker/connections.h"
#include "broker/doorway.h"
#include "broker/request_memory.h"
#include "io/tls_reload.h"

namespace millrace::broker {

Entrance::Entrance(Node& node, const std::vector<std::unique_ptr<Connections>>& connections,
                   size_t descriptors)
    : node_(node),
      connections_(connections),
      admission_(node.config, node.runtime.clock, descriptors),
      logs_{io::LogLimiter(node.runtime.clock), node.refused_logins, node.closed_connections} {}

Entrance::~Entrance() = default;

Result<> Entrance::prepare(const std::shared_ptr<io::TlsContext>& dialling) {
  const auto keep_reloading = [this](std::shared_ptr<io::TlsContext> tls, std::string use) {
    return io::keep_reloading(std::move(tls), std::move(use), io::Millis(node_.config.ssl_reload_interval_ms),
                              node_.runtime.pool);
  };
  for (const config::Listener& listener : node_.config.listeners) {
    MILLRACE_TRY_VALUE(door, Door::open(node_.config, listener, node_.runtime.random));
    if (door.tls()) reloading_.spawn(keep_reloading(door.tls(), "the listener " + listener.name));
    doors_.push_back(std::move(door));
  }
  if (dialling) reloading_.spawn(keep_reloading(dialling, "calls to other brokers"));
  return {};
}

// A client that comes before the first image is turned away, so that it tries another broker.
void Entrance::admit_brokers(const Listeners& listeners) {
  doorway_ = std::make_unique<Doorway>(*node_.controller, node_.closed_connections, [this](Arrival arrival) {
    if (image_) pass_to_loop(std::move(arrival), node_.config.inter_broker_listener_name);
  });
  lobby_for_brokers_ = std::make_unique<Lobby>(
      Lobby::Host{node_.runtime, node_.config, logs_, [this] { return image_; },
                  [this](const Door&, std::unique_ptr<io::Stream> stream, Identity identity) {
                    doorway_->receive(arrival_of(std::move(stream), std::move(identity)));
                  }});
  for (size_t index = 0; index < doors_.size(); ++index) {
    if (doors_[index].is_for_brokers()) accept(*listeners[index], doors_[index]);
  }
}

void Entrance::admit_clients(const Listeners& listeners) {
  if (std::ranges::any_of(doors_,
                          [](const Door& door) { return door.is_guarded() && !door.is_for_brokers(); })) {
    for (const auto& connections : connections_) {
      Connections* home = connections.get();
      lobbies_.emplace_back(
          Lobby::Host{node_.runtime, node_.config, logs_, [home] { return home->shard().image(); },
                      [this, home](const Door& door, std::unique_ptr<io::Stream> stream, Identity identity) {
                        home->adopt(std::make_shared<Connection>(
                            arrival_of(std::move(stream), std::move(identity)), door.listener().name));
                      }});
    }
  }
  for (size_t index = 0; index < doors_.size(); ++index) {
    if (!doors_[index].is_for_brokers()) accept(*listeners[index], doors_[index]);
  }
}

void Entrance::accept(io::Listener& listener, const Door& door) {
  listener.accept([this, &door](std::unique_ptr<io::Stream> stream) {
    auto admitted = admission_.admit(std::move(stream), door.listener());
    ++(admitted ? admitted_ : turned_away_);
    if (admitted) receive(door, std::move(admitted));
  });
}

void Entrance::receive(const Door& door, std::unique_ptr<io::Stream> stream) {
  if (door.is_for_brokers()) {
    if (door.is_guarded()) return lobby_for_brokers_->receive(door, std::move(stream));
    return doorway_->receive(arrival_of(std::move(stream), {.is_broker = true}));
  }
  if (!door.is_guarded()) return pass_to_loop(arrival_of(std::move(stream), {}), door.listener().name);
  const size_t index = accepted_++ % lobbies_.size();
  node_.runtime.loops[index]->post([&lobby = lobbies_[index], &door, stream = std::move(stream)]() mutable {
    lobby.receive(door, std::move(stream));
  });
}

Arrival Entrance::arrival_of(std::unique_ptr<io::Stream> stream, Identity identity) const {
  return {.stream = std::move(stream),
          .reader = protocol::FrameReader(node_.memory->frame_limits()),
          .identity = std::move(identity)};
}

void Entrance::pass_to_loop(Arrival arrival, const std::string& listener) {
  auto connection = std::make_shared<Connection>(std::move(arrival), listener);
  Connections* home = connections_[accepted_++ % connections_.size()].get();
  home->shard().loop().post(
      [home, connection = std::move(connection)]() mutable { home->adopt(std::move(connection)); });
}

io::Task<> Entrance::close() {
  reloading_.cancel();
  lobby_for_brokers_.reset();
  doorway_.reset();
  for (size_t index = 0; index < lobbies_.size(); ++index) {
    co_await io::run_on(*node_.runtime.loops[index], [&lobby = lobbies_[index]] { lobby.clear(); });
  }
}

}  // namespace millrace::broker
