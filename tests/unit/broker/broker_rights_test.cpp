// What brokers may do without ACLs, what clients may not, and how denials are remembered and logged.
#include "guarded_fixture.h"
#include "protocol/add_partitions_to_txn.h"
#include "protocol/describe_transactions.h"
#include "protocol/end_txn.h"
#include "protocol/fetch.h"
#include "protocol/find_coordinator.h"
#include "protocol/init_producer_id.h"
#include "protocol/metadata.h"
#include "protocol/offset_for_leader_epoch.h"
#include "protocol/write_txn_markers.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using namespace protocol;
using security::Operation;
using security::ResourceType;

// Topic "t" is led by broker 1.
struct Asker {
  GuardedCluster& cluster;
  broker::Client client;

  ErrorCode marker(bool commits) {
    const WriteTxnMarkersRequest message{{{7, 0, commits, {{"missing", {0}}}}}};
    return cluster.ask(1, client, message, 1).markers.at(0).topics.at(0).partitions.at(0).error_code;
  }
  ErrorCode verification() { return cluster.ask(1, client, AddPartitionsToTxnRequest(), 4).error_code; }
  ErrorCode fetch(int32_t replica_id, const std::string& topic = "t") {
    const FetchRequest message{.replica_id = replica_id, .topics = {{.topic = topic, .partitions = {{}}}}};
    return cluster.ask(1, client, message, 12).responses.at(0).partitions.at(0).error_code;
  }
  ErrorCode epoch_end() {
    const OffsetForLeaderEpochRequest message{.topics = {{"t", {{}}}}};
    return cluster.ask(1, client, message, 3).topics.at(0).partitions.at(0).error_code;
  }
};

constexpr ErrorCode kMarkerAdmitted = ErrorCode::unknown_topic_or_partition;

TEST(BrokerRights, AClusterWorksWithNoAclForItsBrokers) {
  GuardedCluster cluster(3, with_authorizer());
  cluster.ask(1, cluster.root, FindCoordinatorRequest{"id", kTransactionKey}, 1);
  cluster.run_for(2s);
  const int32_t home = cluster.leader(std::string(metadata::kTransactionsTopic));
  const int32_t leader = home % 3 + 1;
  cluster.make_topic("t", {leader, home});

  // The leader asks the coordinator, the follower copies, and the coordinator sends a marker.
  const auto producer = cluster.ask(home, cluster.root, InitProducerIdRequest{"id", 60'000}, 5);
  const SharedBytes batch = make_batch({.tag = 1,
                                        .producer = ProducerId(producer.producer_id),
                                        .sequence = 0,
                                        .producer_epoch = producer.producer_epoch,
                                        .transactional = true},
                                       cluster.world().wall_ms());
  ProduceRequest produce = produce_request(cluster.id_of("t"), batch, -1, 5s);
  produce.transactional_id = "id";
  EXPECT_EQ(cluster.ask(leader, cluster.root, produce, kProduceVersion)
                .responses.at(0)
                .partition_responses.at(0)
                .error_code,
            ErrorCode::none);
  cluster.ask(home, cluster.root, EndTxnRequest{"id", producer.producer_id, producer.producer_epoch, true},
              5);
  cluster.run_for(2s);
  EXPECT_EQ(cluster.ask(home, cluster.root, DescribeTransactionsRequest{{"id"}}, 0)
                .transaction_states.at(0)
                .transaction_state,
            "CompleteCommit");
  EXPECT_EQ(cluster.logged("denied"), 0U);
}

TEST(BrokerRights, AProvenBrokerNeedsNoAclForWhatBrokersDo) {
  GuardedCluster cluster(1, with_authorizer());
  cluster.make_topic("t", {1});
  Asker peer{cluster, GuardedCluster::user("broker")};
  EXPECT_EQ(peer.marker(true), ErrorCode::cluster_authorization_failed);
  EXPECT_EQ(peer.verification(), ErrorCode::cluster_authorization_failed);
  EXPECT_EQ(peer.epoch_end(), ErrorCode::topic_authorization_failed);

  peer.client.is_broker = true;
  EXPECT_EQ(peer.marker(true), kMarkerAdmitted);
  EXPECT_EQ(peer.verification(), ErrorCode::none);
  EXPECT_EQ(peer.epoch_end(), ErrorCode::none);
  EXPECT_EQ(peer.fetch(-1), ErrorCode::topic_authorization_failed);
}

TEST(BrokerRights, ALoginAloneClosesTheBrokersRequestsToClients) {
  GuardedCluster cluster(
      1, {"listeners=PLAINTEXT://b1:9092,SASL_PLAINTEXT://b1:9093", "sasl.enabled.mechanisms=SCRAM-SHA-256"});
  cluster.make_topic("t", {1});
  Asker ann{cluster, GuardedCluster::user("ann")};
  EXPECT_EQ(ann.marker(true), ErrorCode::cluster_authorization_failed);
  EXPECT_EQ(ann.marker(false), kMarkerAdmitted);
  EXPECT_EQ(ann.verification(), ErrorCode::cluster_authorization_failed);
  EXPECT_EQ(ann.fetch(2), ErrorCode::topic_authorization_failed);
  EXPECT_EQ(ann.fetch(-1), ErrorCode::none);
  EXPECT_EQ(cluster.logged("only brokers may send it"), 3U);
}

TEST(Denials, AreLoggedOnceForAClientThatRetriesAndNotForLists) {
  GuardedCluster cluster(1, with_authorizer());
  cluster.make_topic("t", {1});
  Asker ann{cluster, GuardedCluster::user("ann")};
  EXPECT_TRUE(cluster.ask(1, ann.client, MetadataRequest{.topics = std::nullopt}, 12).topics.empty());
  EXPECT_EQ(cluster.logged("denied"), 0U);

  for (int attempt = 0; attempt < 3; ++attempt)
    EXPECT_EQ(ann.fetch(-1), ErrorCode::topic_authorization_failed);
  EXPECT_EQ(cluster.logged(
                R"(denied Read on Topic "t" to User:ann from 10.0.0.1:1234, for Fetch: no ACL allows it)"),
            1U);

  cluster.add_acl("ann", ResourceType::topic, "t", Operation::read);
  EXPECT_EQ(ann.fetch(-1), ErrorCode::none);
  cluster.add_acl("*", ResourceType::topic, "*", Operation::all, security::Permission::deny);
  EXPECT_EQ(ann.fetch(-1), ErrorCode::topic_authorization_failed);
  EXPECT_EQ(cluster.logged("for Fetch: by the ACL"), 1U);
}

TEST(Denials, OfManyNamesNeitherFloodTheLogNorChangeAVerdict) {
  GuardedCluster cluster(1, with_authorizer());
  cluster.make_topic("t", {1});
  cluster.add_acl("ann", ResourceType::topic, "t", Operation::read);
  Asker ann{cluster, GuardedCluster::user("ann")};
  for (int number = 0; number < 500; ++number) {
    ASSERT_EQ(ann.fetch(-1, std::string(number + 2, 't')), ErrorCode::topic_authorization_failed);
    ASSERT_EQ(ann.fetch(-1), ErrorCode::none);
  }
  EXPECT_LT(cluster.logged("denied"), 2U * io::LogLimiter::kBurst);
}

}  // namespace
}  // namespace millrace::sim
