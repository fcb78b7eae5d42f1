#pragma once

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/requests.h"
#include "io/random.h"
#include "metadata/store.h"

// Decisions on the cluster and its brokers.
namespace millrace::controller {

// Names a new cluster, or checks `cluster.id` against the stored one.
Result<> identify_cluster(Draft& draft, const config::BrokerConfig& config, io::Random& random);

// Raises the leader epoch of what the broker leads: it may have lost writes that were not synced, and
// must not write others at their offsets under the same epoch. `at` is the entry being drafted.
metadata::BrokerEpoch register_broker(Draft& draft, Registration registration, Uuid incarnation,
                                      metadata::LogIndex at);

Result<ProducerIdBlock> allocate_producer_ids(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch);

}  // namespace millrace::controller
