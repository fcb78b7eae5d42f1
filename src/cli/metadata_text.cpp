#include "cli/metadata_text.h"

#include "base/log.h"
#include "cli/access_text.h"
#include "io/network.h"

namespace millrace::cli {
namespace {

using metadata::to_numbers;

std::string quoted(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fmt::format("\"{}\"", log::printable(escaped));
}

std::string name_of(BrokerId id) { return id.valid() ? fmt::to_string(id.value) : "none"; }

std::string list(std::string_view key, const std::vector<BrokerId>& brokers) {
  return fmt::format(" {}={}", key, fmt::join(to_numbers(brokers), ","));
}

std::string describe(const metadata::Configs& configs) {
  std::string text;
  for (const auto& [name, value] : configs)
    text += fmt::format("  setting {}={}\n", quoted(name), quoted(value));
  return text;
}

std::string_view name_of(metadata::Duty duty) {
  if (duty == metadata::Duty::draining) return "draining";
  return duty == metadata::Duty::newcomer ? "newcomer" : "balancing";
}

std::string describe(const metadata::Import& state) {
  std::string text =
      fmt::format("  import source={} compacts={} producer_ceiling={} shared_producers_below={}",
                  quoted(state.source), state.compacts, state.producer_ceiling, state.shared_producers_below);
  if (!state.is_open()) text += fmt::format(" own_epoch={} partitions={}", state.own_epoch, state.partitions);
  return text + "\n";
}

std::string describe(const metadata::Broker& broker, metadata::Duty duty) {
  const char* state = broker.fenced ? "fenced" : broker.stopping ? "stopping" : "live";
  std::string text = fmt::format("broker {} state={} epoch={} levels={}-{}", broker.id, state, broker.epoch,
                                 broker.oldest_level, broker.newest_level);
  if (duty != metadata::Duty::none) text += fmt::format(" duty={}", name_of(duty));
  if (broker.rack) text += " rack=" + quoted(*broker.rack);
  for (const metadata::Endpoint& endpoint : broker.endpoints) {
    text += " listener=" +
            quoted(endpoint.listener + "://" + io::Address{endpoint.host, endpoint.port}.to_string());
  }
  return text + "\n";
}

std::string describe(const metadata::Partition& partition, size_t index) {
  std::string text = fmt::format("  partition {} leader={}{}{}", index, name_of(partition.leader),
                                 list("replicas", partition.replicas), list("isr", partition.isr));
  if (!partition.elr.empty()) text += list("elr", partition.elr);
  if (!partition.last_known_elr.empty()) text += list("last_known_elr", partition.last_known_elr);
  if (!partition.adding.empty()) text += list("adding", partition.adding);
  if (!partition.removing.empty()) text += list("removing", partition.removing);
  return text + fmt::format(" min_isr={} leader_epoch={} partition_epoch={}\n", partition.min_isr,
                            partition.leader_epoch, partition.partition_epoch);
}

}  // namespace

std::string describe_metadata(const metadata::View& view, const metadata::Claim& claim) {
  const metadata::Image& image = *view.image;
  std::string text =
      fmt::format("cluster {} level={} entry={} next_producer_id={}\n", quoted(image.cluster_id()),
                  image.level(), view.position.index, image.next_producer_id());
  if (claim.epoch.valid())
    text += fmt::format("controller {} epoch={}\n", name_of(claim.controller), claim.epoch);
  for (const auto& [id, broker] : image.brokers()) text += describe(broker, image.duty(id));
  for (const auto& [id, retirement] : image.retirements()) {
    text += fmt::format("unregistered {} epoch={} drained={}\n", id, retirement.epoch,
                        retirement.data_folder.valid());
  }
  for (const auto& [id, configs] : image.all_broker_configs()) {
    text += fmt::format("broker-settings {}\n{}", id.valid() ? name_of(id) : "default", describe(configs));
  }
  for (const auto& group : image.configured_groups()) {
    text += fmt::format("group-settings {}\n{}", quoted(group->id), describe(group->configs));
  }
  text += describe_access(*image.access());
  for (const metadata::TopicPtr& topic : image.topics()) {
    text += fmt::format("topic {} id={} partitions={}\n{}", topic->name, topic->id.to_string(),
                        topic->partitions.size(), describe(topic->configs));
    if (topic->imported) text += describe(*topic->imported);
    for (size_t index = 0; index < topic->partitions.size(); ++index)
      text += describe(topic->partitions[index], index);
  }
  return text;
}

std::string summarise_metadata(const metadata::View& view) {
  const metadata::Image& image = *view.image;
  return fmt::format("cluster {} at entry {} (brokers: {}, topics: {}, partitions: {})",
                     quoted(image.cluster_id()), view.position.index, image.brokers().size(),
                     image.topics().size(), image.partition_count());
}

}  // namespace millrace::cli
