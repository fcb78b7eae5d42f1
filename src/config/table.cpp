#include "config/table.h"

#include <algorithm>

#include <boost/locale/utf.hpp>

#include "config/broker_config.h"
#include "config/rows.h"
#include "config/text.h"

namespace millrace::config {
namespace {

using namespace rows;

void store_cleaner_rate(BrokerConfig& config, const Value& value) {
  constexpr auto kBeyond = static_cast<double>(INT64_MAX);
  config.log_cleaner_io_max_bytes_per_second =
      value.real >= kBeyond ? INT64_MAX : static_cast<int64_t>(value.real);
}

void store_rebalance_protocols(BrokerConfig& config, const Value& value) {
  config.group_coordinator_rebalance_protocols.consumer = (value.number & 2) != 0;
}

std::optional<Assignor> assignor_named(std::string_view name) {
  const std::string lower = lowercase(name);
  if (lower == "uniform" || name == "org.apache.kafka.coordinator.group.assignor.UniformAssignor") {
    return Assignor::uniform;
  }
  if (lower == "range" || name == "org.apache.kafka.coordinator.group.assignor.RangeAssignor") {
    return Assignor::range;
  }
  return lower == "roundrobin" ? std::optional(Assignor::roundrobin) : std::nullopt;
}

Domain assignors() {
  return {.type = Type::list,
          .shape = "a list of uniform, range, roundrobin",
          .accepts_item = [](std::string_view name) { return assignor_named(name).has_value(); }};
}

void store_assignors(BrokerConfig& config, const Value& value) {
  auto& stored = config.group_consumer_assignors;
  stored.clear();
  for (const std::string_view name : split_list(value.text)) {
    const Assignor assignor = *assignor_named(name);
    if (std::ranges::find(stored, assignor) == stored.end()) stored.push_back(assignor);
  }
}

std::vector<Setting> node_rows() {
  using B = BrokerConfig;
  return {
      broker("node.id", int32(0), "1", "This broker's id.", store<&B::node_id>),
      broker("broker.id", int32(-1), "1", "Another name for node.id; -1 leaves it unset."),
      broker("broker.rack", text(), kNone, "The rack that clients are told this broker is in.",
             store<&B::broker_rack>),
      broker("cluster.id", text(), kNone, "The cluster's id. Without it, one is made at the first start.",
             store<&B::cluster_id>),
      broker("log.dirs", list("a list of folders"), "./millrace-data",
             "Where data is kept, one folder for each disk. The first also holds the metadata.",
             store<&B::log_dir>),
      broker("log.dir", list("a list of folders"), kNone, "Stands in for log.dirs when that is not set."),
      broker("listeners", list("a list of NAME://host:port"), "PLAINTEXT://127.0.0.1:9092",
             "Where to accept connections. An empty host is every interface, port 0 is any free port, and "
             "an IPv6 address goes in brackets."),
      broker("advertised.listeners", list("a list of NAME://host:port"), kNone,
             "Where clients are told to connect. A listener that is left out advertises the address that "
             "the client reached on a single node; in a cluster, its bound address or else the host name."),
      broker("listener.security.protocol.map", list("a list of NAME:PROTOCOL"), kNone,
             "The protocol of each listener that is not named after one: PLAINTEXT, SSL, SASL_PLAINTEXT or "
             "SASL_SSL."),
      broker("num.loops", int32(0, 1024), "0",
             "Threads that serve connections and partitions; 0 is one for each CPU that the process may "
             "use. Millrace's own.",
             store<&B::num_loops>),
      broker("log.cache.bytes", int64(-1), "268435456",
             "Page cache that written data may hold before the oldest is released; -1 leaves it to the "
             "kernel. Millrace's own.",
             store<&B::log_cache_bytes>),
  };
}

std::vector<Setting> request_rows() {
  using B = BrokerConfig;
  return {
      broker("num.partitions", int32(1), "1", "Partitions of a new topic that names no count.",
             store<&B::num_partitions>),
      broker("default.replication.factor", int16(1), "1",
             "Replicas of a new topic that names no count. Unless it is set, as many as there are brokers, "
             "up to 3.",
             store<&B::default_replication_factor>),
      broker("auto.create.topics.enable", boolean(), "true",
             "Whether a client may create a topic by asking about it.", store<&B::auto_create_topics_enable>),
      broker("delete.topic.enable", boolean(), "true", "Whether topics may be deleted.",
             store<&B::delete_topic_enable>),
      broker("socket.request.max.bytes", int32(1), "104857600",
             "A request larger than this closes its connection.", store<&B::socket_request_max_bytes>),
      broker("connections.max.idle.ms", without_zero(int64(-1)), "600000",
             "A connection that is silent for this long is closed; -1 is never.",
             store<&B::connections_max_idle_ms>),
      broker("fetch.max.bytes", int32(1024), "57671680",
             "The most that one fetch returns, though its first batch is always sent whole.",
             store<&B::fetch_max_bytes>),
      broker("max.incremental.fetch.session.cache.slots", int32(0), "1000",
             "How many fetch sessions are remembered.", store<&B::max_incremental_fetch_session_cache_slots>),
      broker("log.retention.check.interval.ms", int64(1), "300000", "How often retention is applied.",
             store<&B::log_retention_check_interval_ms>),
      broker("producer.id.expiration.ms", int32(1), "86400000",
             "How long a partition remembers an idempotent producer after its last write.",
             store<&B::producer_id_expiration_ms>),
  };
}

std::vector<Setting> disk_rows() {
  using B = BrokerConfig;
  return {
      broker("log.cleaner.enable", boolean(), "true",
             "Whether topics are compacted. Without it the internal topics grow for ever.",
             store<&B::log_cleaner_enable>),
      broker("log.cleaner.backoff.ms", int64(0), "15000", "How often to look for a partition to compact.",
             store<&B::log_cleaner_backoff_ms>),
      broker("log.cleaner.dedupe.buffer.size", int64(1), "134217728",
             "The most memory for the keys of all compactions together. It is taken only while they run.",
             store<&B::log_cleaner_dedupe_buffer_size>),
      broker("log.cleaner.io.max.bytes.per.second", {.type = Type::real, .min = 1, .max = INT64_MAX},
             "1.7976931348623157E308", "How fast compaction may read and write.", store_cleaner_rate),
      broker("log.scrub.interval.ms", without_zero(int64(-1)), "604800000",
             "How often all stored batches are read and checked; -1 is never. Millrace's own.",
             store<&B::log_scrub_interval_ms>),
      broker("log.scrub.bytes.per.second", int64(1), "16777216",
             "How fast that check may read. Millrace's own.", store<&B::log_scrub_bytes_per_second>),
      broker("log.dir.reserve.bytes", int64(-1), "-1",
             "A data folder with less free space than this refuses writes; -1 lets the broker choose. "
             "Millrace's own.",
             store<&B::log_dir_reserve_bytes>),
      broker("log.dir.failure.timeout.ms", int64(1), "30000",
             "A broker stops if for this long it cannot tell the controller that a data folder has failed."
             " It is fenced while a look at a folder has hung for this long.",
             store<&B::log_dir_failure_timeout_ms>),
  };
}

std::vector<Setting> transaction_rows() {
  using B = BrokerConfig;
  return {
      broker("transaction.max.timeout.ms", int32(1), "900000",
             "The longest transaction timeout that a producer may ask for.",
             store<&B::transaction_max_timeout_ms>),
      broker("transactional.id.expiration.ms", int32(1), "604800000",
             "How long an unused transactional id is remembered.", store<&B::transactional_id_expiration_ms>),
      broker("transaction.state.log.num.partitions", int32(1), "50",
             "Partitions that `__transaction_state` is created with.",
             store<&B::transaction_state_log_num_partitions>),
      broker("transaction.state.log.replication.factor", int16(1), "3",
             "Replicas that `__transaction_state` grows to as brokers register.",
             store<&B::transaction_state_log_replication_factor>),
      broker("transaction.state.log.min.isr", int32(1), "2",
             "The min.insync.replicas that `__transaction_state` is created with. It never needs more "
             "replicas than it has.",
             store<&B::transaction_state_log_min_isr>),
      broker("transaction.state.log.segment.bytes", int32(kMiB), "104857600",
             "The segment size that `__transaction_state` is created with.",
             store<&B::transaction_state_log_segment_bytes>),
      broker("transaction.partition.verification.enable", boolean(), "true",
             "Whether a leader asks the coordinator that a partition is in a transaction before the first "
             "write to it.",
             store<&B::transaction_partition_verification_enable>),
  };
}

std::vector<Setting> consumer_protocol_rows() {
  using B = BrokerConfig;
  return {
      broker("group.coordinator.rebalance.protocols",
             {.type = Type::list, .choices = {"classic", "consumer", "streams", "share"}}, "classic,consumer",
             "The group protocols that are on. It must have classic; streams and share are not served.",
             store_rebalance_protocols),
      broker("group.consumer.session.timeout.ms", int32(1), "45000",
             "With the consumer protocol, how long a member may be silent before it is removed.",
             store<&B::group_consumer_session_timeout_ms>),
      broker("group.consumer.min.session.timeout.ms", int32(1), "45000",
             "The shortest consumer.session.timeout.ms that a group may have.",
             store<&B::group_consumer_min_session_timeout_ms>),
      broker("group.consumer.max.session.timeout.ms", int32(1), "60000",
             "The longest consumer.session.timeout.ms that a group may have.",
             store<&B::group_consumer_max_session_timeout_ms>),
      broker("group.consumer.heartbeat.interval.ms", int32(1), "5000",
             "With the consumer protocol, how often members are told to report.",
             store<&B::group_consumer_heartbeat_interval_ms>),
      broker("group.consumer.min.heartbeat.interval.ms", int32(1), "5000",
             "The shortest consumer.heartbeat.interval.ms that a group may have.",
             store<&B::group_consumer_min_heartbeat_interval_ms>),
      broker("group.consumer.max.heartbeat.interval.ms", int32(1), "15000",
             "The longest consumer.heartbeat.interval.ms that a group may have.",
             store<&B::group_consumer_max_heartbeat_interval_ms>),
      broker("group.consumer.assignment.interval.ms", int32(0), "1000",
             "With the consumer protocol, the least time between two new assignments of a group.",
             store<&B::group_consumer_assignment_interval_ms>),
      broker("group.consumer.min.assignment.interval.ms", int32(0), "0",
             "The shortest consumer.assignment.interval.ms that a group may have.",
             store<&B::group_consumer_min_assignment_interval_ms>),
      broker("group.consumer.max.assignment.interval.ms", int32(0), "15000",
             "The longest consumer.assignment.interval.ms that a group may have.",
             store<&B::group_consumer_max_assignment_interval_ms>),
      broker("group.consumer.max.size", int32(1), "2147483647",
             "The most members in one group that uses the consumer protocol.",
             store<&B::group_consumer_max_size>),
      broker("group.consumer.assignors", assignors(), "uniform,range,roundrobin",
             "The assignors that members may ask for; the first is the default. Kafka's class names for "
             "uniform and range work too.",
             store_assignors),
      broker("group.consumer.migration.policy", one_of({"bidirectional", "upgrade", "downgrade", "disabled"}),
             "bidirectional",
             "Which ways a group with members may change protocol. An upgrade is from classic to consumer.",
             store<&B::group_consumer_migration_policy>),
  };
}

std::vector<Setting> group_rows() {
  using B = BrokerConfig;
  return {
      broker("offsets.topic.num.partitions", int32(1), "50",
             "Partitions that `__consumer_offsets` is created with.",
             store<&B::offsets_topic_num_partitions>),
      broker("offsets.topic.replication.factor", int16(1), "3",
             "Replicas that `__consumer_offsets` grows to as brokers register.",
             store<&B::offsets_topic_replication_factor>),
      broker("offsets.topic.segment.bytes", int32(kMiB), "104857600",
             "The segment size that `__consumer_offsets` is created with.",
             store<&B::offsets_topic_segment_bytes>),
      broker("offset.metadata.max.bytes", int32(0), "4096",
             "The longest note that a consumer may commit with an offset.",
             store<&B::offset_metadata_max_bytes>),
      broker("offsets.commit.timeout.ms", int32(1), "5000", "How long a commit may wait to be stored.",
             store<&B::offsets_commit_timeout_ms>),
      broker("group.min.session.timeout.ms", int32(0), "6000",
             "The shortest session timeout that a member may ask for.",
             store<&B::group_min_session_timeout_ms>),
      broker("group.max.session.timeout.ms", int32(0), "1800000",
             "The longest session timeout that a member may ask for.",
             store<&B::group_max_session_timeout_ms>),
      broker("group.initial.rebalance.delay.ms", int32(0), "0",
             "How long an empty group waits for more members once the first joins.",
             store<&B::group_initial_rebalance_delay_ms>),
      broker("group.max.size", int32(1), "2147483647", "The most members in one group.",
             store<&B::group_max_size>),
      broker("offsets.retention.minutes", int32(1), "10080",
             "How long offsets are kept once their group is empty or no longer reads their topic.",
             store<&B::offsets_retention_minutes>),
      broker("offsets.retention.check.interval.ms", int64(1), "600000",
             "How often offsets that have expired are removed.",
             store<&B::offsets_retention_check_interval_ms>),
  };
}

std::vector<Setting> cluster_rows() {
  using B = BrokerConfig;
  return {
      broker("zookeeper.connect", {.shape = "host:port[,host:port...][/chroot]"}, kNone,
             "The ZooKeeper of the cluster to join. Without it, the broker is a single node.",
             store<&B::zookeeper_connect>),
      broker("zookeeper.session.timeout.ms", int32(100), "6000",
             "How long ZooKeeper waits for a silent controller. It matters only when too few brokers are "
             "left to agree that the controller is gone.",
             store<&B::zookeeper_session_timeout_ms>),
      broker("broker.heartbeat.interval.ms", int32(10), "250",
             "How often a broker reports to the controller.", store<&B::broker_heartbeat_interval_ms>),
      broker("broker.session.timeout.ms", int32(40), "3000",
             "How long a broker or the controller may be silent before it is replaced. At least four "
             "heartbeats.",
             store<&B::broker_session_timeout_ms>),
      broker("auto.leader.rebalance.enable", boolean(), "true",
             "Whether leadership moves back to each partition's first replica once that is in sync.",
             store<&B::auto_leader_rebalance_enable>),
      broker("leader.imbalance.check.interval.seconds", int32(1), "300",
             "How often leadership moves back to first replicas.",
             store<&B::leader_imbalance_check_interval_seconds>),
      broker("inter.broker.listener.name", text(), kNone,
             "The listener on which brokers reach each other; it must have the same name on all. Without "
             "it or security.inter.broker.protocol, PLAINTEXT if there is one, or else the first."),
  };
}

std::vector<Setting> replication_rows() {
  using B = BrokerConfig;
  return {
      broker("replica.lag.time.max.ms", int64(1), "30000",
             "A follower that has not caught up for this long leaves the in-sync set.",
             store<&B::replica_lag_time_max_ms>),
      broker("replica.fetch.wait.max.ms", int32(0), "500", "How long a follower's fetch waits for records.",
             store<&B::replica_fetch_wait_max_ms>),
      broker("replica.fetch.max.bytes", int32(1), "1048576",
             "The most that a follower fetches of one partition at a time, though a first batch comes whole.",
             store<&B::replica_fetch_max_bytes>),
      broker("replica.fetch.response.max.bytes", int32(1), "10485760",
             "The most that a follower fetches in one request, though a first batch comes whole.",
             store<&B::replica_fetch_response_max_bytes>),
      broker("replica.selector.class",
             one_of({"org.apache.kafka.common.replica.LeaderSelector",
                     "org.apache.kafka.common.replica.RackAwareReplicaSelector"}),
             "org.apache.kafka.common.replica.LeaderSelector",
             "With the second, a consumer that sets client.rack reads from an in-sync replica in its rack.",
             store<&B::rack_aware_reads>),
  };
}

// These have no fields: the throttles read them from the layers whenever those change.
std::vector<Setting> throttle_rows() {
  constexpr const char* kNoLimit = "9223372036854775807";
  std::vector<Setting> rows{
      broker("leader.replication.throttled.rate", int64(0), kNoLimit,
             "Bytes a second that a broker sends for the replicas in leader.replication.throttled.replicas. "
             "Followers in sync count, but never wait."),
      broker(
          "follower.replication.throttled.rate", int64(0), kNoLimit,
          "Bytes a second that a broker fetches for the replicas in follower.replication.throttled.replicas. "
          "Those in sync count, but never wait."),
      broker("replica.alter.log.dirs.io.max.bytes.per.second", int64(0), kNoLimit,
             "Bytes a second that a broker copies between its data folders."),
      broker(
          "replica.move.max.bytes.per.second", without_zero(int64(-1)), "67108864",
          "Bytes a second that a broker sends, and that it fetches, to fill replicas that are being added, "
          "beyond what producers write to them; -1 is no limit."),
  };
  for (Setting& row : rows) row.scope = Scope::running;
  return rows;
}

std::vector<Setting> spelling_rows() {
  std::vector<Setting> rows;
  for (const Setting& setting : topic_settings()) {
    rows.insert(rows.end(), setting.spellings.begin(), setting.spellings.end());
  }
  return rows;
}

// A group's setting is the broker's without `group.`, and takes its type from there.
Setting group_row(const char* name, const char* help) {
  const Setting& fallback = *find_setting(broker_settings(), fmt::format("group.{}", name));
  return {.name = name,
          .domain = fallback.domain,
          .default_value = fallback.default_value,
          .help = help,
          .scope = Scope::group,
          .spellings = {fallback}};
}

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (auto next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

}  // namespace

const std::vector<Setting>& broker_settings() {
  static const auto table =
      merged({node_rows(), request_rows(), disk_rows(), transaction_rows(), consumer_protocol_rows(),
              group_rows(), cluster_rows(), replication_rows(), throttle_rows(), security_rows(),
              limit_rows(), operation_rows(), spelling_rows()});
  return table;
}

const std::vector<Setting>& topic_settings() {
  static const auto table = topic_rows();
  return table;
}

const std::vector<Setting>& group_settings() {
  static const auto table = merged({{
      group_row("consumer.session.timeout.ms", "How long a member may be silent before it is removed."),
      group_row("consumer.heartbeat.interval.ms", "How often members are told to report."),
      group_row("consumer.assignment.interval.ms", "The least time between two new assignments."),
  }});
  return table;
}

const Setting* find_setting(const std::vector<Setting>& table, std::string_view name) {
  const auto found = std::ranges::lower_bound(table, name, std::less<>{}, &Setting::name);
  return found != table.end() && found->name == name ? &*found : nullptr;
}

std::vector<std::string_view> names_of(const std::vector<Setting>& table) {
  std::vector<std::string_view> names;
  names.reserve(table.size());
  for (const Setting& setting : table) names.emplace_back(setting.name);
  return names;
}

Result<Value> check_value(const Setting& setting, std::string_view text) {
  if (text.size() > kLongestValue && !setting.is_secret()) {
    return fail(Errc::invalid_config, "{} must be at most {} bytes long", setting.name, kLongestValue);
  }
  // Java reads its files as Latin-1. Such a password would match no client's, and nobody could see why.
  if (setting.is_secret() && !is_utf8(text)) {
    return fail(Errc::invalid_config, "{} is not UTF-8; save the file as UTF-8", setting.name);
  }
  auto value = parse_value(setting.domain, text);
  if (!value && setting.is_secret()) {
    return fail(Errc::invalid_config, "{} must be {}", setting.name, allowed_values(setting.domain));
  }
  if (!value) {
    return fail(Errc::invalid_config, "{} must be {}, not {}", setting.name, allowed_values(setting.domain),
                in_quotes(trim(text)));
  }
  if (setting.effect == Effect::default_only && value->text != setting.default_value) {
    return fail(Errc::invalid_config, "{}={} is not served by Millrace; remove it or set it to {}",
                setting.name, value->text, *setting.default_value);
  }
  return std::move(*value);
}

}  // namespace millrace::config
