#include "broker/api/broker_rights.h"

#include <algorithm>

#include "broker/transactions/courier.h"

namespace millrace::broker {

bool is_proven_broker(const Request& request) {
  return request.client.is_broker &&
         std::ranges::any_of(request.config().listeners, [&](const config::Listener& listener) {
           return listener.name == request.client.listener && listener.security.authenticates();
         });
}

// On an inter-broker listener that does not authenticate, nothing can be proved, and brokers must still end
// transactions. The client id is no defence there: it only keeps ordinary clients, who may share that
// listener, to their ACLs.
bool is_from_courier(const Request& request) {
  return (request.client.is_broker && request.client_id.starts_with(kCourierIdPrefix)) ||
         is_proven_broker(request);
}

bool may_act_as_broker(const Request& request, const MayActAsBroker& may_act) {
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
