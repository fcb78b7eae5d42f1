#include <cstdlib>
#include <fstream>

#include <gtest/gtest.h>
#include <unistd.h>

#include "io/real/tls_names.h"
#include "io/real/tls_stream.h"
#include "sim/world.h"
#include "tls_kit.h"

namespace millrace::io::tls {
namespace {

using Role = TlsContext::Role;

template <typename T>
testing::AssertionResult fails(const Result<T>& result, Errc code, std::string_view words) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  if (result.error().code == code && result.error().message.contains(words))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << std::to_underlying(result.error().code) << ": "
                                     << result.error().message;
}

SSL* ssl_of(const Result<TlsSession>& session) {
  return static_cast<TlsStream&>(*session.value().stream).ssl();
}

struct TlsTest : testing::Test {
  Meeting shake(const std::string& host = "localhost") {
    const auto serving = TlsContext::load(server, Role::server).value();
    const auto asking = TlsContext::load(client, Role::client).value();
    return world.wait(meet(*serving, *asking, host));
  }

  // In TLS 1.3 a client learns that it was refused only when it reads.
  static Result<std::string> client_outcome(const Meeting& met) {
    if (!met.client) return fail(met.client.error());
    return read_text(*met.client->stream);
  }

  testing::AssertionResult refused_at_load(std::string_view words) const {
    return fails(TlsContext::load(server, Role::server), Errc::invalid_config, words);
  }

  // A handshake with a peer that sends `bytes`, and may then leave.
  Result<TlsSession> against(Role role, std::string_view bytes, bool leaves) {
    wire = std::make_shared<Wire>();
    (*wire)[0].bytes = to_bytes(as_bytes(bytes));
    (*wire)[0].closed = leaves;
    const auto context = TlsContext::load(role == Role::server ? server : client, role).value();
    auto stream = std::make_unique<WireEnd>(wire, 0);
    return world.wait(role == Role::server ? context->accept(std::move(stream), kPatience)
                                           : context->connect(std::move(stream), "localhost", kPatience));
  }

  sim::SimWorld world;
  std::shared_ptr<Wire> wire;
  Credential root{"root", {.authority = true}};
  Credential broker{"broker",
                    {.issuer = &root, .hosts = "DNS:localhost,DNS:*.example.org,IP:10.0.0.1,IP:::1"}};
  Credential alice{"alice", {.issuer = &root}};
  TlsSettings server{.chain = broker.as_own(), .trusted = root.as_trusted()};
  TlsSettings client{.trusted = root.as_trusted()};
};

TEST_F(TlsTest, PrefersTheNewestVersionAndAes128AndLeavesNothingToResume) {
  for (const bool newest : {true, false}) {
    client.tls_1_3 = newest;
    const Meeting met = shake();
    EXPECT_EQ(client_outcome(met), "");
    EXPECT_STREQ(SSL_get_cipher_name(ssl_of(met.client)),
                 newest ? "TLS_AES_128_GCM_SHA256" : "ECDHE-ECDSA-AES128-GCM-SHA256");
    EXPECT_EQ(SSL_SESSION_is_resumable(SSL_get0_session(ssl_of(met.client))), 0);
    EXPECT_EQ(met.client->peer_subject, "CN=broker");
  }
}

TEST_F(TlsTest, KeepsToTheVersionsAndSuitesThatAreSet) {
  server.cipher_suites = {"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"};
  EXPECT_STREQ(SSL_get_cipher_name(ssl_of(shake().client)), "ECDHE-ECDSA-AES256-GCM-SHA384");
  client.tls_1_2 = false;
  EXPECT_TRUE(fails(shake().server, Errc::tls_failure, "ssl.enabled.protocols"));
  EXPECT_TRUE(fails(shake().client, Errc::tls_failure, "ssl.enabled.protocols"));
  server.cipher_suites = {"TLS_AES_256_GCM_SHA384"};
  client.cipher_suites = {"TLS_CHACHA20_POLY1305_SHA256"};
  EXPECT_TRUE(fails(shake().server, Errc::tls_failure, "no cipher suite"));
  EXPECT_TRUE(fails(shake().client, Errc::tls_failure, "no cipher suite"));
  server.cipher_suites = {"TLS_NO_SUCH"};
  EXPECT_TRUE(refused_at_load("names TLS_NO_SUCH"));
  server.cipher_suites = {"TLS_DH_anon_WITH_AES_128_GCM_SHA256", "TLS_RSA_WITH_NULL_SHA256"};
  EXPECT_TRUE(refused_at_load("no suite"));
}

TEST_F(TlsTest, ChecksTheHost) {
  for (const char* host : {"localhost", "LocalHost.", "a.example.org", "10.0.0.1", "::1"})
    EXPECT_TRUE(shake(host).client) << host;
  for (const char* host :
       {"other", "a.b.example.org", "example.org", ".example.org", "10.0.0.2", "broker", ""})
    EXPECT_TRUE(fails(shake(host).client, Errc::tls_failure, "the host")) << host;
  EXPECT_TRUE(fails(shake("other").client, Errc::tls_failure, "localhost, *.example.org, 10.0.0.1, ::1"));
  EXPECT_TRUE(fails(shake("other").server, Errc::tls_failure, "refused our certificate (CN=broker)"));
  client.verify_host = false;
  EXPECT_TRUE(shake("other").client);
  client.trusted = alice.as_trusted();
  EXPECT_TRUE(
      fails(shake().client, Errc::tls_failure, "(CN=broker) is not trusted: its authority (CN=root)"));
}

TEST_F(TlsTest, AnnouncesANameButNoAddress) {
  EXPECT_STREQ(SSL_get_servername(ssl_of(shake("a.example.org").server), TLSEXT_NAMETYPE_host_name),
               "a.example.org");
  EXPECT_EQ(SSL_get_servername(ssl_of(shake("10.0.0.1").server), TLSEXT_NAMETYPE_host_name), nullptr);
}

TEST_F(TlsTest, AsksForClientCertificatesAsSet) {
  const Credential stranger("mallory", {});
  for (const bool newest : {true, false}) {
    client = {.trusted = root.as_trusted(), .tls_1_3 = newest};
    server.client_auth = ClientAuth::requested;
    EXPECT_EQ(shake().server.value().peer_subject, std::nullopt);
    server.client_auth = ClientAuth::required;
    EXPECT_TRUE(fails(shake().server, Errc::tls_failure, "gave no certificate"));
    EXPECT_TRUE(fails(client_outcome(shake()), Errc::tls_failure, "requires a client certificate"));
    for (const ClientAuth mode : {ClientAuth::requested, ClientAuth::required}) {
      server.client_auth = mode;
      client.chain = alice.as_own();
      EXPECT_EQ(shake().server.value().peer_subject, "CN=alice");
      client.chain = stranger.as_own();
      EXPECT_TRUE(fails(shake().server, Errc::tls_failure, "(CN=mallory) is not trusted"));
      EXPECT_TRUE(fails(client_outcome(shake()), Errc::tls_failure, "refused our certificate (CN=mallory)"));
    }
    server.client_auth = ClientAuth::none;
    EXPECT_EQ(shake().server.value().peer_subject, std::nullopt);
  }
}

TEST_F(TlsTest, NamesWhatIsWrongWithAChain) {
  const Credential lapsed("lapsed", {.issuer = &root, .authority = true, .to_day = -1});
  const Credential twin("root", {.authority = true});
  const auto outcome = [&](const Credential::Options& options) {
    server.chain = Credential("b", options).as_own();
    server.chain.pem += options.issuer != &twin ? options.issuer->certificate_pem() : "";
    return shake().client;
  };
  EXPECT_TRUE(fails(outcome({.issuer = &lapsed}), Errc::tls_failure,
                    "(CN=lapsed) behind its certificate (CN=b) expired on"));
  EXPECT_TRUE(fails(outcome({.issuer = &root, .from_day = 1}), Errc::tls_failure, "is not valid until"));
  EXPECT_TRUE(fails(outcome({.issuer = &twin}), Errc::tls_failure, "did not sign it"));
  EXPECT_TRUE(fails(outcome({.issuer = &alice}), Errc::tls_failure, "(CN=b)"));
}

TEST_F(TlsTest, FindsItsChainInAnyOrderAndTrustsAnIntermediate) {
  const Credential middle("middle", {.issuer = &root, .authority = true});
  const Credential leaf("leaf", {.issuer = &middle});
  server.chain.pem = alice.certificate_pem() + middle.certificate_pem() + leaf.as_own().pem;
  EXPECT_EQ(sk_X509_num(SSL_get_peer_cert_chain(ssl_of(shake().client))), 2);
  client.trusted = middle.as_trusted();
  EXPECT_EQ(shake().client.value().peer_subject, "CN=leaf");
}

TEST_F(TlsTest, NamesAPeerThatDoesNotSpeakTls) {
  using namespace std::string_view_literals;
  EXPECT_TRUE(
      fails(against(Role::server, "\0\0\0\x0a\0\x12"sv, false), Errc::tls_failure, "plaintext Kafka client"));
  EXPECT_TRUE(as_text((*wire)[1].bytes).starts_with("\x15\x03"));
  EXPECT_TRUE(fails(against(Role::server, "GET / HTTP/1.1", false), Errc::tls_failure, "HTTP"));
  EXPECT_TRUE(fails(against(Role::server, "\x16\x09\x09\x09\x09", false), Errc::tls_failure, "not TLS"));
  EXPECT_TRUE(fails(against(Role::server, "", true), Errc::connection_closed, ""));
  EXPECT_TRUE(fails(against(Role::server, "\x16\x03", true), Errc::tls_failure, "left in the middle"));
  EXPECT_TRUE(fails(against(Role::client, "", true), Errc::connection_closed, "plaintext listener"));
  EXPECT_TRUE(fails(against(Role::client, "HTTP/1.1 400", false), Errc::tls_failure, "not TLS"));
  for (const Role role : {Role::server, Role::client}) {
    EXPECT_TRUE(fails(against(role, "", false), Errc::timed_out, "10000 ms"));
    EXPECT_TRUE(fails(against(role, "\x16\x03", false), Errc::timed_out, "10000 ms"));
  }
}

TEST_F(TlsTest, TakesPemWhoseLinesWereJoined) {
  server.chain.pem = broker.certificate_pem() + root.certificate_pem();
  server.key = {.pem = broker.key_pem("secret"), .setting = "key"};
  std::ranges::replace(server.chain.pem, '\n', ' ');
  std::erase(server.key.pem, '\n');
  EXPECT_TRUE(refused_at_load("key holds an encrypted key: set ssl.key.password"));
  server.key.password = "secret";
  EXPECT_TRUE(shake().client);
  server.key_password = "wrong";
  EXPECT_TRUE(refused_at_load("the password does not open"));
}

TEST_F(TlsTest, NamesWhatIsWrongWithItsOwnFiles) {
  const std::string key = broker.key_pem();
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {alice.key_pem() + broker.certificate_pem(),
       "the key in own does not match the certificate (CN=broker)"},
      {Credential("old", {.to_day = -1}).as_own().pem, "(CN=old) in own expired on 2"},
      {key, "own holds no certificate"},
      {broker.certificate_pem(), "own holds no private key"},
      {key.substr(0, 100), "is cut short"},
      {key + "-----BEGIN CERTIFICATE-----AAAA-----END CERTIFICATE-----", "damaged certificate"},
      {"-----BEGIN ", "is cut short"},
      {"words", "is not PEM"},
      {"", "set ssl.keystore.location"}};
  for (const auto& [pem, words] : cases) {
    server.chain.pem = pem;
    EXPECT_TRUE(refused_at_load(words));
    EXPECT_EQ(ERR_peek_error(), 0U);
  }
  server.chain.path = "/no/such/file";
  EXPECT_TRUE(refused_at_load("own (/no/such/file) cannot be read: No such file"));
  server.chain.path = key;
  EXPECT_EQ(TlsContext::load(server, Role::server).error().message, "own takes the name of a file, not PEM");
}

TEST_F(TlsTest, ReloadsWhatHasChangedAndKeepsWhatWorked) {
  std::string path = testing::TempDir() + "millrace-XXXXXX";
  ::close(mkstemp(path.data()));
  std::ofstream(path) << broker.as_own().pem;
  const auto serving = TlsContext::load({.chain = {.path = path}}, Role::server).value();
  const auto asking = TlsContext::load(client, Role::client).value();
  const auto presented = [&] { return world.wait(meet(*serving, *asking)).client.value().peer_subject; };
  EXPECT_EQ(serving->reload(), false);
  std::ofstream(path) << broker.key_pem() << alice.certificate_pem();
  EXPECT_TRUE(fails(serving->reload(), Errc::invalid_config, "does not match"));
  EXPECT_EQ(presented(), "CN=broker");
  std::ofstream(path) << alice.as_own().pem;
  EXPECT_EQ(serving->reload(), true);
  EXPECT_EQ(presented(), "CN=alice");
  EXPECT_EQ(serving->own_subject(), "CN=alice");
  EXPECT_EQ(asking->own_subject(), std::nullopt);
  ::unlink(path.c_str());
}

struct Value {
  const char* type;
  std::string_view bytes;
  int tag = V_ASN1_UTF8STRING;
  bool joins_previous = false;
};

std::string spelled(std::initializer_list<Value> values) {
  const Owned<X509_NAME, X509_NAME_free> name(X509_NAME_new());
  for (const Value& value : values) {
    X509_NAME_add_entry_by_txt(name.get(), value.type, value.tag, as_bytes(value.bytes).data(),
                               static_cast<int>(value.bytes.size()), -1, value.joins_previous ? -1 : 0);
  }
  return spell(name.get());
}

// The expected texts are those of Java 17's X500Principal.getName().
TEST(TlsNames, AreSpelledAsByJava) {
  using namespace std::string_view_literals;
  EXPECT_EQ(spelled({}), "");
  EXPECT_EQ(spelled({{"DC", "org"},
                     {"C", "DE"},
                     {"ST", "s"},
                     {"L", "l"},
                     {"street", "r"},
                     {"O", "o"},
                     {"OU", "u"},
                     {"UID", "7"},
                     {"CN", "Zoë"}}),
            "CN=Zoë,UID=7,OU=u,O=o,STREET=r,L=l,ST=s,C=DE,DC=org");
  EXPECT_EQ(spelled({{"CN", "  a,b+c=d\"e\\f<g>h;i#j k  "}}), R"(CN=\ \ a\,b\+c\=d\"e\\f\<g\>h\;i\#j k\ \ )");
  EXPECT_EQ(spelled({{"CN", "a\0b"sv}}), R"(CN=a\00b)");
  EXPECT_EQ(
      spelled({{"emailAddress", "a@b", V_ASN1_IA5STRING}, {"serialNumber", "12", V_ASN1_PRINTABLESTRING}}),
      "2.5.4.5=#13023132,1.2.840.113549.1.9.1=#1603614062");
  EXPECT_EQ(spelled({{"O", "o"}, {"CN", "a"}, {"OU", "b", V_ASN1_UTF8STRING, true}}), "CN=a+OU=b,O=o");
  EXPECT_EQ(spelled({{"CN", "\0\0\0a"sv, V_ASN1_UNIVERSALSTRING}}), "CN=#1c0400000061");
}

// Java 17 reads these as UTF-8, which gives different names one spelling.
TEST(TlsNames, InOldEncodingsAreDecoded) {
  using namespace std::string_view_literals;
  EXPECT_EQ(spelled({{"CN", "\0Z\0\xeb"sv, V_ASN1_BMPSTRING}, {"O", "\xeb", V_ASN1_T61STRING}}), "O=ë,CN=Zë");
}

}  // namespace
}  // namespace millrace::io::tls
