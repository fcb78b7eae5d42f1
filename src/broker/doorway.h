#pragma once

#include <functional>
#include <memory>

#include "broker/identity.h"
#include "controller/controller.h"
#include "io/network.h"
#include "protocol/frame_reader.h"

namespace millrace::broker {

// A connection, and what has been read from it so far.
struct Arrival {
  std::unique_ptr<io::Stream> stream;
  protocol::FrameReader reader;
  SharedBytes first_request{};
  Identity identity{};
};

// Takes the connections of a cluster's inter-broker listener, on the control loop. Those that begin with a
// control request are served there, so that no busy data loop can delay a heartbeat. The rest go on.
class Doorway {
 public:
  using PassOn = std::move_only_function<void(Arrival)>;

  Doorway(controller::Controller& controller, PassOn pass_on)
      : controller_(controller), pass_on_(std::move(pass_on)) {}

  void receive(Arrival arrival) { scope_.spawn(greet(std::move(arrival))); }

 private:
  io::Task<> greet(Arrival arrival);

  controller::Controller& controller_;
  PassOn pass_on_;
  protocol::ReceiveBuffer buffer_;
  io::Scope scope_;
};

}  // namespace millrace::broker
