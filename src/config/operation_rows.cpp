#include "config/rows.h"
#include "config/text.h"

namespace millrace::config::rows {
namespace {

using B = BrokerConfig;

void store_http_hosts(BrokerConfig& config, const Value& value) {
  config.http_hosts.clear();
  for (const std::string_view host : split_list(value.text)) config.http_hosts.push_back(lowercase(host));
}

std::vector<Setting> watching_rows() {
  return {
      broker("logging.level", one_of({"debug", "info", "warn", "error", "off"}), "info",
             "The least serious messages to print. Millrace's own.", store<&B::logging_level>),
      broker("logging.format", one_of({"text", "json"}), "text",
             "Lines for people, or a JSON object on each line. Millrace's own.", store<&B::logging_json>),
      broker("http.listener", text(), "127.0.0.1:9644",
             "Where metrics, health checks and the console are served: host:port, https://host:port or off. "
             "Millrace's own.",
             store<&B::http_listener>),
      broker("http.hosts", list("a list of host names"), kNone,
             "More names by which the HTTP listener may be reached. Millrace's own.", store_http_hosts),
      broker("http.kafka.listener", text(), kNone,
             "The listener whose logins and ACLs the HTTP listener obeys. Millrace's own.",
             store<&B::http_kafka_listener>),
  };
}

std::vector<Setting> balancing_rows() {
  return {
      broker("auto.replica.balance.enable", boolean(), "true",
             "Whether a new broker is given its share of replicas and leaders. Millrace's own.",
             store<&B::auto_replica_balance_enable>),
      broker("replica.balance.delay.ms", int64(0), "60000",
             "How long a new broker must have run before it is given its share. Millrace's own.",
             store<&B::replica_balance_delay_ms>),
      broker("replica.balance.max.moves", int32(1), "8",
             "How many partitions a balancing or a drain moves at once. Millrace's own.",
             store<&B::replica_balance_max_moves>),
  };
}

}  // namespace

std::vector<Setting> operation_rows() { return merged({watching_rows(), balancing_rows()}); }

}  // namespace millrace::config::rows
