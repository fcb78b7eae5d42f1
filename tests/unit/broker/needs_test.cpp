// Holds every handler to the needs that it declares.
#include "guarded_fixture.h"
#include "unit/protocol/sample.h"

namespace millrace::sim {
namespace {

using broker::Api;
using broker::Needs;
using protocol::ApiKey;
using security::Operation;
using security::ResourceType;

struct Sample {
  ApiKey key;
  int16_t version;
  Bytes body;
  bool by_operator = false;  // For checks that follow one on the cluster.
};

template <typename Message>
Sample sample_of(const Message& message, int16_t version) {
  return {Message::kApiKey, version, protocol::to_bytes(message, version)};
}

std::vector<Sample> samples_of_every_request() {
  std::vector<Sample> samples;
  protocol::for_each_message([&]<typename Message>(const char*, const Message&) {
    if constexpr (requires { typename Message::Response; }) {
      Message message;
      protocol::Sampler().fill(message);
      samples.push_back(sample_of(message, Message::kMinVersion));
      samples.push_back(sample_of(message, Message::kMaxVersion));
    }
  });
  return samples;
}

// For needs that only a request that makes sense reaches. They leave a group and a transaction to be listed.
std::vector<Sample> samples_with_meaning(GuardedCluster& cluster) {
  using namespace protocol;
  cluster.make_topic("t", {1});
  for (const int8_t type : {kGroupKey, kTransactionKey})
    cluster.ask(1, cluster.root, FindCoordinatorRequest{"id", type}, 1);
  cluster.run_for(std::chrono::seconds(1));
  const auto producer = cluster.ask(1, cluster.root, InitProducerIdRequest{"id", 600'000}, 5);

  const SharedBytes batch = make_batch({.tag = 1, .transactional = true}, 0);
  ProduceRequest produce = produce_request(cluster.id_of("t"), batch, 1, std::chrono::seconds(1));
  produce.transactional_id = "id";
  std::vector<Sample> samples{
      sample_of(produce, kProduceVersion),
      sample_of(FetchRequest{.topics = {{.topic = "t", .partitions = {{}}}}}, 12),
      sample_of(InitProducerIdRequest(), 5),
      sample_of(
          AddPartitionsToTxnRequest{{}, "id", producer.producer_id, producer.producer_epoch, {{"t", {0}}}},
          3),
      sample_of(DescribeTransactionsRequest{{"id"}}, 0),
      sample_of(ListTransactionsRequest(), 0),
      sample_of(ConsumerGroupHeartbeatRequest{.group_id = "g",
                                              .member_id = "m",
                                              .rebalance_timeout_ms = 1000,
                                              .subscribed_topic_names = std::vector<std::string>{"t"},
                                              .topic_partitions =
                                                  std::vector<ConsumerGroupHeartbeatRequest::Topic>()},
                1),
      sample_of(ConsumerGroupDescribeRequest{{"g"}}, 0),
      sample_of(ListGroupsRequest(), 0),
      sample_of(PlanMovesRequest(), 0),
      sample_of(FindCoordinatorRequest{"id", kTransactionKey}, 1),
      sample_of(MetadataRequest{.include_cluster_authorized_operations = true}, 8),
      sample_of(DescribeClusterRequest{.include_cluster_authorized_operations = true}, 0),
      sample_of(create_topic_request("new", {{1}}, {}), kCreateTopicsVersion)};
  for (const int8_t type : std::array<int8_t, 3>{2, 4, 32}) {
    samples.push_back(sample_of(DescribeConfigsRequest{{{type, "none"}}}, 1));
    samples.push_back(sample_of(AlterConfigsRequest{{{type, "none"}}}, 0));
    samples.push_back(sample_of(IncrementalAlterConfigsRequest{{{type, "none"}}}, 0));
  }
  for (Sample sample :
       {sample_of(SteerImportRequest{.action = 1, .topics = {{.name = "t"}}}, 0),
        sample_of(ImportBatchesRequest{.partitions = {{.topic_id = cluster.id_of("t").topic}}}, 0)}) {
    sample.by_operator = true;
    samples.push_back(std::move(sample));
  }
  return samples;
}

// A user with every right but those on the cluster passes each check that guards another, and takes no short
// cut. One with none reaches the checks that follow a denial.
class DeclaredNeeds : public testing::Test {
 protected:
  DeclaredNeeds() {
    for (const ResourceType type : {ResourceType::topic, ResourceType::group, ResourceType::transactional_id})
      cluster.add_acl("ann", type, "*", Operation::all);
    cluster.add_acl("operator", ResourceType::cluster, "kafka-cluster", Operation::alter);
    samples = samples_with_meaning(cluster);
    std::ranges::move(samples_of_every_request(), std::back_inserter(samples));
  }

  void send(const Api& api, const Sample& sample, std::map<ApiKey, Needs>& checked) {
    for (const char* name : {sample.by_operator ? "operator" : "ann", "nobody"}) {
      broker::Client client = GuardedCluster::user(name);
      checked[api.key] |= cluster.handle(1, client, api, sample.version, sample.body).checked;
    }
  }

  std::vector<std::string_view> with_unchecked_needs(const std::vector<Api>& apis) {
    std::map<ApiKey, Needs> checked;
    for (const Sample& sample : samples) {
      const auto api = std::ranges::find(apis, sample.key, &Api::key);
      if (api != apis.end() && api->needs != 0) send(*api, sample, checked);
    }
    std::vector<std::string_view> names;
    for (const Api& api : apis) {
      if (checked[api.key] != api.needs) names.push_back(name(api.key));
    }
    return names;
  }

  GuardedCluster cluster{1, with_authorizer()};
  std::vector<Sample> samples;
};

// If this names a handler that does check, give samples_with_meaning() a request that gets that far.
TEST_F(DeclaredNeeds, AreAllChecked) {
  EXPECT_EQ(with_unchecked_needs(broker::served_apis()), std::vector<std::string_view>());
}

io::Task<protocol::HeartbeatResponse> handle_forgetfully(broker::Request&, protocol::HeartbeatRequest message,
                                                         broker::OnGroup<Operation::read> may_read,
                                                         broker::OnTopic<Operation::read>) {
  static_cast<void>(may_read(message.group_id));
  co_return protocol::HeartbeatResponse();
}

TEST_F(DeclaredNeeds, OneThatIsForgottenIsFound) {
  EXPECT_EQ(with_unchecked_needs({broker::serve<protocol::HeartbeatRequest, handle_forgetfully>()}).size(),
            1U);
}

TEST(Needs, OnlyWhatPrecedesALoginIsOpenToAll) {
  std::vector<ApiKey> open;
  for (const Api& api : broker::served_apis()) {
    if (api.needs == 0 && !api.is_private) open.push_back(api.key);
  }
  EXPECT_EQ(open, (std::vector{ApiKey::sasl_handshake, ApiKey::api_versions, ApiKey::sasl_authenticate}));
}

static_assert(!std::is_constructible_v<broker::OnTopic<Operation::read>, broker::Request*>);
static_assert(!std::is_default_constructible_v<broker::OnCluster<Operation::alter>>);

}  // namespace
}  // namespace millrace::sim
