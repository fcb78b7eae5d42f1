#pragma once

#include "broker/api/request.h"

namespace millrace::broker {

// Whether only the controller can answer requests of this kind.
bool is_for_controller(protocol::ApiKey key);

// Has the controller's broker run the request, and returns its reply once this broker serves what it
// changed. If no controller answers in time, it runs here, where its handler is told so. As Api::run, it
// reads `body` before it first suspends.
io::Task<io::Outgoing> run_at_controller(const Api& api, Request& request, ByteView body);

}  // namespace millrace::broker
