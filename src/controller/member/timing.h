#pragma once

#include "config/broker_config.h"
#include "io/clock.h"

namespace millrace::controller {

// Every wait in membership is a share of these two.
struct Timing {
  io::Duration heartbeat;
  io::Duration session;

  static Timing of(const config::BrokerConfig& config) {
    return {io::Millis(config.broker_heartbeat_interval_ms), io::Millis(config.broker_session_timeout_ms)};
  }

  // Between attempts at something that is urgent.
  io::Duration retry() const { return heartbeat / 10; }
  // A peer that is quiet for this long has missed a heartbeat.
  io::Duration overdue() const { return 2 * heartbeat; }
  // A longer gap between two ticks means that this process did not run, so others' silence proves nothing.
  io::Duration own_stall() const { return session / 2; }
  // How long an admin request waits for a controller: long enough to span a silent one's replacement.
  io::Duration patience() const { return 2 * session; }
};

}  // namespace millrace::controller
