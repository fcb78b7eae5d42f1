#include "config/rows.h"
#include "config/text.h"

namespace millrace::config::rows {
namespace {

using B = BrokerConfig;

Setting with_reach(Reach reach, Setting row) {
  row.reach = reach;
  return row;
}

// A key that is pasted here by mistake would be described.
Domain file() {
  return {.shape = "the path of a file", .accepts_item = [](std::string_view path) { return !is_pem(path); }};
}

Domain store_type() { return one_of({"PEM", "PKCS12", "JKS", "JCEKS"}); }

Domain digest() {
  Domain domain = secret("user:password");
  domain.accepts_item = [](std::string_view text) {
    const size_t colon = text.find(':');
    return colon != 0 && colon != std::string_view::npos && colon + 1 != text.size();
  };
  return domain;
}

std::vector<Setting> tls_rows() {
  constexpr const char* kType =
      "Only checked: a store's bytes tell its format. JKS and JCEKS must be converted.";
  auto rows = blank_is_unset({
      broker("ssl.keystore.location", file(), kNone,
             "The listener's key and certificate chain, as PEM or PKCS#12."),
      broker("ssl.keystore.type", store_type(), kNone, kType),
      broker("ssl.keystore.password", secret("a password"), kNone, "The password of a PKCS#12 key store."),
      broker("ssl.key.password", secret("a password"), kNone, "The password of the key, if it has its own."),
      broker("ssl.keystore.key", secret("PEM"), kNone, "The key itself, instead of a file."),
      broker("ssl.keystore.certificate.chain", secret("PEM"), kNone,
             "The certificate and its issuers, with ssl.keystore.key."),
      broker("ssl.truststore.location", file(), kNone,
             "The authorities that sign the certificates of clients and other brokers, as PEM or PKCS#12. "
             "Without any, the system's."),
      broker("ssl.truststore.type", store_type(), kNone, kType),
      broker("ssl.truststore.password", secret("a password"), kNone,
             "The password of a PKCS#12 trust store."),
      broker("ssl.truststore.certificates", secret("PEM"), kNone,
             "The authorities themselves, instead of a file."),
      broker("ssl.client.auth", one_of({"none", "requested", "required"}), "none",
             "Whether clients show a certificate. A SASL_SSL listener takes it only with its own prefix."),
      broker("ssl.enabled.protocols", list("a list of TLSv1.2, TLSv1.3"), "TLSv1.2,TLSv1.3",
             "The versions of TLS that are spoken. Older ones are skipped with a warning."),
      broker("ssl.protocol", {.shape = "TLSv1.2 or TLSv1.3"}, "TLSv1.3",
             "The newest version that is spoken."),
      broker("ssl.cipher.suites", list("a list of IANA names"), kNone, "The only cipher suites to use."),
      broker("ssl.principal.mapping.rules", {.shape = "a list of rules"}, "DEFAULT",
             "How the subject of a client's certificate becomes a user's name."),
  });
  rows.push_back(broker("ssl.endpoint.identification.algorithm", {.shape = "https, or empty"}, "https",
                        "Whether another broker's certificate must name the host at which it is reached."));
  for (Setting& row : rows) row.reach = Reach::listener;
  rows.push_back(broker("ssl.reload.interval.ms", int32(1), "10000",
                        "How often the files of keys and certificates are read again. Millrace's own.",
                        store<&B::ssl_reload_interval_ms>));
  return rows;
}

std::vector<Setting> login_rows() {
  return blank_is_unset({
      with_reach(Reach::listener,
                 broker("sasl.enabled.mechanisms", list("a list of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
                        kNone, "How clients may log in. A SASL listener needs it.")),
      with_reach(
          Reach::mechanism,
          broker("sasl.jaas.config", secret("one JAAS login module"), kNone,
                 "For PLAIN, the users, each as `user_NAME=\"PASSWORD\"`. On the inter-broker listener, "
                 "also the `username` and `password` that this broker logs in with.")),
      with_reach(Reach::mechanism,
                 broker("connections.max.reauth.ms", int64(0), "0",
                        "How long a login lasts before the client must repeat it; 0 is for ever. If a "
                        "listener's mechanisms differ in this, the shortest holds for all.")),
      broker(
          "sasl.mechanism.inter.broker.protocol", {.shape = "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"}, kNone,
          "How brokers log in to each other. Without it, the first that the inter-broker listener enables."),
      broker("security.inter.broker.protocol", one_of({"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}),
             kNone, "Chooses the inter-broker listener by its protocol."),
      broker("sasl.initial.users", secret("a list of SCRAM-SHA-256=[name=...,password=...]"), kNone,
             "SCRAM users to make in a cluster that has never had any, spelled as for `kafka-storage.sh "
             "--add-scram`. Millrace's own."),
      broker("connection.failed.authentication.delay.ms", int32(0), "100",
             "How long the answer to a failed login is held back.",
             store<&B::connection_failed_authentication_delay_ms>),
      broker("sasl.server.max.receive.size", int32(1), "524288", "The largest request before a login.",
             store<&B::sasl_server_max_receive_size>),
  });
}

std::vector<Setting> access_rows() {
  return blank_is_unset({
      broker("authorizer.class.name",
             one_of({"acl", "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                     "kafka.security.authorizer.AclAuthorizer"}),
             kNone, "With any of these, ACLs are enforced.",
             [](B& config, const Value&) { config.authorizer = true; }),
      broker("super.users", {.shape = "User:name;User:name..."}, kNone, "Users whom no ACL restricts."),
      broker("allow.everyone.if.no.acl.found", boolean(), "false",
             "Whether a resource that no ACL names is open to all.",
             store<&B::allow_everyone_if_no_acl_found>),
      broker("zookeeper.digest", digest(), kNone,
             "What the broker logs in to ZooKeeper with; the same on all brokers. Millrace's own.",
             store<&B::zookeeper_digest>),
      broker("zookeeper.set.acl", boolean(), "false",
             "Whether the cluster's znodes, old and new, are kept for the user of zookeeper.digest alone.",
             store<&B::zookeeper_set_acl>),
  });
}

}  // namespace

std::vector<Setting> security_rows() {
  std::vector<Setting> rows;
  for (const auto& part : {tls_rows(), login_rows(), access_rows()})
    rows.insert(rows.end(), part.begin(), part.end());
  return rows;
}

}  // namespace millrace::config::rows
