#include "controller/brokers.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace millrace::controller {

Result<> identify_cluster(Draft& draft, const config::BrokerConfig& config, io::Random& random) {
  const std::string& stored = draft.image().cluster_id();
  if (stored.empty()) {
    draft.add(metadata::ClusterRecord{config.cluster_id.value_or(random.uuid().to_string()),
                                      metadata::kNewestLevel});
  } else if (config.cluster_id && *config.cluster_id != stored) {
    return fail(
        Errc::invalid_config,
        "{0} belongs to cluster {1}, but cluster.id is {2}: set cluster.id={1} or leave it out, or set "
        "log.dirs to another folder",
        config.log_dir, stored, *config.cluster_id);
  }
  return {};
}

metadata::BrokerEpoch register_broker(Draft& draft, Registration registration, Uuid incarnation,
                                      metadata::LogIndex at) {
  metadata::BrokerEpoch epoch(at.value);
  if (const metadata::Broker* earlier = draft.image().find_broker(registration.id)) {
    epoch = std::max(epoch, earlier->epoch + 1);
  }
  std::vector<metadata::Record> records;
  for (const metadata::TopicPtr& topic : draft.image().topics()) {
    for (int32_t index = 0; index < std::ssize(topic->partitions); ++index) {
      metadata::Partition partition = *topic->find_partition(index);
      if (partition.leader != registration.id) continue;
      partition.leader_epoch = partition.leader_epoch + 1;
      partition.partition_epoch = partition.partition_epoch + 1;
      records.emplace_back(metadata::PartitionRecord{{topic->id, index}, std::move(partition)});
    }
  }
  // Last, so that no prefix of the records shows the new process with an old leader epoch.
  records.emplace_back(metadata::BrokerRecord{{.id = registration.id,
                                               .epoch = epoch,
                                               .incarnation = incarnation,
                                               .endpoints = std::move(registration.endpoints),
                                               .rack = std::move(registration.rack)}});
  draft.add(records);
  return epoch;
}

Result<ProducerIdBlock> allocate_producer_ids(Draft& draft, BrokerId broker, metadata::BrokerEpoch epoch) {
  const metadata::Broker* registered = draft.image().find_broker(broker);
  if (registered == nullptr || registered->epoch != epoch) {
    return fail(Errc::invalid_request, "Broker {} is not registered with epoch {}.", broker, epoch);
  }
  const ProducerId first = draft.image().next_producer_id();
  if (first.value > std::numeric_limits<int64_t>::max() - kProducerIdBlockSize) {
    return fail(Errc::policy_violation, "Every producer id has been used.");
  }
  draft.add(metadata::ProducerIdsRecord{broker, epoch, first + kProducerIdBlockSize});
  return ProducerIdBlock{first, kProducerIdBlockSize};
}

}  // namespace millrace::controller
