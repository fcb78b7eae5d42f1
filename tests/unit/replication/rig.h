#pragma once

#include <array>
#include <string>

#include <gtest/gtest.h>

#include "metadata/image_builder.h"
#include "records/builder.h"
#include "replication/fetch.h"
#include "sim/world.h"

namespace millrace::replication {

// Brokers 1 to 3 with one partition, and no controller or network: the test says who leads and who fetches.
class Rig : public testing::Test, public controller::LeaderLink {
 protected:
  static constexpr int kA = 1, kB = 2, kC = 3;

  struct Asked {
    controller::IsrChange change;
    io::Promise<std::vector<Result<metadata::Partition>>> promise;
  };

  Rig();

  // Starts the next leader epoch. Only the brokers in `told` hear of it.
  void elect(int leader, const std::vector<int>& isr, const std::vector<int>& told = {kA, kB, kC});
  void set_isr(const std::vector<int>& isr);
  void change(const metadata::Record& record);
  void tell(const std::vector<int>& brokers);
  void restart(int broker);

  Partition& replica(int broker) { return *node(broker).replicas->share(id); }
  // One record whose value is `value`; with a sequence, from producer 7.
  io::Future<Result<Appended>> produce(int broker, std::string_view value, Acks acks = Acks::all,
                                       int sequence = -1);
  std::string values(int broker);

  FetchPlan plan_of(int follower);
  FetchOutcome read(int broker, FetchPlan plan);
  // One round of what a fetcher does. Returns whether the follower had to cut its log.
  bool pull(int follower, int leader);
  void catch_up(int follower, int leader);

  io::Future<std::vector<Result<metadata::Partition>>> alter_isr(
      std::vector<controller::IsrChange> changes) override;
  metadata::BrokerEpoch broker_epoch() const override { return metadata::BrokerEpoch(1); }
  io::Instant last_contact() const override { return controller_lost_at.value_or(world.now()); }

  struct Node {
    config::BrokerConfig config;
    std::unique_ptr<Replicas> replicas;
    Replicas* all = nullptr;
  };
  Node& node(int broker) { return nodes_.at(broker - 1); }

  sim::SimWorld world;
  PartitionId id{world.uuid(), 0};
  metadata::Partition state;
  metadata::Image image;
  std::vector<Asked> asked;
  std::optional<io::Instant> controller_lost_at;

 private:
  std::array<Node, 3> nodes_;
};

SharedBytes bytes_of(const io::Payload& payload);

}  // namespace millrace::replication
