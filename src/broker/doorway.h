#pragma once

#include <functional>
#include <memory>

#include "broker/identity.h"
#include "controller/controller.h"
#include "io/log_limiter.h"
#include "io/network.h"
#include "protocol/frame_reader.h"

namespace millrace::broker {

// A connection, and what has been read from it so far.
struct Arrival {
  std::unique_ptr<io::Stream> stream;
  protocol::FrameReader reader;
  Identity identity{};
};

// Takes the connections of a cluster's inter-broker listener, on the control loop. Those that begin with a
// control request are served there, if they are a broker's, so that no busy data loop can delay a heartbeat.
// The rest go on.
class Doorway {
 public:
  using PassOn = std::move_only_function<void(Arrival)>;

  Doorway(controller::Controller& controller, io::LogLimiter& closings, PassOn pass_on)
      : controller_(controller), closings_(closings), pass_on_(std::move(pass_on)) {}

  void receive(Arrival arrival) { scope_.spawn(greet(std::move(arrival))); }

 private:
  io::Task<> greet(Arrival arrival);

  controller::Controller& controller_;
  io::LogLimiter& closings_;
  PassOn pass_on_;
  protocol::ReceiveBuffer buffer_;
  io::Scope scope_;
};

}  // namespace millrace::broker
