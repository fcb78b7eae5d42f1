#pragma once

#include "sim/cluster.h"

namespace millrace::sim {

// Does what a broker's log asks of its operator when a replica is in two log directories: stops the broker,
// deletes the copy that it did not serve last, and starts it. Time passes. Returns how many it deleted.
size_t remove_outdated_copies(Cluster& cluster, int32_t id);

}  // namespace millrace::sim
