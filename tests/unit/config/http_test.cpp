#include "config/http.h"

#include "unit/config/support.h"

namespace millrace::config {
namespace {

constexpr std::string_view kSecrets = R"(ssl.keystore.location=/all.p12
ssl.truststore.location=/all.pem
sasl.enabled.mechanisms=SCRAM-SHA-256
listener.name.mutual.ssl.client.auth=required
listener.name.mutual.ssl.truststore.location=/users.pem
listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,MUTUAL:SSL,USERS:SASL_SSL,STAFF:SASL_PLAINTEXT
)";

HttpListener http_of(const std::string& settings) {
  return accepted(file(std::string(kSecrets) + settings)).config.http.value_or(HttpListener());
}

std::string warnings_of(const std::string& settings) {
  std::string all;
  for (const std::string& warning : accepted(file(settings)).warnings) all += warning + '\n';
  return all;
}

TEST(Http, ReadsItsAddress) {
  EXPECT_EQ(http_of("").bind, (io::Address{"127.0.0.1", 9644}));
  EXPECT_TRUE(http_of("").is_default);
  EXPECT_FALSE(http_of("http.listener=127.0.0.1:9644").is_default);
  EXPECT_EQ(http_of("http.listener=HTTP://[::1]:0").bind, (io::Address{"::1", 0}));
  EXPECT_EQ(http_of("http.listener=:80").bind, (io::Address{"", 80}));
  EXPECT_FALSE(accepted(file("http.listener=OFF")).config.http);
  for (const std::string bad :
       {"9644", "::1:80", "host:65536", "host:80/", "ftp://host:1", "https://", "false"})
    EXPECT_TRUE(has(refusal(file("http.listener=" + bad)), "server.properties:1: http.listener must be"))
        << bad;
}

TEST(Http, GivesWayToAKafkaListenerOnlyByDefault) {
  const std::string rival = "listeners=PLAINTEXT://127.0.0.1:9644\n";
  EXPECT_FALSE(accepted(file(rival)).config.http);
  EXPECT_TRUE(has(warnings_of(rival), "HTTP is not served"));
  EXPECT_TRUE(has(refusal(file(rival + "http.listener=127.0.0.1:9644")), "give each its own"));
}

TEST(Http, ObeysAListenerThatAsksForALoginIfThereIsOne) {
  const auto choice = [](const std::string& listeners, const std::string& more = "") {
    return http_of("inter.broker.listener.name=INSIDE\nlisteners=" + listeners + '\n' + more).kafka_listener;
  };
  EXPECT_EQ(choice("INSIDE://:1,MUTUAL://:2,USERS://:3"), "USERS");
  EXPECT_EQ(choice("INSIDE://:1,OUTSIDE://:2,MUTUAL://:3"), "MUTUAL");
  EXPECT_EQ(choice("STAFF://:1,USERS://:2", "inter.broker.listener.name=STAFF"), "USERS");
  EXPECT_EQ(choice("OUTSIDE://:1,INSIDE://:2"), "INSIDE");
  EXPECT_EQ(choice("INSIDE://:1,OUTSIDE://:2",
                   "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
            "OUTSIDE");
  EXPECT_EQ(choice("INSIDE://:1,USERS://:2", "http.kafka.listener=inside"), "INSIDE");
  EXPECT_TRUE(has(refusal(file("http.kafka.listener=USERS")), "which is not in listeners"));
}

TEST(Http, TrustsOnlyTheAuthoritiesOfTheListenerThatItObeys) {
  const io::TlsSettings tls = http_of("http.listener=https://:1\nlisteners=MUTUAL://:2").tls.value();
  EXPECT_EQ(tls.chain.path, "/all.p12");
  EXPECT_EQ(tls.trusted.path, "/users.pem");
  EXPECT_EQ(tls.client_auth, io::ClientAuth::requested);
  EXPECT_EQ(http_of("http.listener=https://:1\nlisteners=USERS://:2").tls.value().client_auth,
            io::ClientAuth::none);
  EXPECT_TRUE(
      has(refusal(file("http.listener=https://:1")), "http.listener uses TLS but has no certificate"));
}

TEST(Http, WarnsOfWhatItLeavesOpen) {
  const std::string sasl = "listeners=SASL_PLAINTEXT://localhost:1\nsasl.enabled.mechanisms=SCRAM-SHA-256\n";
  EXPECT_TRUE(has(warnings_of("http.listener=:80"), "may read and write every topic"));
  EXPECT_TRUE(has(warnings_of(sasl + "http.listener=:80"), "takes passwords from beyond this machine"));
  EXPECT_EQ(warnings_of(sasl + "http.listener=https://:80\nssl.keystore.location=/all.p12"), "");
  EXPECT_EQ(warnings_of(sasl + "http.listener=localhost:80"), "");
  EXPECT_TRUE(has(warnings_of("http.listener=off\nhttp.hosts=a"), "http.hosts has no effect"));
}

}  // namespace
}  // namespace millrace::config
