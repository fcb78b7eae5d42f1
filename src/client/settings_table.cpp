#include "client/settings_table.h"

namespace millrace::client {
namespace {

using config::Domain;
using config::Type;

Domain from(int64_t min, int64_t max = INT32_MAX) { return {.type = Type::int64, .min = min, .max = max}; }
Domain one_of(std::vector<std::string_view> choices) { return {.choices = std::move(choices)}; }
Domain text() { return {.shape = "text on one line"}; }
Domain boolean() { return {.type = Type::boolean}; }

// Java's programs must name these. The ones that leave bytes as they are say what this library does.
Domain untouched(std::string_view bytes, std::string_view string) { return one_of({bytes, string}); }

std::vector<Setting> common_settings() {
  return {
      {"bootstrap.servers",
       "all",
       "127.0.0.1:9092",
       {.type = Type::list, .shape = "a list of HOST:PORT"},
       "The first brokers to ask. The port is 9092 if left out."},
      {"client.id", "all", "millrace", text(), "The name that brokers log."},
      {"default.api.timeout.ms", "all", "60000", from(1), "The time for a call, retries included."},
      {"request.timeout.ms", "all", "30000", from(1),
       "The time for a reply, before the connection is dropped."},
      {"socket.connection.setup.timeout.ms", "all", "10000", from(1), "The time to connect and log in."},
      {"retry.backoff.ms", "all", "50", from(1), "The first pause before another try. It doubles."},
      {"retry.backoff.max.ms", "all", "1000", from(1), "The longest such pause."},
      {"metadata.max.age.ms", "all", "300000", from(1), "How often to look for new partitions and leaders."},
  };
}

Setting secret(std::string_view name, std::string_view help) { return {name, "all", "", {}, help, true}; }

// Java's names come first, then librdkafka's. config/credentials.h checks the values of Java's.
std::vector<Setting> security_settings() {
  const Domain mechanism = one_of({"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"});
  return {
      {"security.protocol", "all", "PLAINTEXT", one_of({"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}),
       "SSL turns on TLS and the ssl.* settings; SASL a login and the sasl.* settings."},
      {"sasl.mechanism", "all", "SCRAM-SHA-256", mechanism, "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."},
      secret("sasl.jaas.config", "A PlainLoginModule or ScramLoginModule with a username and a password."),
      {"ssl.truststore.location", "all", "", text(),
       "The authorities to trust, as PEM or PKCS#12. Else the system's."},
      secret("ssl.truststore.password", "That file's password."),
      {"ssl.truststore.type", "all", "", text(), "PEM or PKCS12."},
      secret("ssl.truststore.certificates", "Those authorities as PEM text."),
      {"ssl.keystore.location", "all", "", text(), "The client's certificate and key, as PEM or PKCS#12."},
      secret("ssl.keystore.password", "That file's password."),
      {"ssl.keystore.type", "all", "", text(), "PEM or PKCS12."},
      secret("ssl.keystore.certificate.chain", "That certificate as PEM text."),
      secret("ssl.keystore.key", "That key as PEM text."),
      secret("ssl.key.password", "The password of an encrypted key."),
      {"ssl.endpoint.identification.algorithm", "all", "https", text(),
       "Empty or none: a broker's certificate need not name its host."},
      {"ssl.enabled.protocols", "all", "TLSv1.2,TLSv1.3", text(), "The versions of TLS."},
      {"ssl.protocol", "all", "TLSv1.3", text(), "The highest version."},
      {"ssl.cipher.suites", "all", "", text(), "By their IANA names. Else the default ones."},
      {"sasl.mechanisms", "all", "", text(), "Another name for sasl.mechanism."},
      {"sasl.username", "all", "", text(), "With sasl.password, it wins over sasl.jaas.config."},
      secret("sasl.password", "That user's password."),
      {"ssl.ca.location", "all", "", text(), "A PEM file, in place of ssl.truststore.location."},
      {"ssl.certificate.location", "all", "", text(), "A PEM file, in place of ssl.keystore.location."},
      {"ssl.key.location", "all", "", text(), "That certificate's key, if it is in a file of its own."},
  };
}

std::vector<Setting> producer_settings() {
  const Domain serializer = untouched("org.apache.kafka.common.serialization.ByteArraySerializer",
                                      "org.apache.kafka.common.serialization.StringSerializer");
  return {
      {"acks", "producer", "all", one_of({"all", "-1", "0", "1"}),
       "Who must have a record before it counts."},
      {"enable.idempotence", "producer", "true", boolean(),
       "Retries leave no duplicates. Off by default if acks is 0 or 1."},
      {"compression.type", "producer", "none", one_of({"none", "gzip", "snappy", "lz4", "zstd"}),
       "The codec."},
      {"batch.size", "producer", "16384", from(0), "The bytes at which a batch is full, before compression."},
      {"linger.ms", "producer", "5", from(0), "How long a batch that is not full waits for more."},
      {"buffer.memory", "producer", "33554432", from(1, INT64_MAX), "The most bytes that await a result."},
      {"max.block.ms", "producer", "60000", from(0), "How long a send waits for its topic, or for room."},
      {"max.request.size", "producer", "1048576", from(1),
       "The most bytes in a request, and so in a record."},
      {"max.in.flight.requests.per.connection", "producer", "5", from(1, 5), "Order is kept at any value."},
      {"delivery.timeout.ms", "producer", "120000", from(1), "The time from a send to its result."},
      {"retries", "producer", "2147483647", from(0), "The most times that a batch is sent again."},
      {"partitioner.rotation", "producer", "batch", one_of({"batch", "record"}),
       "When records without a key move on to the next partition."},
      {"transactional.id", "producer", "", text(), "Turns transactions on."},
      {"transaction.timeout.ms", "producer", "60000", from(1), "When brokers abort an open transaction."},
      {"key.serializer", "producer", serializer.choices[0], serializer, "Bytes are sent as they are."},
      {"value.serializer", "producer", serializer.choices[0], serializer, "Bytes are sent as they are."},
  };
}

std::vector<Setting> consumer_settings() {
  const Domain deserializer = untouched("org.apache.kafka.common.serialization.ByteArrayDeserializer",
                                        "org.apache.kafka.common.serialization.StringDeserializer");
  const Domain assignors{.type = Type::list,
                         .choices = {"range", "roundrobin", "org.apache.kafka.clients.consumer.RangeAssignor",
                                     "org.apache.kafka.clients.consumer.RoundRobinAssignor"}};
  return {
      {"allow.auto.create.topics", "producer, consumer", "true", boolean(),
       "Lets brokers create an unknown topic. Off by default for a consumer."},
      {"group.id", "consumer", "default", text(), "The group."},
      {"group.instance.id", "consumer", "", text(), "Keeps a member's partitions through a restart."},
      {"group.protocol", "consumer", "classic", one_of({"classic", "consumer"}), "How the group is run."},
      {"partition.assignment.strategy", "consumer", "range", assignors,
       "For the classic protocol, best first."},
      {"group.remote.assignor", "consumer", "", text(), "For the consumer protocol: the broker's assignor."},
      {"session.timeout.ms", "consumer", "45000", from(1),
       "For the classic protocol: the silence that ends a member."},
      {"heartbeat.interval.ms", "consumer", "3000", from(1), "For the classic protocol."},
      {"max.poll.interval.ms", "consumer", "300000", from(1),
       "A member that polls less often leaves its group."},
      {"max.poll.records", "consumer", "500", from(1), "The most records from one poll."},
      {"enable.auto.commit", "consumer", "true", boolean(),
       "Commits what earlier polls gave. Off by default after assign() without a group.id."},
      {"auto.commit.interval.ms", "consumer", "5000", from(0), "How often."},
      {"auto.offset.reset", "consumer", "latest", one_of({"latest", "earliest", "none"}),
       "Where to read without a commit, or from one that is out of range."},
      {"isolation.level", "consumer, admin", "read_uncommitted",
       one_of({"read_uncommitted", "read_committed"}),
       "Whether to skip aborted records and wait for open transactions."},
      {"fetch.min.bytes", "consumer", "1", from(0), "What a broker waits for."},
      {"fetch.max.wait.ms", "consumer", "500", from(0), "How long it waits."},
      {"fetch.max.bytes", "consumer", "52428800", from(1), "The most from one broker at a time."},
      {"max.partition.fetch.bytes", "consumer", "1048576", from(1), "The most from one partition at a time."},
      {"check.crcs", "consumer", "true", boolean(), "Checks each batch."},
      {"key.deserializer", "consumer", deserializer.choices[0], deserializer, "Bytes are given as they are."},
      {"value.deserializer", "consumer", deserializer.choices[0], deserializer,
       "Bytes are given as they are."},
  };
}

}  // namespace

std::span<const Setting> settings_table() {
  static const std::vector<Setting> table = [] {
    std::vector<Setting> all;
    for (const auto& part :
         {common_settings(), security_settings(), producer_settings(), consumer_settings()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return table;
}

}  // namespace millrace::client
