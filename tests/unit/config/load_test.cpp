#include <random>

#include "config/table.h"
#include "unit/config/support.h"

namespace millrace::config {
namespace {

TEST(Load, NeedsNoSettings) {
  const auto [config, warnings] = accepted({});
  EXPECT_EQ(warnings, Warnings{});
  EXPECT_EQ(config.node_id, BrokerId(1));
  EXPECT_EQ(config.log_dir, "./millrace-data");
  EXPECT_EQ(config.listeners, (std::vector<Listener>{{"PLAINTEXT", {"127.0.0.1", 9092}}}));
  EXPECT_EQ(config.group_initial_rebalance_delay_ms, 0);
  EXPECT_EQ(config.log_cache_bytes, 256 << 20);
  EXPECT_EQ(config.logging_level, log::Level::info);
  EXPECT_TRUE(config.auto_create_topics_enable && config.delete_topic_enable);
  EXPECT_FALSE(config.cluster_id || config.broker_rack);
}

TEST(Load, EachNumberReachesItsOwnField) {
  const auto c =
      accepted(file("num.partitions=2\ndefault.replication.factor=3\nsocket.request.max.bytes=4\n"
                    "connections.max.idle.ms=5\nfetch.max.bytes=6000\n"
                    "max.incremental.fetch.session.cache.slots=7\nlog.retention.check.interval.ms=8\n"
                    "producer.id.expiration.ms=9\noffsets.topic.num.partitions=10\n"
                    "offsets.topic.replication.factor=11\noffsets.topic.segment.bytes=12000000\n"
                    "offset.metadata.max.bytes=13\noffsets.commit.timeout.ms=14\n"
                    "group.min.session.timeout.ms=15\ngroup.max.session.timeout.ms=16\n"
                    "group.initial.rebalance.delay.ms=17\ngroup.max.size=18\nnum.loops=19\n"
                    "log.cache.bytes=20000000000"))
          .config;
  EXPECT_EQ(
      (std::vector<int64_t>{
          c.num_partitions, c.default_replication_factor, c.socket_request_max_bytes,
          c.connections_max_idle_ms, c.fetch_max_bytes, c.max_incremental_fetch_session_cache_slots,
          c.log_retention_check_interval_ms, c.producer_id_expiration_ms, c.offsets_topic_num_partitions,
          c.offsets_topic_replication_factor, c.offsets_topic_segment_bytes, c.offset_metadata_max_bytes,
          c.offsets_commit_timeout_ms, c.group_min_session_timeout_ms, c.group_max_session_timeout_ms,
          c.group_initial_rebalance_delay_ms, c.group_max_size, c.num_loops, c.log_cache_bytes}),
      (std::vector<int64_t>{2, 3, 4, 5, 6000, 7, 8, 9, 10, 11, 12000000, 13, 14, 15, 16, 17, 18, 19,
                            20000000000}));
}

TEST(Load, ReadsAFileSavedOnWindows) {
  const auto [config, warnings] =
      accepted(file("\xEF\xBB\xBFnode.id = 7 \r\nauto.create.topics.enable: FALSE\t\r\nlogging.level Warn\r\n"
                    "log.dirs=/data/my logs é,\r\nbroker.rack=r1\r\ncluster.id=\r\n"));
  EXPECT_EQ(warnings, Warnings{});
  EXPECT_EQ(config.node_id, BrokerId(7));
  EXPECT_FALSE(config.auto_create_topics_enable);
  EXPECT_TRUE(config.delete_topic_enable);
  EXPECT_EQ(config.logging_level, log::Level::warn);
  EXPECT_EQ(config.log_dir, "/data/my logs é");
  EXPECT_EQ(config.broker_rack, "r1");
  EXPECT_FALSE(config.cluster_id);
}

TEST(Load, LaterSourcesWin) {
  Sources sources = file("node.id=9\nnode.id=2\nnum.partitions=bad\nnum.loops=2");
  sources.environment = {"KAFKA_NUM_PARTITIONS=3", "KAFKA_NUM_LOOPS=3", "NUM_PARTITIONS=8", "odd"};
  sources.overrides = {"num.loops=9", "num.loops = 4", "broker.rack=a=b"};
  const auto config = accepted(sources).config;
  EXPECT_EQ(config.node_id, BrokerId(2));
  EXPECT_EQ(config.num_partitions, 3);
  EXPECT_EQ(config.num_loops, 4);
  EXPECT_EQ(config.broker_rack, "a=b");
}

TEST(Load, TranslatesVariableNames) {
  EXPECT_EQ(accepted({.environment = {"KAFKA_AA_BB__CC___DD=1"}}).warnings,
            Warnings{"KAFKA_AA_BB__CC___DD: unknown setting 'aa.bb_cc-dd', ignored"});
  EXPECT_EQ(accepted({.environment = {"CLUSTER_ID=a"}}).config.cluster_id, "a");
  EXPECT_EQ(accepted({.environment = {"KAFKA_CLUSTER_ID=b", "CLUSTER_ID=a"}}).config.cluster_id, "b");
}

TEST(Load, StartsAmongLauncherAndKubernetesVariables) {
  const auto loaded =
      accepted({.environment = {"KAFKA_HEAP_OPTS=-Xmx1G", "KAFKA_OPTS=-Dx=y", "KAFKA_JMX_PORT=9999",
                                "KAFKA_HOME=/opt/k", "KAFKA_PORT=tcp://10.0.0.1:9092",
                                "KAFKA_SERVICE_HOST=10.0.0.1", "KAFKA_SERVICE_PORT_CLIENT=9092",
                                "KAFKA_PORT_9092_TCP_ADDR=10.0.0.1", "KAFKA_SSL_PORT=tcp://10.0.0.2:9093"}});
  ASSERT_EQ(loaded.warnings.size(), 1);
  EXPECT_TRUE(loaded.warnings[0].ends_with(": KAFKA_HEAP_OPTS, KAFKA_JMX_PORT, KAFKA_OPTS"));
}

TEST(Load, ABadValueNamesItsPlaceAndRange) {
  EXPECT_EQ(refusal(file("\n# c\nnum.partitions=0")),
            "server.properties:3: num.partitions must be an integer from 1 to 2147483647, not '0'");
  EXPECT_EQ(refusal({.environment = {"KAFKA_DELETE_TOPIC_ENABLE=yes"}}),
            "KAFKA_DELETE_TOPIC_ENABLE: delete.topic.enable must be true or false, not 'yes'");
  EXPECT_EQ(refusal({.overrides = {"log.retention.hours=0"}}),
            "--override: log.retention.hours must be -1 or an integer from 1 to 2147483647, not '0'");
  for (const char* value :
       {"", "1.5", "3 # three", "\"3\"", "2147483648", "99999999999999999999", "+-1", "1k"}) {
    EXPECT_TRUE(has(refusal(file(std::string("num.partitions=") + value)), "must be an integer")) << value;
  }
  EXPECT_TRUE(has(refusal(file("log.dirs=/a\\u0000b")), "'/a\\x00b'"));
  EXPECT_TRUE(
      has(refusal(file("group.max.session.timeout.ms=10")), ":1: group.min.session.timeout.ms (6000)"));
}

TEST(Load, UnknownNamesGetTheNearest) {
  EXPECT_EQ(
      accepted(file("num.partition=3")).warnings,
      Warnings{
          "server.properties:1: unknown setting 'num.partition', ignored; did you mean num.partitions?"});
  for (const auto& [typed, meant] : Settings{{"retention.ms", "log.retention.ms"},
                                             {"LOG_DIRS", "log.dirs"},
                                             {"listener", "listeners"},
                                             {"authoriser.class.name", "authorizer.class.name"}}) {
    EXPECT_TRUE(has(accepted(file(typed + "=1")).warnings.at(0), "did you mean " + meant + "?"));
  }
}

TEST(Load, NodeIdHasTwoNames) {
  EXPECT_EQ(accepted(file("broker.id=0")).config.node_id, BrokerId(0));
  EXPECT_EQ(accepted(file("broker.id=4\nnode.id=4")).config.node_id, BrokerId(4));
  EXPECT_EQ(accepted(file("broker.id=-1\nnode.id=4")).config.node_id, BrokerId(4));
  EXPECT_TRUE(has(refusal(file("broker.id=3\nnode.id=4")), ":1: broker.id is 3, but node.id is 4"));
}

TEST(Load, TakesSeparateDataFolders) {
  EXPECT_EQ(accepted(file("log.dir=/a")).config.log_dir, "/a");
  EXPECT_EQ(accepted(file("log.dirs=/b\nlog.dir=/a")).config.log_dir, "/b");
  using Folders = std::vector<std::string>;
  EXPECT_EQ(accepted(file("log.dirs=/a, /ab,a,")).config.data_folders(), (Folders{"/a", "/ab", "a"}));
  EXPECT_EQ(accepted(file("log.dir=.,../b")).config.data_folders(), (Folders{".", "../b"}));
  for (const std::string same : {"/a,/a", "/a,/b,/a/", "/a/b,//a", "a,./a/b", "/a,/b/../a", ".,a", "/,/a"}) {
    EXPECT_TRUE(has(refusal(file("log.dirs=" + same)), "name separate folders")) << same;
  }
  EXPECT_TRUE(has(refusal(file("log.dirs=")), "is empty"));

  BrokerConfig by_hand;
  by_hand.log_dir = "/c";
  EXPECT_EQ(by_hand.data_folders(), Folders{"/c"});
}

TEST(Load, ReadsTheCleanersRateAsKafkaWritesIt) {
  const auto rate = [](const std::string& text) {
    return accepted(file("log.cleaner.io.max.bytes.per.second=" + text))
        .config.log_cleaner_io_max_bytes_per_second;
  };
  EXPECT_EQ(rate("1.7976931348623157E308"), INT64_MAX);
  EXPECT_EQ(rate("1e6"), 1'000'000);
  for (const std::string bad : {"0", "nan", "inf", "1,5"})
    EXPECT_TRUE(has(refusal(file("log.cleaner.io.max.bytes.per.second=" + bad)), "at least 1"));
}

TEST(Load, KeepsTheOrderOfAssignors) {
  EXPECT_EQ(accepted(file("group.consumer.assignors=RoundRobin, "
                          "org.apache.kafka.coordinator.group.assignor.RangeAssignor,range"))
                .config.group_consumer_assignors,
            (std::vector{Assignor::roundrobin, Assignor::range}));
}

TEST(Load, RefusesGroupSettingsThatCannotWork) {
  for (const auto& [lines, cause] : std::map<std::string, std::string>{
           {"group.consumer.assignors=", "is empty"},
           {"group.consumer.assignors=my.Own", "uniform, range, roundrobin"},
           {"group.coordinator.rebalance.protocols=consumer", "must have classic"},
           {"group.coordinator.rebalance.protocols=", "must have classic"},
           {"group.consumer.session.timeout.ms=1000", "min.session.timeout.ms (45000) must not be above"},
           {"group.consumer.max.heartbeat.interval.ms=10", "(5000) must not be above"},
           {"group.consumer.min.session.timeout.ms=1\ngroup.consumer.session.timeout.ms=5000", "below"}}) {
    EXPECT_TRUE(has(refusal(file(lines)), cause));
  }
}

constexpr const char* kOneNodeKraft = R"(
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
)";

TEST(Load, AOneNodeKraftFileStartsWithAWarningForEachReason) {
  const auto [config, warnings] = accepted(file(kOneNodeKraft));
  EXPECT_EQ(config.listeners,
            (std::vector<Listener>{{"PLAINTEXT", {"", 9092}, io::Address{"localhost", 9092}}}));
  ASSERT_EQ(warnings.size(), 4);
  EXPECT_TRUE(has(warnings[0], "no JVM and sizes its own threads and buffers: num.io.threads, num.network"));
  EXPECT_TRUE(has(warnings[1], "paces its own cluster traffic: controller.listener.names"));
  EXPECT_TRUE(has(warnings[2], "does not serve, ignored: share.coordinator.state.topic.min.isr"));
  EXPECT_TRUE(has(warnings[3], "listener PLAINTEXT is reachable beyond this machine"));
}

TEST(Load, RefusesKraftForSeveralNodes) {
  for (const char* line :
       {"process.roles=broker", "process.roles=controller", "controller.quorum.voters=2@b:1",
        "controller.quorum.voters=1@a:1,2@b:1", "controller.quorum.bootstrap.servers=a:1,b:1"}) {
    EXPECT_TRUE(has(refusal(file(std::string(kOneNodeKraft) + line)), "set zookeeper.connect for a cluster"))
        << line;
  }
  EXPECT_TRUE(load(file("process.roles=controller, broker\nnode.id=2\ncontroller.quorum.voters=2@b:1")));
  EXPECT_TRUE(has(refusal(file("controller.quorum.voters=b:1")), "id@host:port"));
}

TEST(Load, AClusterMemberNeedsOnlyZooKeeperAndIsNotWarnedOfItsReplicas) {
  const auto [config, warnings] = accepted(file(
      "zookeeper.connect=a:2181,b:2181/m\ndefault.replication.factor=3\noffsets.topic.replication.factor=3\n"
      "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"));
  EXPECT_EQ(config.zookeeper_connect, "a:2181,b:2181/m");
  EXPECT_TRUE(config.rack_aware_reads);
  EXPECT_EQ(warnings, Warnings());
  EXPECT_EQ(accepted(file("zookeeper.connect=")).config.zookeeper_connect, std::nullopt);
}

TEST(Load, RefusesClusterTimesThatCannotWork) {
  EXPECT_TRUE(
      has(refusal(file("zookeeper.connect=a:1\nbroker.heartbeat.interval.ms=2000")), "at least 4 times"));
  EXPECT_TRUE(has(refusal(file("zookeeper.connect=a:1\nreplica.lag.time.max.ms=100")), "must not be above"));
}

TEST(Load, ChoosesTheInterBrokerListener) {
  const std::string map = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT\n";
  const auto chosen = [&](const char* lines) {
    return accepted(file(map + lines)).config.inter_broker_listener_name;
  };
  EXPECT_EQ(chosen("listeners=A://:1,PLAINTEXT://:2"), "PLAINTEXT");
  EXPECT_EQ(chosen("listeners=A://:1,B://:2"), "A");
  EXPECT_EQ(chosen("listeners=A://:1,B://:2\ninter.broker.listener.name=b"), "B");
  EXPECT_TRUE(has(refusal(file("inter.broker.listener.name=B")), "not in listeners"));
}

TEST(Load, RefusesPromisesThatItCannotKeep) {
  for (const std::string line :
       {"zookeeper.set.acl=true", "zookeeper.ssl.client.enable=true", "remote.log.storage.system.enable=true",
        "security.inter.broker.protocol=SSL", "listener.name.plaintext.max.connection.creation.rate=5",
        "create.topic.policy.class.name=a.B", "max.decompressed.message.bytes=100"}) {
    const std::string message = refusal(file(line));
    EXPECT_TRUE(has(message, "server.properties:1: " + line.substr(0, line.find('='))));
    EXPECT_TRUE(has(message, "; remove it"));
  }
}

TEST(Load, WarnsOnceOfASettingThatDoesNothing) {
  for (const std::string line : {"remote.log.storage.system.enable=False",
                                 "ssl.client.auth=required",
                                 "sasl.enabled.mechanisms=GSSAPI",
                                 "sasl.kerberos.service.name=kafka",
                                 "sasl.login.class=a.B",
                                 "ssl.provider=x",
                                 "listener.name.plaintext.plain.sasl.jaas.config=x",
                                 "listener.name.other.max.connections=5",
                                 "connections.max.reauth.ms=5",
                                 "super.users=User:ann",
                                 "zookeeper.digest=a:b",
                                 "ssl.keystore.location=/k",
                                 "log.preallocate=true",
                                 "log.cleaner.enable=false",
                                 "group.coordinator.rebalance.protocols=classic,streams",
                                 "transaction.state.log.replication.factor=3",
                                 "offsets.topic.replication.factor=3",
                                 "default.replication.factor=2",
                                 "inter.broker.protocol.version=3.6",
                                 "log.roll.hours=1\nlog.roll.ms=1",
                                 "log.dir=/a\nlog.dirs=/b",
                                 "log.dirs=\"/a,/b\"",
                                 "log.dirs=[/a,/b]",
                                 "log.dirs=/a;/b",
                                 "log.dirs=/a,/b # two",
                                 "log.dir=~/a",
                                 "advertised.listeners=PLAINTEXT://far:9092"}) {
    const auto warnings = accepted(file(line)).warnings;
    ASSERT_EQ(warnings.size(), 1) << line;
    EXPECT_TRUE(has(warnings[0], line.substr(0, line.find('='))));
    EXPECT_FALSE(has(warnings[0], "unknown"));
  }
}

TEST(Load, NeverPrintsOrKeepsASecret) {
  Sources sources = file(
      "ssl.key.password=hunter2\nssl.keystore.pasword=hunter2\nmy.token=hunter2\n"
      "ssl.keystore.key=-----BEGIN\nMIIhunter2AQ==\neyJ.hunter2.abc\n");
  sources.environment = {"KAFKA_OPTS=-Dpassword=hunter2"};
  const auto [config, warnings] = accepted(sources);
  EXPECT_EQ(config.given, (Settings{{"ssl.key.password", ""}, {"ssl.keystore.key", ""}}));
  EXPECT_EQ(warnings.size(), 6);
  for (const std::string& warning : warnings) EXPECT_FALSE(has(warning, "hunter2")) << warning;
  EXPECT_EQ(refusal({.overrides = {"a=b", "ssl.key.password hunter2"}}),
            "--override number 2 must have the form key=value");
}

TEST(Load, AnyTextIsLoadedOrRefusedInOneLine) {
  const std::vector<std::string_view> pieces = {"\\", "\\u", "\n",  "\r",   "=",         ":",
                                                " ",  ",",   "://", "[",    "]",         "@",
                                                "1",  "-1",  "\\n", "\xFF", "PLAINTEXT", "broker"};
  auto names = names_of(broker_settings());
  names.insert(names.end(), {"controller.quorum.voters", "process.roles", "listener.name.", "ssl.", "x.y"});
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = fmt::format("{}{}", names[random() % names.size()], round % 8 == 0 ? "" : "=");
    for (auto count = random() % 6; count > 0; --count) text += pieces[random() % pieces.size()];
    const auto loaded = load(file(text));
    for (const std::string& message : loaded ? loaded->warnings : Warnings{loaded.error().message}) {
      ASSERT_EQ(message, log::printable(message)) << text;
    }
  }
}

TEST(Listeners, TakeNamesIpv6AndAnyPort) {
  const auto config = accepted(file("listeners=in://[::1]:0, \\\n  Out://:0,PLAINTEXT://my-host.example:1\n"
                                    "listener.security.protocol.map=IN:plaintext, out : PLAINTEXT\n"
                                    "advertised.listeners=OUT://[fe80::1%eth0]:19092"))
                          .config;
  EXPECT_EQ(config.listeners, (std::vector<Listener>{{"IN", {"::1", 0}},
                                                     {"OUT", {"", 0}, io::Address{"fe80::1%eth0", 19092}},
                                                     {"PLAINTEXT", {"my-host.example", 1}}}));
}

TEST(Listeners, MalformedOnesShowTheForm) {
  for (const char* listener : {"localhost:9092", "PLAINTEXT://localhost", "PLAINTEXT://", "PLAINTEXT://h:",
                               "://h:1", "PLAINTEXT://h:65536", "PLAINTEXT://h:-1", "PLAINTEXT://::1:9092",
                               "PLAINTEXT://[::1]", "PLAINTEXT://[]:1", "PLAINTEXT://a b:1"}) {
    EXPECT_TRUE(has(refusal(file(std::string("listeners=") + listener)), "NAME://host:port")) << listener;
  }
}

TEST(Listeners, ContradictionsAreRefused) {
  const std::string map = "\nlistener.security.protocol.map=";
  for (const auto& [text, cause] : Settings{
           {"listeners=", "none for clients"},
           {"listeners=C://:1\ncontroller.listener.names=c", "none for clients"},
           {"listeners=PLAINTEXT://:1,plaintext://:2", "PLAINTEXT twice"},
           {"listeners=PLAINTEXT://h:1,B://h:1" + map + "B:PLAINTEXT", "h:1 twice"},
           {"listeners=INSIDE://:1", "add INSIDE:PLAINTEXT"},
           {"listeners=PLAINTEXT://:1,SSL://:2", "listener SSL uses TLS but has no certificate"},
           {"listeners=PLAINTEXT://:1" + map + "PLAINTEXT:SASL_PLAINTEXT", "uses SASL but has no mechanism"},
           {map + "A:TLS", "NAME:PROTOCOL"},
           {map + "A:PLAINTEXT,A:SSL", "two protocols"},
           {"advertised.listeners=OTHER://h:1", "not in listeners"},
           {"advertised.listeners=PLAINTEXT://0.0.0.0:1", "no client can connect"}}) {
    EXPECT_TRUE(has(refusal(file(text)), cause));
  }
}

TEST(Listeners, TheControllersSecurityDoesNotMatter) {
  const auto loaded =
      accepted(file("listeners=PLAINTEXT://:1,C://:2\ncontroller.listener.names=C\n"
                    "listener.security.protocol.map=C:SSL\nlistener.name.c.ssl.client.auth=required"));
  EXPECT_EQ(loaded.config.listeners, (std::vector<Listener>{{"PLAINTEXT", {"", 1}}}));
}

}  // namespace
}  // namespace millrace::config
