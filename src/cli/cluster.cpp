#include "cli/cluster.h"

#include <millrace/admin.h>

#include "cli/cluster_moves.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/topic_offsets.h"
#include "cli/topic_view.h"
#include "io/network.h"

namespace millrace::cli {
namespace {

constexpr int kUnhealthy = 3;

struct Status {
  // A broker that is down is known only by the replicas that it has.
  struct Broker {
    bool live = false;
    std::optional<std::string> address;
    std::optional<std::string> rack;
    int64_t leaders = 0;
    int64_t replicas = 0;
  };

  ClusterInfo cluster;
  std::map<int32_t, Broker> brokers;
  int64_t topics = 0;
  int64_t partitions = 0;
  Health health;
};

Status status_of(Admin& admin) {
  Status status{.cluster = admin.describe_cluster()};
  for (const ClusterInfo::Broker& broker : status.cluster.brokers) {
    const io::Address address{broker.host, static_cast<uint16_t>(broker.port)};
    status.brokers[broker.id] = {true, address.to_string(), broker.rack};
  }
  for (const TopicInfo& topic : admin.list_topics()) {
    ++status.topics;
    status.partitions += std::ssize(topic.partitions);
    status.health.add(topic);
    for (const TopicInfo::Partition& partition : topic.partitions) {
      if (partition.leader >= 0) ++status.brokers[partition.leader].leaders;
      for (const int32_t replica : partition.replicas) ++status.brokers[replica].replicas;
    }
  }
  return status;
}

std::optional<int64_t> controller_of(const Status& status) {
  return status.cluster.controller < 0 ? std::nullopt : std::optional(status.cluster.controller);
}

void print_as_json(const Status& status) {
  kit::JsonArray brokers;
  for (const auto& [id, broker] : status.brokers) {
    brokers.push_back(kit::JsonObject{{"broker", id},
                                      {"live", broker.live},
                                      {"address", kit::or_null(broker.address)},
                                      {"rack", kit::or_null(broker.rack)},
                                      {"leaders", broker.leaders},
                                      {"replicas", broker.replicas}});
  }
  kit::print_json(kit::JsonObject{{"cluster", status.cluster.id},
                                  {"controller", kit::or_null(controller_of(status))},
                                  {"healthy", status.health.is_good()},
                                  {"topics", status.topics},
                                  {"partitions", status.partitions},
                                  {"under_replicated", status.health.under_replicated},
                                  {"without_leader", status.health.without_leader},
                                  {"brokers", std::move(brokers)}});
}

void print_as_text(const Status& status) {
  kit::Table summary;
  summary.add({"Cluster", status.cluster.id});
  summary.add({"Controller", cell(controller_of(status))});
  summary.add({"Topics", cell(status.topics)});
  summary.add({"Partitions", cell(status.partitions)});
  summary.add({"Health", status.health.text()});
  summary.print();
  kit::say("");
  kit::Table table({"BROKER", "STATE", "ADDRESS", "RACK", "LEADERS", "REPLICAS"});
  for (const auto& [id, broker] : status.brokers) {
    table.add({cell(id), broker.live ? "live" : "down", broker.address.value_or(""), broker.rack.value_or(""),
               cell(broker.leaders), cell(broker.replicas)});
  }
  table.print();
}

}  // namespace

void add_cluster_commands(kit::Command& root) {
  kit::Command& cluster = root.subcommand("cluster", "Look at the cluster, balance it, or drain a broker");
  kit::Command& command = cluster.subcommand("status", "Show the brokers, and the health of the partitions");
  auto& flags = command.keep<kit::ClientFlags>();
  kit::add_client_flags(command, flags);
  command.footer("The exit status is 3 if a partition is under-replicated or has no leader.");
  command.runs([&flags] {
    Admin admin(flags.settings());
    const Status status = status_of(admin);
    flags.json ? print_as_json(status) : print_as_text(status);
    return status.health.is_good() ? kit::kSuccess : kUnhealthy;
  });
  add_move_commands(cluster);
}

}  // namespace millrace::cli
