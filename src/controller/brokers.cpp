#include "controller/brokers.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "controller/duties.h"
#include "controller/items.h"
#include "controller/partition_edits.h"
#include "controller/partition_rules.h"

namespace millrace::controller {
namespace {

using metadata::Broker;
using metadata::BrokerEpoch;
using metadata::Image;
using metadata::Partition;
using metadata::Topic;

constexpr size_t kMaxRegistrationBytes = size_t{16} * 1024;

Broker to_broker(const Registration& registration) {
  return {.id = registration.id,
          .epoch = {},
          .incarnation = registration.incarnation,
          .endpoints = registration.endpoints,
          .rack = registration.rack,
          .oldest_level = registration.oldest_level,
          .newest_level = registration.newest_level,
          .fenced = true,
          .data_folder = registration.data_folder};
}

Result<> check_admissible(const Image& image, const Registration& registration) {
  const BrokerId id = registration.id;
  Bytes encoded;
  metadata::encode_records(std::vector<metadata::Record>{metadata::BrokerRecord{to_broker(registration)}},
                           encoded);
  if (!id.valid() || encoded.size() > kMaxRegistrationBytes) {
    return fail(Errc::invalid_request,
                "A broker needs an id of 0 or more, and at most {} bytes of listeners and rack.",
                kMaxRegistrationBytes);
  }
  if (!registration.cluster_id.empty() && registration.cluster_id != image.cluster_id()) {
    return fail(Errc::wrong_cluster,
                "The data folder of broker {} belongs to cluster {}, and this is cluster {}: correct "
                "zookeeper.connect or log.dirs.",
                id, in_quotes(registration.cluster_id), in_quotes(image.cluster_id()));
  }
  if (image.level() < registration.oldest_level || image.level() > registration.newest_level) {
    return fail(Errc::unsupported,
                "The cluster's metadata is at level {}, and broker {} reads {} to {}: run another version of "
                "Millrace.",
                image.level(), id, registration.oldest_level, registration.newest_level);
  }
  const Broker* holder = image.find_broker(id);
  if (holder != nullptr && !holder->fenced && holder->data_folder != registration.data_folder) {
    return fail(Errc::duplicate_broker,
                "Broker {} is running already, with another data folder: give each broker its own broker.id.",
                id);
  }
  return check_not_retired(image, id, registration.data_folder);
}

// False if the draft filled up first.
bool remove_memberships(Draft& draft, const config::BrokerConfig& config, const Registration& registration,
                        std::optional<Loss> loss) {
  const BrokerId id = registration.id;
  PartitionEdits edits(draft, config);
  const bool complete =
      each_partition(edits.image(), [&](const Topic& topic, int32_t index, const Partition& partition) {
        const bool sole_leader = partition.replicas.size() == 1 && partition.leader == id;
        if (sole_leader || !contains(partition.replicas, id)) return true;
        Partition next = partition;
        if (std::ranges::binary_search(registration.vanished, PartitionId{topic.id, index})) {
          distrust(next, id, Loss::everything);
        } else if (loss) {
          distrust(next, id, *loss);
        }
        return edits.put(topic, index, std::move(next));
      });
  edits.finish();
  return complete;
}

std::optional<Loss> loss_since(const Broker& earlier, const Registration& registration) {
  if (earlier.data_folder != registration.data_folder) return Loss::everything;
  if (earlier.epoch != registration.clean_epoch) return Loss::unsynced_writes;
  return std::nullopt;
}

template <typename Edit>
Result<> change_broker(Draft& draft, BrokerId id, BrokerEpoch epoch, std::string_view event, Edit edit) {
  MILLRACE_TRY(check_broker_epoch(draft.image(), id, epoch));
  Broker next = *draft.image().find_broker(id);
  edit(next);
  if (next == *draft.image().find_broker(id)) return {};
  draft.add(metadata::BrokerRecord{std::move(next)});
  draft.set_needs_reconcile(true);
  // A cluster of one has no news in this.
  if (draft.image().brokers().size() > 1) draft.report(fmt::format("broker {} {}", id, event));
  return {};
}

}  // namespace

Result<> identify_cluster(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                          int16_t founders_level) {
  const std::string& stored = draft.image().cluster_id();
  if (stored.empty()) {
    draft.add(metadata::ClusterRecord{config.cluster_id.value_or(random.uuid().to_string()),
                                      std::clamp<int16_t>(founders_level, 1, metadata::kNewestLevel)});
  } else if (config.cluster_id && *config.cluster_id != stored) {
    return fail(
        Errc::invalid_config,
        "{0} belongs to cluster {1}, but cluster.id is {2}: set cluster.id={1} or leave it out, or set "
        "log.dirs to another folder",
        config.log_dir, stored, *config.cluster_id);
  }
  return {};
}

Result<std::optional<BrokerEpoch>> register_broker(Draft& draft, const config::BrokerConfig& config,
                                                   const Registration& registration, metadata::LogIndex at) {
  MILLRACE_TRY(check_admissible(draft.image(), registration));
  Broker broker = to_broker(registration);
  broker.epoch = BrokerEpoch(at.value);
  const bool is_new = draft.image().find_broker(broker.id) == nullptr;
  if (const metadata::Retirement* retirement = draft.image().find_retirement(broker.id))
    broker.epoch = std::max(broker.epoch, retirement->epoch + 1);
  if (const Broker* found = draft.image().find_broker(broker.id)) {
    if (found->incarnation.valid() && found->incarnation == broker.incarnation) return found->epoch;
    const Broker earlier = *found;
    MILLRACE_TRY(fence_broker(draft, earlier.id, earlier.epoch));
    if (!remove_memberships(draft, config, registration, loss_since(earlier, registration)))
      return std::nullopt;
    draft.add(metadata::RestartRecord{broker.id});
    broker.epoch = std::max(broker.epoch, earlier.epoch + 1);
  }
  draft.add(metadata::BrokerRecord{broker});
  if (is_new) welcome(draft, config, broker.id);
  draft.set_needs_reconcile(true);
  return broker.epoch;
}

Result<> check_broker_epoch(const Image& image, BrokerId broker, BrokerEpoch epoch) {
  if (const metadata::Retirement* retirement = image.find_retirement(broker);
      retirement != nullptr && retirement->epoch >= epoch) {
    return fail(Errc::stale_broker_epoch, "Broker {} was unregistered.", broker);
  }
  const Broker* registered = image.find_broker(broker);
  if (registered == nullptr || registered->epoch < epoch) {
    return fail(Errc::not_controller, "This controller has not seen broker {} register with epoch {}.",
                broker, epoch);
  }
  if (registered->epoch == epoch) return {};
  return fail(Errc::stale_broker_epoch, "Broker {} has registered again since epoch {}.", broker, epoch);
}

Result<> unfence_broker(Draft& draft, BrokerId broker, BrokerEpoch epoch) {
  return change_broker(draft, broker, epoch, "is up",
                       [](Broker& next) { next.fenced = next.fenced && next.stopping; });
}

Result<> fence_broker(Draft& draft, BrokerId broker, BrokerEpoch epoch) {
  return change_broker(draft, broker, epoch, "is fenced", [](Broker& next) { next.fenced = true; });
}

Result<> begin_shutdown(Draft& draft, BrokerId broker, BrokerEpoch epoch) {
  return change_broker(draft, broker, epoch, "is stopping", [](Broker& next) { next.stopping = true; });
}

bool has_handed_over(const Image& image, BrokerId broker) {
  return each_partition(image, [&](const Topic& /*topic*/, int32_t /*index*/, const Partition& partition) {
    return partition.isr.size() == 1 || !contains(partition.isr, broker);
  });
}

void raise_level(Draft& draft) {
  if (draft.image().brokers().empty()) return;
  int16_t level = metadata::kNewestLevel;
  for (const auto& [id, broker] : draft.image().brokers()) level = std::min(level, broker.newest_level);
  if (level <= draft.image().level()) return;
  draft.add(metadata::ClusterRecord{draft.image().cluster_id(), level});
  draft.report(fmt::format("raised the metadata level to {}", level));
}

Result<ProducerIdBlock> allocate_producer_ids(Draft& draft, BrokerId broker, BrokerEpoch epoch) {
  MILLRACE_TRY(check_broker_epoch(draft.image(), broker, epoch));
  const ProducerId first = draft.image().next_producer_id();
  if (first.value > std::numeric_limits<int64_t>::max() - kProducerIdBlockSize) {
    return fail(Errc::policy_violation, "Every producer id has been used.");
  }
  draft.add(metadata::ProducerIdsRecord{broker, epoch, first + kProducerIdBlockSize});
  return ProducerIdBlock{first, kProducerIdBlockSize};
}

}  // namespace millrace::controller
