#pragma once

#include <optional>
#include <string>

#include "config/broker_config.h"
#include "controller/member/follower.h"
#include "controller/member/timing.h"
#include "controller/member/wire.h"
#include "controller/sequencer.h"
#include "io/runtime.h"

namespace millrace::controller {

// What the parts of one broker's membership share. On the control loop.
struct Context {
  io::Runtime& runtime;
  const config::BrokerConfig& config;
  metadata::Store& store;
  Follower& follower;
  Sequencer& sequencer;
  const Timing timing = Timing::of(config);

  BrokerId self() const { return config.node_id; }
  bool in_cluster() const { return config.zookeeper_connect.has_value(); }
  bool in_office() const { return sequencer.active() || sequencer.claiming(); }
  io::Instant now() const { return runtime.clock.now(); }
  const metadata::Image& image() const { return follower.image(); }
  Signal& changes() const { return follower.changes(); }
  std::string client_id() const { return fmt::format("broker-{}", self()); }

  std::optional<io::Address> address_of(BrokerId broker) const {
    return wire::address_of(image().find_broker(broker), config.inter_broker_listener_name);
  }

  protocol::Sender sender(metadata::BrokerEpoch epoch) const {
    return {image().cluster_id(), self().value, epoch.value, follower.claim().epoch.value};
  }

  protocol::Standing standing() const {
    return {.controller_id = follower.claim().controller.value,
            .controller_epoch = follower.claim().epoch.value,
            .in_office = in_office()};
  }

  // A broker that has yet to read the log belongs to any cluster.
  bool is_foreign(const protocol::Sender& sender) const {
    const std::string& own = image().cluster_id();
    return !own.empty() && !sender.cluster_id.empty() && sender.cluster_id != own;
  }
};

}  // namespace millrace::controller
