#pragma once

#include "broker/api/request.h"

// Who may send the parts of Kafka's protocol that are meant for brokers.
namespace millrace::broker {

using MayActAsBroker = OnCluster<security::Operation::cluster_action>;

// Whether the client proved to be a broker, on a listener that authenticates.
bool is_proven_broker(const Request& request);

// Whether the request is a broker's part in a transaction, which needs no ACL.
bool is_from_courier(const Request& request);

// For a client that is no broker. With an authorizer it needs ClusterAction. Without one, it is refused if
// any listener authenticates. A refusal is logged.
bool may_act_as_broker(const Request& request, const MayActAsBroker& may_act);

// Whether this replica id, of a Fetch or ListOffsets, is a follower's or that of Kafka's debugging tools.
constexpr bool is_replica_id(int32_t id) { return id >= 0 || id == -2; }

}  // namespace millrace::broker
