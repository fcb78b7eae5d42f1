#include "broker/api/broker_rights.h"

#include <algorithm>

namespace millrace::broker {

// An inter-broker listener that does not authenticate takes anybody for a broker. That gives away nothing:
// with an authorizer, the settings allow such a listener only if anonymous clients are super users.
bool may_act_as_broker(const Request& request, const MayActAsBroker& may_act) {
  if (request.client.is_broker) return true;
  if (request.config().authorizer) return may_act();
  const auto authenticates = [](const config::Listener& listener) {
    return listener.security.authenticates();
  };
  if (std::ranges::none_of(request.config().listeners, authenticates)) return true;
  request.node().denials.warn("denied {} to {} from {}: only brokers may send it in this form",
                              name(request.api_key), log::printable(request.client.principal),
                              request.client.peer.to_string());
  return false;
}

}  // namespace millrace::broker
