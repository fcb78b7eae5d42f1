#include "config/credentials.h"

#include "config/initial_users.h"
#include "unit/config/support.h"

namespace millrace::config {
namespace {

TEST(Jaas, ReadsQuotesEscapesAndComments) {
  const auto module = parse_jaas(R"( a.B REQUIRED /* note */ bare=x-1 spaced = "a b;c=d" // note
      single='say "hi"' escaped="\"\\\t\101\q" "user_a b"="é" empty=""
    ; )")
                          .value();
  EXPECT_EQ(module.name, "a.B");
  EXPECT_EQ(module.options, (Settings{{"bare", "x-1"},
                                      {"spaced", "a b;c=d"},
                                      {"single", "say \"hi\""},
                                      {"escaped", "\"\\\tAq"},
                                      {"user_a b", "é"},
                                      {"empty", ""}}));
}

TEST(Jaas, NamesAFaultWithoutQuotingIt) {
  for (const auto& [text, cause] : Settings{{"hunter2", "does not begin"},
                                            {"a.B password=hunter2;", "does not begin"},
                                            {"a.B required password=\"hunter2\"", "semicolon"},
                                            {"a.B required a=b password=\"hunter2;", "option number 2"},
                                            {"a.B required password=a hunter2;", "option number 2"},
                                            {"a.B required password=\"hunter2\\", "option number 1"},
                                            {"a.B required; hunter2 required;", "goes on"}}) {
    const std::string message = refusal(parse_jaas(text));
    EXPECT_TRUE(has(message, cause)) << text;
    EXPECT_FALSE(has(message, "hunter2"));
  }
}

TEST(Login, NeedsAKnownMechanismAndModuleAndBothParts) {
  EXPECT_EQ(
      parse_login("scram-sha-512", "shaded.ScramLoginModule required username=ann password='x';").value(),
      (Login{Mechanism::scram_sha_512, "ann", "x"}));
  EXPECT_TRUE(has(refusal(parse_login("GSSAPI", "")), "does not serve; use PLAIN"));
  EXPECT_TRUE(has(refusal(parse_login("PLAIN", "a.Krb5LoginModule required;")), "plain.PlainLoginModule"));
  EXPECT_TRUE(has(refusal(parse_login("PLAIN", "PlainLoginModule required username=a;")), "password="));
  EXPECT_TRUE(
      has(refusal(parse_login("SCRAM-SHA-256", "ScramLoginModule required tokenauth=true;")), "tokens"));
}

TEST(InitialUsers, TakeKafkasSpellingWithAnySeparator) {
  EXPECT_EQ(parse_initial_users(R"(SCRAM-SHA-256=[name=ann,password=a=b],SCRAM-SHA-512=[name=ann,password=y];
                                   scram-sha-256 = [ password = "x,] y" , name = bob ] )")
                .value(),
            (std::vector<Login>{{Mechanism::scram_sha_256, "ann", "a=b"},
                                {Mechanism::scram_sha_512, "ann", "y"},
                                {Mechanism::scram_sha_256, "bob", "x,] y"}}));
  for (const char* bad :
       {"ann:hunter2", "PLAIN=[name=a,password=hunter2]", "SCRAM-SHA-256=[password=hunter2]",
        "SCRAM-SHA-256=[name=a,password=hunter2", "SCRAM-SHA-256=[name=a,password=x,hunter2]",
        "SCRAM-SHA-256=[name=a,password=x]hunter2]", "SCRAM-SHA-256=[name=a,salt=hunter2]",
        "SCRAM-SHA-256=[name=a,password=x] SCRAM-SHA-256=[name=a,password=hunter2]"}) {
    const std::string message = refusal(parse_initial_users(bad));
    EXPECT_TRUE(has(message, "sasl.initial.users")) << bad;
    EXPECT_FALSE(has(message, "hunter2"));
  }
}

TEST(Tls, ReadsFilesOrPemAndVersions) {
  EXPECT_EQ(parse_tls({}).value(), io::TlsSettings{});
  EXPECT_EQ(parse_tls({{"ssl.keystore.key", "K"},
                       {"ssl.keystore.certificate.chain", "C"},
                       {"ssl.key.password", "1"},
                       {"ssl.truststore.location", "/t"},
                       {"ssl.truststore.password", "2"},
                       {"ssl.truststore.type", "pkcs12"},
                       {"ssl.enabled.protocols", "TLSv1.1, TLSv1.3"},
                       {"ssl.cipher.suites", "A, B"},
                       {"ssl.endpoint.identification.algorithm", ""}})
                .value(),
            (io::TlsSettings{.chain = {.pem = "C", .setting = "ssl.keystore.certificate.chain"},
                             .key = {.pem = "K", .setting = "ssl.keystore.key"},
                             .key_password = "1",
                             .trusted = {.path = "/t", .password = "2", .setting = "ssl.truststore.location"},
                             .tls_1_2 = false,
                             .cipher_suites = {"A", "B"},
                             .verify_host = false}));
  EXPECT_FALSE(parse_tls({{"ssl.protocol", "TLSv1.2"}}).value().tls_1_3);
}

TEST(Tls, RefusesContradictions) {
  const auto refused = [](const Settings& settings) { return refusal(parse_tls(settings)); };
  EXPECT_TRUE(has(refused({{"ssl.keystore.key", "K"}}), "ssl.keystore.key needs"));
  EXPECT_TRUE(has(refused({{"ssl.keystore.certificate.chain", "C"}}), "needs ssl.keystore.key"));
  EXPECT_TRUE(
      has(refused({{"ssl.truststore.certificates", "C"}, {"ssl.truststore.location", "/t"}}), "both set"));
  EXPECT_TRUE(has(refused({{"ssl.keystore.location", "-----BEGIN"}}), "must name a file"));
  EXPECT_TRUE(has(refused({{"ssl.keystore.type", "PKCS11"}}), "PEM or PKCS12"));
  EXPECT_TRUE(has(refused({{"ssl.enabled.protocols", "TLSv1"}}), "a list with TLSv1.2"));
  EXPECT_TRUE(
      has(refused({{"ssl.enabled.protocols", "TLSv1.3"}, {"ssl.protocol", "TLSv1.2"}}), "leaves out"));
  EXPECT_TRUE(has(refused({{"ssl.endpoint.identification.algorithm", "false"}}), "https, or empty"));
}

}  // namespace
}  // namespace millrace::config
