#pragma once

#include "broker/api/request.h"

// Who may send the parts of Kafka's protocol that are meant for brokers.
namespace millrace::broker {

using MayActAsBroker = OnCluster<security::Operation::cluster_action>;

// Another broker may. With an authorizer, a client needs ClusterAction. Without one, it is refused if
// any listener authenticates. A refusal is logged.
bool may_act_as_broker(const Request& request, const MayActAsBroker& may_act);

}  // namespace millrace::broker
