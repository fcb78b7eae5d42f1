#include "controller/duties.h"

#include <algorithm>

#include "controller/partition_edits.h"

namespace millrace::controller {
namespace {

using metadata::Broker;
using metadata::Duty;
using metadata::Image;
using metadata::Partition;
using metadata::Topic;

std::unexpected<Error> not_registered(BrokerId broker) {
  return fail(Errc::not_found, "Broker {} is not registered.", broker);
}

// A dead broker of an older version would otherwise hold back the very level that can remove it.
Result<> reach_level(Draft& draft, BrokerId leaving) {
  const Image& image = draft.image();
  if (image.level() >= metadata::kBalancingLevel) return {};
  for (const auto& [id, broker] : image.brokers()) {
    if (broker.newest_level >= metadata::kBalancingLevel || (id == leaving && broker.fenced)) continue;
    return fail(Errc::policy_violation,
                "This needs metadata level {}, and broker {} reads up to {}: upgrade it.",
                metadata::kBalancingLevel, id, broker.newest_level);
  }
  draft.add(metadata::ClusterRecord{image.cluster_id(), metadata::kBalancingLevel});
  draft.report(fmt::format("raised the metadata level to {}", metadata::kBalancingLevel));
  draft.set_needs_reconcile(true);
  return {};
}

Result<> check_others_stay(const Image& image, BrokerId broker) {
  if (image.staying_brokers() > (image.is_draining(broker) ? 0U : 1U)) return {};
  return fail(Errc::policy_violation, "No broker but {} would stay in the cluster: add one first.", broker);
}

Result<> check_can_leave(const Image& image, BrokerId broker, const Topic& topic, int32_t index) {
  const Partition& partition = *topic.find_partition(index);
  if (!contains(partition.replicas, broker)) return {};
  const Replicas target = target_of(partition);
  const size_t others = image.staying_brokers() - 1;
  if (!metadata::is_internal_topic(topic.name) && contains(target, broker) && target.size() > others) {
    return fail(
        Errc::invalid_replication_factor,
        "Topic '{0}' has {1} replicas, and only {2} brokers would stay: add a broker, or run `millrace "
        "topic alter {0} --replicas {2}`.",
        topic.name, target.size(), others);
  }
  if (image.is_live(broker) || image.is_live(partition.leader)) return {};
  if (without(partition.replicas, partition.adding) == Replicas{broker}) {
    return fail(
        Errc::policy_violation,
        "Broker {} is down and has the only replica of {}-{}, whose records would be lost: start it, or "
        "delete the topic.",
        broker, topic.name, index);
  }
  if (without(partition.elr, {broker}).empty() &&
      contains(joined(partition.elr, partition.last_known_elr), broker)) {
    return fail(
        Errc::policy_violation,
        "Broker {} is down and may have records of {}-{} that no other replica has: start it, or give "
        "them up with `kafka-leader-election.sh --election-type unclean`.",
        broker, topic.name, index);
  }
  return {};
}

void retire(Draft& draft, BrokerId id, bool bars_folder) {
  const Broker& broker = *draft.image().find_broker(id);
  draft.add(metadata::RetirementRecord{id, {{broker.epoch, bars_folder ? broker.data_folder : Uuid()}}});
  draft.report(fmt::format("unregistered broker {}", id));
  // It may have held the level back.
  draft.set_needs_reconcile(true);
}

}  // namespace

void welcome(Draft& draft, const config::BrokerConfig& config, BrokerId broker) {
  const Image& image = draft.image();
  if (config.auto_replica_balance_enable && image.level() >= metadata::kBalancingLevel &&
      image.partition_count() > 0) {
    draft.add(metadata::DutyRecord{broker, Duty::newcomer});
  }
}

Result<> begin_balance(Draft& draft) {
  std::vector<metadata::Record> records;
  for (const auto& [id, broker] : draft.image().brokers()) {
    const Duty duty = draft.image().duty(id);
    if (duty == Duty::draining || duty == Duty::balancing) continue;
    if (!broker.eligible()) {
      return fail(Errc::policy_violation,
                  "Broker {0} is down: start it, or run `millrace cluster drain {0}`.", id);
    }
    records.emplace_back(metadata::DutyRecord{id, Duty::balancing});
  }
  // A single node has nothing to balance, and nobody who would say so.
  if (records.empty() || draft.image().brokers().size() == 1) return {};
  MILLRACE_TRY(reach_level(draft, BrokerId()));
  draft.add(records);
  draft.report("balancing the cluster");
  return {};
}

bool end_balance(Draft& draft, std::string_view event) {
  std::vector<metadata::Record> records;
  for (const auto& [id, duty] : draft.image().duties()) {
    if (is_receiving(duty)) records.emplace_back(metadata::DutyRecord{id, Duty::none});
  }
  if (records.empty()) return false;
  draft.add(records);
  draft.report(std::string(event));
  return true;
}

Result<> begin_drain(Draft& draft, BrokerId broker) {
  const Image& image = draft.image();
  if (image.is_draining(broker) || image.find_retirement(broker) != nullptr) return {};
  if (image.find_broker(broker) == nullptr) return not_registered(broker);
  MILLRACE_TRY(check_others_stay(image, broker));
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (int32_t index = 0; index < std::ssize(topic->partitions); ++index)
      MILLRACE_TRY(check_can_leave(image, broker, *topic, index));
  }
  MILLRACE_TRY(reach_level(draft, broker));
  draft.add(metadata::DutyRecord{broker, Duty::draining});
  draft.report(fmt::format("draining broker {}", broker));
  return {};
}

bool cancel_drain(Draft& draft, const config::BrokerConfig& config, BrokerId broker) {
  if (draft.image().find_retirement(broker) != nullptr) {
    draft.add(metadata::RetirementRecord{broker, std::nullopt});
    draft.report(fmt::format("broker {} may register again", broker));
    return true;
  }
  if (!draft.image().is_draining(broker)) return false;
  draft.add(metadata::DutyRecord{broker, Duty::none});
  welcome(draft, config, broker);
  draft.report(fmt::format("no longer draining broker {}", broker));
  // The internal topics may grow again.
  draft.set_needs_reconcile(true);
  return true;
}

void finish_drain(Draft& draft, BrokerId broker) {
  if (draft.image().is_draining(broker) && replicas_on(draft.image(), broker) == 0)
    retire(draft, broker, /*bars_folder=*/true);
}

size_t replicas_on(const Image& image, BrokerId broker) {
  size_t count = 0;
  each_partition(image, [&](const Topic& /*topic*/, int32_t /*index*/, const Partition& partition) {
    count += contains(partition.replicas, broker) ? 1 : 0;
    return true;
  });
  return count;
}

Result<> unregister_broker(Draft& draft, BrokerId broker) {
  const Image& image = draft.image();
  if (image.find_broker(broker) == nullptr) return not_registered(broker);
  if (const size_t held = replicas_on(image, broker); held > 0) {
    return fail(
        Errc::invalid_request,
        "Broker {0} still holds replicas ({1}): `millrace cluster drain {0}` moves them and unregisters it.",
        broker, held);
  }
  if (image.is_live(broker) || image.is_draining(broker)) return begin_drain(draft, broker);
  MILLRACE_TRY(check_others_stay(image, broker));
  MILLRACE_TRY(reach_level(draft, broker));
  retire(draft, broker, /*bars_folder=*/false);
  return {};
}

Result<> check_not_retired(const Image& image, BrokerId broker, const Uuid& data_folder) {
  const metadata::Retirement* retirement = image.find_retirement(broker);
  if (retirement == nullptr || !data_folder.valid() || retirement->data_folder != data_folder) return {};
  return fail(Errc::invalid_config,
              "Broker {0} was drained and unregistered. To bring it back, run `millrace cluster drain {0} "
              "--cancel`, or give it an empty data folder.",
              broker);
}

}  // namespace millrace::controller
