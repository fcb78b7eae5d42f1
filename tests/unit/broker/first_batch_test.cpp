#include "cluster_fixture.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

TEST(FirstBatch, IsNotOvertakenAfterARefusal) {
  CheckedCluster cluster;
  cluster.create_topic("t", {1, 2}, {{"min.insync.replicas", "2"}});
  ASSERT_EQ(cluster.wait(cluster.produce(1, "t", 11)).error, ErrorCode::none);
  Client client(cluster.client_network(), std::chrono::seconds(5));
  const auto send = [&](Tag tag, int32_t sequence) {
    const SharedBytes batch =
        make_batch({.tag = tag, .producer = ProducerId(7), .sequence = sequence}, cluster.world().wall_ms());
    const auto request = produce_request(cluster.id_of("t"), batch, -1, client.timeout());
    return cluster.wait(client.call(1, request, kProduceVersion))
        .value()
        .body.responses.at(0)
        .partition_responses.at(0)
        .error_code;
  };

  cluster.broker(2).kill();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.state("t").isr.size() == 1; }));
  cluster.run_for(io::Millis(500));
  EXPECT_EQ(send(21, 0), ErrorCode::not_enough_replicas);
  cluster.broker(2).start();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.is_whole(); }));
  cluster.run_for(io::Millis(500));

  EXPECT_EQ(send(22, 1), ErrorCode::out_of_order_sequence_number);
  EXPECT_EQ(send(21, 0), ErrorCode::none);
  EXPECT_EQ(send(22, 1), ErrorCode::none);
  EXPECT_EQ(cluster.replica(1, "t").tags(), (std::vector<Tag>{11, 21, 22}));
}

}  // namespace
}  // namespace millrace::sim
