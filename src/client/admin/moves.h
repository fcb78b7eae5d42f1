#pragma once

#include "client/cluster.h"
#include "protocol/plan_moves.h"

// Balancing, draining and replication factors, for the command line. Only Millrace serves these.
namespace millrace::client::admin {

// Sends the request after `pause`. Any of them may be repeated.
io::Task<Outcome<protocol::PlanMovesResponse>> plan_moves(Cluster& cluster,
                                                          protocol::PlanMovesRequest request,
                                                          io::Millis pause, Attempts& attempts);

}  // namespace millrace::client::admin
