#include <gtest/gtest.h>

#include "client/settings.h"

namespace millrace::client {
namespace {

using config::Login;
using config::Mechanism;

const std::string kJaas =
    R"(org.apache.kafka.common.security.scram.ScramLoginModule required username="ann" password="hush";)";

Protection under(const std::string& protocol, Settings given) {
  given["security.protocol"] = protocol;
  return ClientSettings::parse(given).value().protection();
}

void expect_error(const Settings& given, std::string_view words) {
  const auto parsed = ClientSettings::parse(given);
  ASSERT_FALSE(parsed) << words;
  const std::string_view message = parsed.error().what();
  EXPECT_TRUE(message.contains(words)) << message;
  EXPECT_FALSE(message.contains("hush")) << message;
}

TEST(Protection, JavasAndLibrdkafkasNamesGiveOneLogin) {
  const Login ann{Mechanism::scram_sha_512, "ann", "hush"};
  EXPECT_EQ(under("sasl_plaintext", {{"sasl.mechanism", "SCRAM-SHA-512"}, {"sasl.jaas.config", kJaas}}).login,
            ann);
  const Settings other{
      {"sasl.mechanisms", "scram-sha-512"}, {"sasl.username", "ann"}, {"sasl.password", "hush"}};
  EXPECT_EQ(under("SASL_SSL", other).login, ann);
}

TEST(Protection, AUsernameWinsOverAFilesLoginModule) {
  const Settings given{{"sasl.jaas.config", kJaas}, {"sasl.username", "bob"}, {"sasl.password", " a\tb "}};
  EXPECT_EQ(under("SASL_SSL", given).login, (Login{Mechanism::scram_sha_256, "bob", " a\tb "}));
}

TEST(Protection, LibrdkafkasFilesAreTaken) {
  const io::TlsSettings tls = under("SSL", {{"ssl.ca.location", "ca.pem"},
                                            {"ssl.certificate.location", "me.pem"},
                                            {"ssl.key.location", "me.key"},
                                            {"ssl.key.password", "hush"}})
                                  .tls.value();
  EXPECT_EQ(tls.trusted.path, "ca.pem");
  EXPECT_EQ(tls.chain.path, "me.pem");
  EXPECT_EQ(tls.key.path, "me.key");
  EXPECT_EQ(tls.key_password, "hush");
  EXPECT_TRUE(tls.verify_host);
}

TEST(Protection, EitherWordTurnsOffTheCheckOfTheHost) {
  for (const char* word : {"", "none"})
    EXPECT_FALSE(under("SSL", {{"ssl.endpoint.identification.algorithm", word}}).tls->verify_host);
}

TEST(Protection, TheProtocolDecidesWhatIsUsed) {
  const Settings both{{"ssl.ca.location", "ca.pem"}, {"sasl.jaas.config", kJaas}};
  EXPECT_EQ(under("PLAINTEXT", both).protocol(), config::SecurityProtocol::plaintext);
  EXPECT_EQ(under("SSL", both).protocol(), config::SecurityProtocol::ssl);
  EXPECT_EQ(under("SASL_PLAINTEXT", both).protocol(), config::SecurityProtocol::sasl_plaintext);
}

TEST(Protection, ErrorsNameTheSettingAndNoSecret) {
  const std::pair<std::string, std::string> sasl("security.protocol", "SASL_SSL");
  const std::pair<std::string, std::string> ssl("security.protocol", "SSL");
  expect_error({{"sasl.password", "hush"}}, "sasl.password needs security.protocol");
  expect_error({{"ssl.ca.location", "ca.pem"}}, "ssl.ca.location needs security.protocol=SSL");
  expect_error({sasl}, "sasl.username and sasl.password");
  expect_error({sasl, {"sasl.password", "hush"}, {"sasl.jaas.config", kJaas}}, "sasl.username");
  expect_error({sasl, {"sasl.jaas.config", "Module required password=\"hush"}}, "sasl.jaas.config");
  expect_error({sasl, {"sasl.mechanism", "PLAIN"}, {"sasl.mechanisms", "SCRAM-SHA-256"}}, "differ");
  expect_error({sasl, {"sasl.mechanism", "GSSAPI"}}, "sasl.mechanism must be one of PLAIN");
  expect_error({ssl, {"ssl.ca.location", "a"}, {"ssl.truststore.location", "b"}}, "keep one");
  expect_error({ssl, {"+hush", ""}, {"-----end", "PRIVATE KEY-----"}}, "needs a backslash");
  expect_error({ssl, {"ssl.key.location", "a"}}, "needs ssl.certificate.location");
  expect_error({ssl, {"ssl.key.location", "-----BEGIN PRIVATE KEY-----\nhush"}},
               "ssl.key.location must not hold PEM");
  expect_error({ssl, {"ssl.ca.location", "-----BEGIN PRIVATE KEY----- hush"}}, "ssl.ca.location must");
}

}  // namespace
}  // namespace millrace::client
