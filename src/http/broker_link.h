#pragma once

#include <memory>
#include <vector>

#include "broker/broker.h"
#include "http/health.h"
#include "http/metrics.h"

namespace millrace::http {

// What the broker serves at one moment.
struct Snapshot {
  metadata::ImagePtr image;            // Null until it serves clients.
  std::vector<io::Address> addresses;  // Of its listeners, in order. None once it stops.
};

// Puts questions to the broker, which answers on its control loop. Any loop may ask. Destroy it on the
// control loop, once none does.
class BrokerLink {
 public:
  explicit BrokerLink(const broker::Broker& broker)
      : broker_(broker), control_(broker.node().runtime.control), metrics_(broker) {}

  // It never changes.
  const config::BrokerConfig& config() const { return broker_.node().config; }

  io::Future<Snapshot> snapshot() {
    return io::run_on(control_, [this] { return Snapshot{broker_.image(), broker_.addresses()}; });
  }

  io::Future<Verdict> readiness() {
    return io::run_on(control_, [this] { return readiness_of(broker_); });
  }

  io::Future<Verdict> health() {
    return io::ask<Verdict>(control_,
                            [this](auto promise) { tasks_.spawn(health_of(broker_), std::move(promise)); });
  }

  io::Future<std::shared_ptr<const Readings>> readings() {
    return io::ask<std::shared_ptr<const Readings>>(
        control_, [this](auto promise) { tasks_.spawn(metrics_.read(), std::move(promise)); });
  }

 private:
  const broker::Broker& broker_;
  io::Loop& control_;
  Metrics metrics_;
  io::Scope tasks_;
};

}  // namespace millrace::http
