#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "broker/admission.h"
#include "broker/lobby.h"
#include "broker/shard.h"

namespace millrace::broker {

class Connections;
class Doorway;
struct Arrival;

// Takes each connection from its listener to a loop: through the limits on connections, then TLS and the
// login where the listener has them. Use it on the control loop.
class Entrance {
 public:
  using Listeners = std::vector<std::unique_ptr<io::Listener>>;  // In the order of the setting.

  // `connections` has each loop's, by loop index, once there are shards.
  Entrance(Node& node, const std::vector<std::unique_ptr<Connections>>& connections, size_t descriptors);
  ~Entrance();

  // Blocks on the listeners' key and trust stores. From then on they are reloaded when they change, and so is
  // `dialling`, unless it is null.
  Result<> prepare(const std::shared_ptr<io::TlsContext>& dialling);
  // Once there is a controller, in a cluster.
  void admit_brokers(const Listeners& listeners);
  // Once there is an image.
  void admit_clients(const Listeners& listeners);
  void set_image(metadata::ImagePtr image) { image_ = std::move(image); }
  // Once the listeners are gone. Closes the connections that have yet to reach a loop, and control
  // connections.
  io::Task<> close();

  int64_t admitted() const { return admitted_; }
  int64_t turned_away() const { return turned_away_; }
  int64_t failed_handshakes() const { return logs_.handshakes.count(); }

 private:
  void accept(io::Listener& listener, const Door& door);
  void receive(const Door& door, std::unique_ptr<io::Stream> stream);
  Arrival arrival_of(std::unique_ptr<io::Stream> stream, Identity identity) const;
  void pass_to_loop(Arrival arrival, const std::string& listener);

  Node& node_;
  const std::vector<std::unique_ptr<Connections>>& connections_;
  Admission admission_;
  RefusalLogs logs_;
  std::deque<Door> doors_;  // In the order of the setting.
  metadata::ImagePtr image_;
  std::unique_ptr<Doorway> doorway_;  // Null on a single node.
  // The inter-broker listener's is on the control loop, so that no busy data loop can delay a heartbeat.
  std::unique_ptr<Lobby> lobby_for_brokers_;
  std::deque<Lobby> lobbies_;  // By loop index; none if no other listener needs them.
  size_t accepted_ = 0;
  int64_t admitted_ = 0;
  int64_t turned_away_ = 0;
  io::Scope reloading_;
};

}  // namespace millrace::broker
