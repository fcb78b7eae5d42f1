#pragma once

#include <optional>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/requests.h"
#include "io/random.h"
#include "metadata/store.h"

// Decisions on the cluster and its brokers. A change to a broker is one record; what follows from it for
// partitions is left to reconcile(). Repeating a decision adds nothing.
namespace millrace::controller {

// Names a new cluster, or checks `cluster.id` against the stored one. A new cluster starts at the newest
// level that its first broker reads, which is `founders_level` at most.
Result<> identify_cluster(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                          int16_t founders_level = metadata::kNewestLevel);

// Fences the broker's earlier process, takes it out of every ISR (and ELR, unless it stopped cleanly), and
// then registers the new one, fenced. `at` is the entry being drafted. No epoch means that the draft is
// full: commit it and call again. A sole replica leads on, under a new leader epoch.
// Refusals add nothing: Errc::wrong_cluster, Errc::unsupported (the metadata level),
// Errc::invalid_config (it was drained), and Errc::duplicate_broker, which lasts only while the id's holder
// with another data folder is not fenced.
Result<std::optional<metadata::BrokerEpoch>> register_broker(Draft& draft, const config::BrokerConfig& config,
                                                             const Registration& registration,
                                                             metadata::LogIndex at);

// Errc::stale_broker_epoch if the broker has registered again since; Errc::not_controller if the image has
// yet to see this registration. The decisions below that take an epoch begin with this.
Result<> check_broker_epoch(const metadata::Image& image, BrokerId broker, metadata::BrokerEpoch epoch);

// A broker that is stopping stays fenced.
Result<> unfence_broker(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch);
Result<> fence_broker(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch);

Result<> begin_shutdown(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch);
// Whether a stopping broker is left only with partitions that have no other replica in sync.
bool has_handed_over(const metadata::Image& image, BrokerId broker);

// To the newest level that every registered broker reads. reconcile() calls it.
void raise_level(Draft& draft);

Result<ProducerIdBlock> allocate_producer_ids(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch);

}  // namespace millrace::controller
