#include <fmt/format.h>

#include "config/alter.h"
#include "config/describe.h"
#include "unit/config/support.h"

namespace millrace::config {
namespace {

// Every secret has hunter2 in it.
constexpr std::string_view kSecured = R"(zookeeper.connect=zk
zookeeper.digest=brokers:hunter2
zookeeper.set.acl=true
listeners=SASL_SSL://:9093,SSL://:9094,INSIDE://:9095
listener.security.protocol.map=INSIDE:SASL_PLAINTEXT
security.inter.broker.protocol=SASL_PLAINTEXT
ssl.keystore.location=/all.p12
ssl.keystore.password=hunter2
ssl.truststore.location=/ca.pem
listener.name.ssl.ssl.client.auth=required
listener.name.ssl.ssl.keystore.location=/own.p12
listener.name.ssl.ssl.principal.mapping.rules=RULE:^CN=(.*?),.*$/$1/L,DEFAULT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  user_ann="hunter2 a" user_bob="hunter2 b";
listener.name.inside.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.inside.scram-sha-512.sasl.jaas.config=ScramLoginModule required username="broker" password="hunter2";
sasl.initial.users=SCRAM-SHA-512=[name=broker,password=hunter2]
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:broker; User:CN=admin,O=Acme
)";

Sources secured(std::string_view more = "") { return file(std::string(kSecured).append(more)); }

std::string only_warning(const Sources& sources) {
  const Warnings warnings = accepted(sources).warnings;
  return warnings.size() == 1 ? warnings[0] : fmt::format("{} warnings", warnings.size());
}

TEST(Security, EachListenerGetsItsOwn) {
  const auto [config, warnings] = accepted(secured());
  EXPECT_EQ(warnings, Warnings{});
  ASSERT_EQ(config.listeners.size(), 3);
  const io::TlsSource trusted{.path = "/ca.pem", .setting = "ssl.truststore.location"};
  EXPECT_EQ(
      config.listeners[0].security,
      (ListenerSecurity{.tls = io::TlsSettings{.chain = {"/all.p12", "", "hunter2", "ssl.keystore.location"},
                                               .trusted = trusted},
                        .sasl = SaslSettings{{Mechanism::plain, Mechanism::scram_sha_256},
                                             {{"ann", "hunter2 a"}, {"bob", "hunter2 b"}}}}));
  EXPECT_EQ(config.listeners[1].security,
            (ListenerSecurity{.tls = io::TlsSettings{.chain = {"/own.p12", "", "hunter2",
                                                               "listener.name.ssl.ssl.keystore.location"},
                                                     .trusted = trusted,
                                                     .client_auth = io::ClientAuth::required},
                              .principal_mapping_rules = "RULE:^CN=(.*?),.*$/$1/L,DEFAULT"}));
  EXPECT_EQ(config.listeners[2].security,
            (ListenerSecurity{.sasl = SaslSettings{{Mechanism::scram_sha_512}}}));
  const Login broker{Mechanism::scram_sha_512, "broker", "hunter2"};
  EXPECT_EQ(config.inter_broker_listener_name, "INSIDE");
  EXPECT_EQ(config.inter_broker_login, broker);
  EXPECT_EQ(config.initial_users, std::vector{broker});
  EXPECT_EQ(config.super_users, (std::vector<std::string>{"User:broker", "User:CN=admin,O=Acme"}));
  EXPECT_TRUE(config.authorizer && config.zookeeper_set_acl && !config.allow_everyone_if_no_acl_found);
  EXPECT_EQ(config.zookeeper_digest, "brokers:hunter2");
}

TEST(Security, APrefixMayBeSpelledAsVariablesSpellIt) {
  for (const std::string_view prefix :
       {"SASL_SSL_SCRAM_SHA_256", "SASL__SSL_SCRAM___SHA___256", "SASL_SSL"}) {
    Sources sources = secured("listener.name.SASL_SSL.SCRAM-SHA-256.connections.max.reauth.ms=9\n");
    sources.environment = {fmt::format("KAFKA_LISTENER_NAME_{}_CONNECTIONS_MAX_REAUTH_MS=7", prefix),
                           "KAFKA_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH=required"};
    sources.overrides = {"listener.name.sasl_ssl.ssl.client.auth=requested"};
    const auto [config, warnings] = accepted(sources);
    EXPECT_EQ(warnings, Warnings{});
    EXPECT_EQ(config.listeners.at(0).security.sasl->max_reauth_ms, 7) << prefix;
    EXPECT_EQ(config.listeners.at(0).security.tls->client_auth, io::ClientAuth::requested);
    EXPECT_EQ(config.listeners.at(2).security.sasl->max_reauth_ms, 0);
  }
}

TEST(Security, SaslSslAsksForCertificatesOnlyByItsOwnPrefix) {
  const Sources sources = secured("ssl.client.auth=required");
  EXPECT_EQ(accepted(sources).config.listeners.at(0).security.tls->client_auth, io::ClientAuth::none);
  EXPECT_TRUE(has(only_warning(sources), "set listener.name.sasl_ssl.ssl.client.auth"));
}

TEST(Security, BlankValuesAreUnset) {
  const auto [config, warnings] = accepted(file(
      "authorizer.class.name=\nssl.client.auth=\nsasl.jaas.config=\nmax.connections=\nzookeeper.digest="));
  EXPECT_EQ(warnings, Warnings{});
  EXPECT_FALSE(config.authorizer || config.zookeeper_digest);
}

TEST(Security, WhatCannotWorkIsRefusedWithItsLine) {
  const std::string plain = "listener.name.sasl_ssl.plain.sasl.jaas.config=";
  const std::string own = "listener.name.inside.scram-sha-512.sasl.jaas.config=";
  for (const auto& [line, cause] : Settings{
           {"sasl.enabled.mechanisms=PLAIN,GSSAPI", "'GSSAPI', which Millrace does not serve"},
           {"sasl.mechanism.inter.broker.protocol=OAUTHBEARER", "does not serve"},
           {"sasl.mechanism.inter.broker.protocol=PLAIN", "which listener INSIDE lacks"},
           {plain + "PlainLoginModule required user_a=hunter2", "plain.sasl.jaas.config does not end"},
           {plain + "PlainLoginModule required username=a password=hunter2;", "has no users"},
           {plain + "PlainLoginModule required user_a='';", "no password"},
           {plain + "ScramLoginModule required;", "not for PLAIN"},
           {own + "ScramLoginModule required;", "has no login"},
           {own + "ScramLoginModule required username=hunter2;", "needs username"},
           {"listener.name.ssl.ssl.keystore.key=hunter2", "listener.name.ssl.ssl.keystore.key needs"},
           {"listener.name.ssl.ssl.client.auth=true", "listener.name.ssl.ssl.client.auth must be one of"},
           {"ssl.keystore.location=-----BEGIN hunter2", "the path of a file"},
           {"listener.name.inside.plain.sasl.server.callback.handler.class=a.B", "remove it"},
           {"principal.builder.class=a.B", "ssl.principal.mapping.rules"},
           {"authorizer.class.name=a.B", "one of acl"},
           {"super.users=admin", "User:name"},
           {"sasl.initial.users=ann:hunter2", "SCRAM-SHA-256=["},
           {"zookeeper.digest=hunter2", "user:password"},
           {plain + "PlainLoginModule required user_a='hunter2\xE9';", "is not UTF-8"},
           {"inter.broker.listener.name=SSL\nsecurity.inter.broker.protocol=SASL_SSL", "remove one"}}) {
    const std::string message = refusal(secured(line));
    EXPECT_TRUE(has(message, line.contains('\n') ? "server.properties:22: " : "server.properties:21: "));
    EXPECT_TRUE(has(message, cause));
    EXPECT_FALSE(has(message, "hunter2"));
  }
}

TEST(Security, WhatIsLeftOpenOrDoesNothingIsWarnedOf) {
  for (const auto& [lines, warning] : Settings{
           {"listener.name.ssl.ssl.client.auth=requested", "listener SSL is reachable beyond this machine"},
           {"listeners=SASL_SSL://:1,SSL://:2,INSIDE://:3,PLAINTEXT://10.0.0.1:4", "acts as User:ANONYMOUS"},
           {"ssl.truststore.location=", "any authority that this system trusts"},
           {"ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", "before TLSv1.2"},
           {"listener.name.sal_ssl.ssl.client.auth=required", "names no listener"},
           {"listener.name.inside.ssl.client.auth=required", "lack that protocol"},
           {"listener.name.inside.plain.sasl.jaas.config=x", "lack that protocol"},
           {"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=ScramLoginModule required user_a=b;",
            "sasl.initial.users"},
           {"super.users=User:a,User:b", "semicolons"},
           {"super.users=", "first ACL"},
           {"zookeeper.set.acl=false", "anyone who reaches ZooKeeper"}}) {
    EXPECT_TRUE(has(only_warning(secured(lines)), warning)) << lines;
  }
  const Warnings of_file =
      accepted({.environment = {"KAFKA_OPTS=-Djava.security.auth.login.config=/j"}}).warnings;
  EXPECT_TRUE(has(of_file.back(), "KAFKA_OPTS names a JAAS file"));
  EXPECT_TRUE(has(only_warning(file("listeners=PLAINTEXT://127.0.0.1.example:1")), "beyond this machine"));
}

TEST(Security, AClusterWithAnAuthorizerNeedsBrokersToLogIn) {
  const std::string open =
      "listeners=SASL_SSL://:1,SSL://:2,INSIDE://:3,PLAINTEXT://[::1]:4\nsecurity.inter.broker.protocol=\n";
  const std::string message = refusal(secured(open));
  EXPECT_TRUE(has(message, "set inter.broker.listener.name"));
  EXPECT_TRUE(has(message, "add User:ANONYMOUS to super.users"));
  for (const char* consent :
       {"super.users=User:ann;User:ANONYMOUS", "authorizer.class.name=\nsuper.users="}) {
    EXPECT_TRUE(has(only_warning(secured(open + consent)), "brokers reach each other on listener PLAINTEXT"));
  }
  EXPECT_TRUE(load(secured(open + "inter.broker.listener.name=SSL")));
  EXPECT_TRUE(load(secured(open + "zookeeper.connect=")));
}

TEST(Security, NoSecretIsDescribedOrStored) {
  const BrokerConfig config = accepted(secured()).config;
  size_t secrets_set = 0;
  for (const Description& each : describe_broker(config, {{}, {}})) {
    EXPECT_FALSE(has(each.value.value_or(""), "hunter2")) << each.name;
    for (const Synonym& synonym : each.synonyms)
      EXPECT_EQ(synonym.value.has_value(), !each.sensitive) << each.name;
    EXPECT_EQ(each.sensitive, each.type == Type::password);
    if (!each.sensitive) continue;
    EXPECT_FALSE(each.value);
    secrets_set += each.source == Source::static_broker ? 1 : 0;
    const Settings change{{std::string(each.name), "a:hunter2"}};
    EXPECT_FALSE(has(refusal(validate_dynamic_broker_settings(change), Errc::invalid_request), "hunter2"));
    EXPECT_FALSE(validate_dynamic_broker_settings(change) || validate_topic_settings(change));
  }
  EXPECT_EQ(secrets_set, 5);
}

// A lost line break, quote or backslash moves secrets into other places.
TEST(Security, NoSlipOfOneCharacterPrintsASecret) {
  for (size_t at = 0; at < kSecured.size(); ++at) {
    if (!std::string_view("\n\\\"=;[], ").contains(kSecured[at])) continue;
    for (const char* instead : {"", "\n", "\\\n"}) {
      const auto loaded = load(file(std::string(kSecured).replace(at, 1, instead)));
      for (const std::string& message : loaded ? loaded->warnings : Warnings{loaded.error().message}) {
        EXPECT_FALSE(has(message, "hunter2")) << message;
      }
    }
  }
}

TEST(Security, AToolKeepsNodesPrivateIfItHasALogin) {
  const auto login = load_zookeeper_login({.environment = {"KAFKA_ZOOKEEPER_DIGEST=a:b", "KAFKA_NODE_ID=x"}});
  EXPECT_TRUE(login && login->digest == "a:b" && login->set_acl);
  EXPECT_FALSE(load_zookeeper_login(file("zookeeper.digest=a:b\nzookeeper.set.acl=false")).value().set_acl);
  EXPECT_FALSE(load_zookeeper_login({}).value().set_acl);
  EXPECT_TRUE(has(refusal(load_zookeeper_login(file("zookeeper.set.acl=true"))), "zookeeper.digest="));
}

TEST(Limits, EachNumberReachesItsOwnField) {
  const auto c =
      accepted(file("max.connections=1\nlistener.name.plaintext.max.connections=2\n"
                    "max.connections.per.ip=3\nconnections.max.login.ms=4\nconnections.max.stall.ms=5\n"
                    "queued.max.request.bytes=6000000000\nmax.partitions=7\nmax.groups=8\n"
                    "max.transactional.ids=9\nmax.producer.ids.per.partition=10\nquota.window.num=11\n"
                    "quota.window.size.seconds=12\nsasl.server.max.receive.size=13\n"
                    "connection.failed.authentication.delay.ms=14\nssl.reload.interval.ms=15"))
          .config;
  EXPECT_EQ((std::vector<int64_t>{
                c.max_connections, c.listeners.at(0).max_connections, c.max_connections_per_ip,
                c.connections_max_login_ms, c.connections_max_stall_ms, c.queued_max_request_bytes,
                c.max_partitions, c.max_groups, c.max_transactional_ids, c.max_producer_ids_per_partition,
                c.quota_window_num, c.quota_window_size_seconds, c.sasl_server_max_receive_size,
                c.connection_failed_authentication_delay_ms, c.ssl_reload_interval_ms}),
            (std::vector<int64_t>{1, 2, 3, 4, 5, 6000000000, 7, 8, 9, 10, 11, 12, 13, 14, 15}));
}

TEST(Limits, AddressesAreSpelledAsPeersAre) {
  const std::string name = "max.connections.per.ip.overrides=";
  EXPECT_EQ(
      accepted(file(name + "10.0.0.1:1, localhost:2, [2001:DB8:0:0:1:0:0:1]:3, 1:0:2:3:4:5:6:07:4, fe80:::0"))
          .config.max_connections_per_ip_overrides,
      (std::map<std::string, int32_t>{{"10.0.0.1", 1},
                                      {"127.0.0.1", 2},
                                      {"::1", 2},
                                      {"2001:db8::1:0:0:1", 3},
                                      {"1:0:2:3:4:5:6:7", 4},
                                      {"fe80::", 0}}));
  for (const char* bad : {"host:1", "10.0.0.1", "10.0.0.1:-1", "10.0.0.256:1", "10.0.0.:1", "10.0.0.0/8:1",
                          "::1", "1::2::3:1", ":1"}) {
    EXPECT_TRUE(has(refusal(file(name + bad)), "address:count")) << bad;
  }
  EXPECT_TRUE(has(refusal(file("max.connections.per.ip=0")), "nobody could connect"));
}

}  // namespace
}  // namespace millrace::config
