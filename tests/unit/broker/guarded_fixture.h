#pragma once

#include "broker/api/request.h"
#include "broker/broker.h"
#include "cluster_fixture.h"
#include "protocol/create_acls.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {

// The brokers log in to each other as a user who has no rights.
inline std::vector<std::string> with_authorizer() {
  return {"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
          "super.users=User:root",
          "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT",
          "inter.broker.listener.name=PLAINTEXT",
          "sasl.enabled.mechanisms=PLAIN",
          "sasl.mechanism.inter.broker.protocol=PLAIN",
          ("listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain."
           "PlainLoginModule "
           R"(required username="broker" password="secret" user_broker="secret";)")};
}

// A cluster whose handlers a test calls as any user, with no login.
class GuardedCluster : public CheckedCluster {
 public:
  struct Handled {
    Bytes body;
    broker::Needs checked = 0;
  };

  GuardedCluster(int32_t brokers, std::vector<std::string> settings)
      : CheckedCluster({.brokers = brokers, .settings = with_common(std::move(settings))}) {}

  static broker::Client user(const std::string& name) {
    return {{.principal = "User:" + name}, "PLAINTEXT", {"b1", kBrokerPort}, {"10.0.0.1", 1234}};
  }

  Handled handle(int32_t id, broker::Client& client, const broker::Api& api, int16_t version, ByteView body) {
    broker::Shard& shard = *broker(id).broker()->node().shards.front();
    broker::Request request{shard, client, version, 1, "test", SharedBytes::copy_of(body)};
    std::optional<io::Outgoing> reply;
    io::Scope scope;
    shard.loop().post([&] { scope.spawn(run_handler(api, request, reply)); });
    EXPECT_TRUE(run_until([&] { return reply.has_value(); })) << name(api.key);
    // After the size, the correlation id and, if it is flexible, the header's tags.
    const ByteView bytes = reply.value().bytes;
    const size_t header = std::min<size_t>(version >= api.first_flexible_version ? 9 : 8, bytes.size());
    return {millrace::to_bytes(bytes.subspan(header)), request.checked};
  }

  template <typename Message>
  Message::Response ask(int32_t id, broker::Client& client, const Message& message, int16_t version) {
    const Handled handled = handle(id, client, *broker::find_api(std::to_underlying(Message::kApiKey)),
                                   version, protocol::to_bytes(message, version));
    return protocol::decode<typename Message::Response>(handled.body, version).value();
  }

  void add_acl(const std::string& name, security::ResourceType type, const std::string& resource,
               security::Operation operation, security::Permission permission = security::Permission::allow) {
    const protocol::CreateAclsRequest message{{{.resource_type = std::to_underlying(type),
                                                .resource_name = resource,
                                                .principal = "User:" + name,
                                                .host = "*",
                                                .operation = std::to_underlying(operation),
                                                .permission_type = std::to_underlying(permission)}}};
    ASSERT_EQ(ask(controller(), root, message, 3).results.at(0).error_code, protocol::ErrorCode::none);
    run_for(std::chrono::seconds(1));
  }

  void make_topic(const std::string& name, const std::vector<int32_t>& replicas) {
    const auto created =
        ask(controller(), root, create_topic_request(name, {replicas}, {}), kCreateTopicsVersion);
    ASSERT_EQ(created.topics.at(0).error_code, protocol::ErrorCode::none);
    run_for(std::chrono::seconds(1));
  }

  broker::Client root = user("root");

 private:
  static std::vector<std::string> with_common(std::vector<std::string> settings) {
    settings.insert(settings.end(),
                    {"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"});
    return settings;
  }

  static io::Task<> run_handler(const broker::Api& api, broker::Request& request,
                                std::optional<io::Outgoing>& reply) {
    reply = co_await api.run(request, request.frame.view());
  }
};

}  // namespace millrace::sim
