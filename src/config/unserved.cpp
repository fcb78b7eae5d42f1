#include "config/unserved.h"

namespace millrace::config {
namespace {

std::vector<Unserved> refused() {
  constexpr std::string_view kOpenAccess = "remove it to run open to every client that can connect";
  return {
      {"Millrace has no authorizer, so no ACL would be enforced", {"authorizer.class.name"}, kOpenAccess},
      {"Millrace has no SASL, so no client would be asked to log in",
       {"sasl.enabled.mechanisms", "sasl.jaas.config"},
       kOpenAccess},
      {"Millrace has no TLS, so no client certificate would be checked",
       {"ssl.client.auth"},
       kOpenAccess,
       "none"},
      {"Millrace serves only PLAINTEXT", {"security.inter.broker.protocol"}, "remove it", "plaintext"},
      {"Millrace cannot load Java plug-ins, so it would not be applied",
       {"create.topic.policy.class.name", "alter.config.policy.class.name", "client.quota.callback.class",
        "config.providers"},
       "remove it to run without the plug-in"},
      {"Millrace does not limit connections",
       {"max.connections", "max.connections.per.ip", "max.connections.per.ip.overrides",
        "max.connection.creation.rate"},
       "remove it, and set the limit in a firewall or proxy",
       "2147483647"},
      {"Millrace reaches ZooKeeper without TLS or ACLs",
       {"zookeeper.ssl.client.enable", "zookeeper.set.acl"},
       "remove it, and keep ZooKeeper on a network that you trust",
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
           "queued.max.requests", "queued.max.request.bytes", "offsets.load.buffer.size",
           "fetch.purgatory.purge.interval.requests", "producer.purgatory.purge.interval.requests",
           "delete.records.purgatory.purge.interval.requests", "metric.reporters", "metrics.num.samples",
           "metrics.recording.level", "metrics.sample.window.ms", "auto.include.jmx.reporter",
           "kafka.metrics.*", "security.providers", "config.providers.*",
           // What the variables of Kafka's start scripts turn into.
           "opts", "heap.opts", "jvm.performance.opts", "gc.log.opts", "debug", "jmx.*", "log4j.*",
           "tools.log4j.loglevel"}};
}

Unserved security() {
  return {"no effect, as connections are neither encrypted nor authenticated",
          {"ssl.*", "sasl.*", "delegation.token.*", "password.encoder.*", "super.users",
           "allow.everyone.if.no.acl.found", "principal.builder.class", "connections.max.reauth.ms",
           "connection.failed.authentication.delay.ms"}};
}

Unserved cluster() {
  return {"not needed, as Millrace has no controller listener and paces its own cluster traffic",
          {"process.roles",
           "controller.listener.names",
           "controller.quorum.voters",
           "controller.quorum.bootstrap.servers",
           "controller.*",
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
           "leader.replication.throttled.rate",
           "follower.replication.throttled.rate",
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
           "quota.*",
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

}  // namespace

const std::vector<Unserved>& unserved_settings() {
  static const auto groups = [] {
    auto all = refused();
    all.insert(all.end(), {jvm(), security(), cluster(), features()});
    return all;
  }();
  return groups;
}

const Unserved* find_unserved(std::string_view name) {
  name = split_listener_prefix(name).name;
  for (const Unserved& group : unserved_settings()) {
    for (const std::string_view pattern : group.names) {
      if (matches(pattern, name)) return &group;
    }
  }
  return nullptr;
}

ScopedName split_listener_prefix(std::string_view name) {
  constexpr std::string_view kPrefix = "listener.name.";
  const size_t dot = name.find('.', kPrefix.size());
  if (!name.starts_with(kPrefix) || dot == std::string_view::npos) return {{}, name};
  // A SASL setting has its mechanism in between.
  const size_t sasl = name.find(".sasl.", dot);
  return {name.substr(kPrefix.size(), dot - kPrefix.size()),
          name.substr((sasl == std::string_view::npos ? dot : sasl) + 1)};
}

}  // namespace millrace::config
