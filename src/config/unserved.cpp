#include "config/unserved.h"

#include "config/table.h"

namespace millrace::config {
namespace {

std::vector<Unserved> refused() {
  return {
      {"Millrace cannot load Java classes, so logins would not be checked by it",
       {"sasl.server.callback.handler.class", "sasl.client.callback.handler.class",
        "sasl.login.callback.handler.class", "sasl.login.class"},
       "remove it, and use SCRAM users or list PLAIN users in sasl.jaas.config",
       "",
       true},
      {"Millrace cannot load Java classes, so users would get other names",
       {"principal.builder.class"},
       "remove it, and name certificates' users with ssl.principal.mapping.rules",
       "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
       true},
      {"Millrace cannot load Java classes, so TLS would not be set up by it",
       {"ssl.engine.factory.class"},
       "remove it, and name the certificates in ssl.keystore.location and ssl.truststore.location",
       "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory",
       true},
      {"Millrace cannot load Java plug-ins, so it would not be applied",
       {"create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class",
        "config.providers"},
       "remove it to run without the plug-in"},
      {"Millrace limits the number of connections and not their rate",
       {"max.connection.creation.rate"},
       "remove it, and set max.connections.per.ip or a limit in a firewall",
       "2147483647"},
      {"Millrace reaches ZooKeeper without TLS",
       {"zookeeper.ssl.client.enable"},
       "remove it, and reach ZooKeeper through a tunnel or on a network that you trust",
       "false"},
      {"Millrace has no remote storage, so nothing would be copied there",
       {"remote.log.storage.system.enable"},
       "remove it to keep all data on the local disk",
       "false"},
  };
}

Unserved jvm() {
  return {"not needed, as Millrace has no JVM and sizes its own threads and buffers",
          {"num.network.threads", "num.io.threads", "background.threads", "num.recovery.threads.per.data.dir",
           "num.replica.alter.log.dirs.threads", "num.replica.fetchers", "group.coordinator.threads",
           "group.coordinator.background.threads", "group.coordinator.cached.buffer.max.bytes",
           "socket.send.buffer.bytes", "socket.receive.buffer.bytes", "socket.listen.backlog.size",
           "queued.max.requests", "offsets.load.buffer.size", "fetch.purgatory.purge.interval.requests",
           "producer.purgatory.purge.interval.requests", "delete.records.purgatory.purge.interval.requests",
           "metric.reporters", "metrics.num.samples", "metrics.recording.level", "metrics.sample.window.ms",
           "auto.include.jmx.reporter", "kafka.metrics.*", "security.providers", "config.providers.*",
           // What the variables of Kafka's start scripts turn into.
           "opts", "heap.opts", "jvm.performance.opts", "gc.log.opts", "debug", "jmx.*", "log4j.*",
           "tools.log4j.loglevel"}};
}

Unserved other_logins() {
  return {
      "no effect, as Millrace has no Kerberos, OAuth or delegation tokens and stores no secret setting",
      {"sasl.kerberos.*", "sasl.oauthbearer.*", "sasl.login.*", "delegation.token.*", "password.encoder.*"}};
}

Unserved java_tls() {
  return {"no effect, as Millrace's TLS is OpenSSL's and reloads any certificate that is valid",
          {"ssl.provider", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm",
           "ssl.secure.random.implementation", "ssl.allow.dn.changes", "ssl.allow.san.changes"}};
}

Unserved cluster() {
  return {"not needed, as Millrace has no controller listener and paces its own cluster traffic",
          {"process.roles",
           "controller.listener.names",
           "controller.quorum.voters",
           "controller.quorum.bootstrap.servers",
           "controller.*",
           "sasl.mechanism.controller.protocol",
           "metadata.*",
           "internal.metadata.*",
           "zookeeper.ssl.*",
           "zookeeper.connection.timeout.ms",
           "zookeeper.max.in.flight.requests",
           "zookeeper.clientCnxnSocket",
           "zookeeper.sync.time.ms",
           "zookeeper.metadata.migration.enable",
           "replica.socket.*",
           "replica.fetch.backoff.ms",
           "replica.fetch.min.bytes",
           "replica.high.watermark.checkpoint.interval.ms",
           "replication.quota.*",
           "controlled.shutdown.*",
           "leader.imbalance.per.broker.percentage",
           "inter.broker.protocol.version",
           "control.plane.listener.name",
           "early.start.listeners",
           "broker.id.generation.enable",
           "reserved.broker.max.id",
           "initial.broker.registration.timeout.ms",
           "unclean.leader.election.interval.ms",
           "request.timeout.ms",
           "socket.connection.setup.timeout.ms",
           "socket.connection.setup.timeout.max.ms"}};
}

Unserved features() {
  return {"Kafka settings that Millrace does not serve, ignored",
          {"transaction.state.log.load.buffer.size",
           "transaction.two.phase.commit.enable",
           "transaction.abort.timed.out.transaction.cleanup.interval.ms",
           "transaction.remove.expired.transaction.cleanup.interval.ms",
           "add.partitions.to.txn.*",
           "share.*",
           "group.share.*",
           "group.consumer.regex.refresh.interval.ms",
           "group.consumer.assignor.offload.enable",
           "group.streams.*",
           "errors.deadletterqueue.*",
           "group.coordinator.append.linger.ms",
           "group.coordinator.new.enable",
           "remote.*",
           "rsm.config.*",
           "rlmm.config.*",
           "follower.fetch.last.tiered.offset.enable",
           "quota.producer.default",
           "quota.consumer.default",
           "alter.log.dirs.replication.quota.*",
           "log.cleaner.threads",
           "log.cleaner.io.buffer.*",
           "cordoned.log.dirs",
           "log.initial.task.delay.ms",
           "log.flush.offset.checkpoint.interval.ms",
           "log.flush.start.offset.checkpoint.interval.ms",
           "log.message.format.version",
           "log.message.downconversion.enable",
           "log.message.timestamp.difference.max.ms",
           "offsets.commit.required.acks",
           "offsets.topic.compression.codec",
           "producer.id.expiration.check.interval.ms",
           "max.request.partition.size.limit",
           "telemetry.max.bytes",
           "server.max.startup.time.ms",
           "unstable.*",
           "eligible.leader.replicas.enable",
           "port",
           "host.name",
           "advertised.port",
           "advertised.host.name"}};
}

bool matches(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

// A variable does not show where a listener's name ends, so every ending is tried.
bool matches_after_prefix(std::string_view pattern, std::string_view name) {
  if (!name.starts_with(kListenerPrefix)) return false;
  for (name.remove_prefix(kListenerPrefix.size()); name.contains('.');) {
    name.remove_prefix(name.find('.') + 1);
    if (matches(pattern, name)) return true;
  }
  return false;
}

}  // namespace

const std::vector<Unserved>& unserved_settings() {
  static const auto groups = [] {
    auto all = refused();
    all.insert(all.end(), {jvm(), other_logins(), java_tls(), cluster(), features()});
    return all;
  }();
  return groups;
}

const Unserved* find_unserved(std::string_view name) {
  for (const Unserved& group : unserved_settings()) {
    for (const std::string_view pattern : group.names) {
      if (matches(pattern, name) || matches_after_prefix(pattern, name)) return &group;
    }
  }
  return nullptr;
}

}  // namespace millrace::config
