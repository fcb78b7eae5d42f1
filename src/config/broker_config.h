#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/log.h"
#include "config/security.h"
#include "config/settings.h"
#include "io/network.h"

namespace millrace::config {

struct Listener {
  std::string name;  // In capitals.
  io::Address bind;  // An empty host is every interface; port 0 is any free one.
  // Without one, advertise the address that the client reached. Within one, an empty host stands
  // for the host that the client reached and port 0 for the port that was bound.
  std::optional<io::Address> advertised;
  ListenerSecurity security;
  int32_t max_connections = INT32_MAX;  // Its own limit, within the broker's.

  bool operator==(const Listener&) const = default;
};

struct HttpListener {
  io::Address bind;
  bool is_default = false;
  std::optional<io::TlsSettings> tls;
  std::string kafka_listener;  // Empty: none fits, so there is no console.
};

enum class Assignor { uniform, range, roundrobin };
// Which ways a live group may move: an upgrade is from the classic protocol to the consumer protocol.
enum class MigrationPolicy { bidirectional, upgrade, downgrade, disabled };

// The classic protocol is always on.
struct RebalanceProtocols {
  bool consumer = false;
};

// What a broker was started with. A field is named after its setting.
struct BrokerConfig {
  BrokerConfig();  // Every setting at its default.

  // Every data folder, `log_dir` first. Never empty.
  std::vector<std::string> data_folders() const;

  BrokerId node_id;
  std::optional<std::string> broker_rack;
  std::optional<std::string> cluster_id;
  std::string log_dir;                // The first data folder, which also holds the metadata.
  std::vector<std::string> log_dirs;  // As given, or empty. Read it through data_folders().
  std::vector<Listener> listeners;    // Never empty; without KRaft's controller listeners.

  int32_t num_partitions{};
  int16_t default_replication_factor{};
  bool auto_create_topics_enable{};
  bool delete_topic_enable{};

  int32_t socket_request_max_bytes{};
  int64_t connections_max_idle_ms{};  // -1: never.
  int32_t fetch_max_bytes{};
  int32_t max_incremental_fetch_session_cache_slots{};

  int32_t max_connections{};
  int32_t max_connections_per_ip{};
  std::map<std::string, int32_t> max_connections_per_ip_overrides;  // By address, without brackets.
  int32_t connections_max_login_ms{};  // For the TLS handshake and the login together.
  int32_t connections_max_stall_ms{};  // For a request that has begun to arrive, or a reply that is not read.
  int64_t queued_max_request_bytes{};  // For all requests and replies. -1: the broker chooses.
  int32_t max_partitions{};            // In the cluster.
  int32_t max_groups{};                // On one broker, as are the next two.
  int32_t max_transactional_ids{};
  int32_t max_producer_ids_per_partition{};

  int32_t sasl_server_max_receive_size{};
  int32_t connection_failed_authentication_delay_ms{};
  int32_t ssl_reload_interval_ms{};
  std::vector<Login> initial_users;         // SCRAM users, made if the cluster has never had any.
  std::optional<Login> inter_broker_login;  // Set in a cluster whose inter-broker listener has SASL.
  bool authorizer{};                        // authorizer.class.name
  std::vector<std::string> super_users;     // Each with its "User:".
  bool allow_everyone_if_no_acl_found{};
  int32_t quota_window_num = 11;
  int32_t quota_window_size_seconds = 1;

  int64_t log_retention_check_interval_ms{};
  int32_t producer_id_expiration_ms{};

  bool log_cleaner_enable{};
  int64_t log_cleaner_backoff_ms{};
  int64_t log_cleaner_dedupe_buffer_size{};       // For all loops together.
  int64_t log_cleaner_io_max_bytes_per_second{};  // At least 1; INT64_MAX: no limit.
  int64_t log_scrub_interval_ms{};                // -1: never.
  int64_t log_scrub_bytes_per_second{};
  int64_t log_dir_reserve_bytes{};  // -1: the broker chooses.
  int64_t log_dir_failure_timeout_ms{};

  int32_t transaction_max_timeout_ms{};
  int32_t transactional_id_expiration_ms{};
  int32_t transaction_state_log_num_partitions{};
  int16_t transaction_state_log_replication_factor{};
  int32_t transaction_state_log_min_isr{};
  int32_t transaction_state_log_segment_bytes{};
  bool transaction_partition_verification_enable{};

  int32_t offsets_topic_num_partitions{};
  int16_t offsets_topic_replication_factor{};  // Whoever creates the topic caps this at the live brokers.
  int32_t offsets_topic_segment_bytes{};
  int32_t offset_metadata_max_bytes{};
  int32_t offsets_commit_timeout_ms{};
  int32_t group_min_session_timeout_ms{};
  int32_t group_max_session_timeout_ms{};
  int32_t group_initial_rebalance_delay_ms{};
  int32_t group_max_size{};
  int32_t offsets_retention_minutes{};
  int64_t offsets_retention_check_interval_ms{};

  RebalanceProtocols group_coordinator_rebalance_protocols;
  int32_t group_consumer_session_timeout_ms{};  // A group may have its own: see group_config.h.
  int32_t group_consumer_min_session_timeout_ms{};
  int32_t group_consumer_max_session_timeout_ms{};
  int32_t group_consumer_heartbeat_interval_ms{};  // Likewise.
  int32_t group_consumer_min_heartbeat_interval_ms{};
  int32_t group_consumer_max_heartbeat_interval_ms{};
  int32_t group_consumer_assignment_interval_ms{};  // Likewise.
  int32_t group_consumer_min_assignment_interval_ms{};
  int32_t group_consumer_max_assignment_interval_ms{};
  int32_t group_consumer_max_size{};
  std::vector<Assignor> group_consumer_assignors;  // Never empty; the first is the default.
  MigrationPolicy group_consumer_migration_policy{};

  std::optional<std::string> zookeeper_connect;  // Without it, this is a single node.
  int32_t zookeeper_session_timeout_ms{};
  std::optional<std::string> zookeeper_digest;  // user:password
  bool zookeeper_set_acl{};
  int32_t broker_heartbeat_interval_ms{};
  int32_t broker_session_timeout_ms{};
  bool auto_leader_rebalance_enable{};
  int32_t leader_imbalance_check_interval_seconds{};
  bool auto_replica_balance_enable{};
  int64_t replica_balance_delay_ms{};
  int32_t replica_balance_max_moves{};

  std::string inter_broker_listener_name;  // One of `listeners`.
  int64_t replica_lag_time_max_ms{};
  int32_t replica_fetch_wait_max_ms{};
  int32_t replica_fetch_max_bytes{};
  int32_t replica_fetch_response_max_bytes{};
  bool rack_aware_reads{};  // replica.selector.class

  int32_t num_loops{};        // 0: one for each CPU that the process may use.
  int64_t log_cache_bytes{};  // -1: left to the kernel.
  log::Level logging_level{};
  bool logging_json{};  // logging.format

  std::string http_listener;            // As given.
  std::vector<std::string> http_hosts;  // In lower case.
  std::optional<std::string> http_kafka_listener;
  std::optional<HttpListener> http;  // From the three above. Nothing if it is off.

  // The known settings that were given at the start, checked; a secret's value is left empty. Topics take
  // their defaults from here.
  Settings given;
};

}  // namespace millrace::config
