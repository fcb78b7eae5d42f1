#pragma once

#include <map>
#include <optional>

#include "broker/shard.h"
#include "controller/replica_health.h"
#include "io/loop.h"

namespace millrace::broker {

// Gathers from the loops which replicas are offline or full, for heartbeats and for Metadata. It has
// postponed logs tried again, and ends a broker that goes on leading a partition whose log has stopped.
// On the control loop.
class SickList {
 public:
  explicit SickList(Node& node) : node_(node) {}

  void note(size_t loop, replication::Health health);
  // What the controller has heard from all brokers.
  void set_roll(controller::OfflineReplicas roll);
  void set_image(metadata::ImagePtr image) { image_ = std::move(image); }

  const controller::Ailments& ailments() const { return all_.ailments; }

 private:
  void share_roll();
  void follow_up();
  std::optional<PartitionId> stopped_but_led() const;

  Node& node_;
  std::map<size_t, replication::Health> by_loop_;
  replication::Health all_;
  controller::OfflineReplicas roll_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::optional<io::Instant> leading_since_;  // While stopped_but_led() finds any.
  io::Timer follow_up_timer_;
};

}  // namespace millrace::broker
