// The calls about the cluster as a whole.
#include "http/api/look.h"
#include "protocol/describe_log_dirs.h"
#include "protocol/describe_traffic.h"

namespace millrace::http::api {

Answer describe_cluster(Session& session, const Arguments&) {
  const Expected<Layout> layout = co_await layout_of(session, std::nullopt);
  if (!layout) co_return refuse(layout.error());
  JsonArray brokers;
  for (const auto& [id, host, port, rack] : layout->brokers)
    brokers.push_back(JsonObject{{"id", id}, {"host", host}, {"port", port}, {"rack", json::or_null(rack)}});
  JsonArray topics;
  for (const Layout::Topic& topic : layout->topics) {
    if (topic.error_code == ErrorCode::none) topics.push_back(layout_json(topic));
  }
  co_return JsonObject{{"id", layout->cluster_id.value_or("")},
                       {"brokers", std::move(brokers)},
                       {"topics", std::move(topics)}};
}

Answer describe_traffic(Session& session, const Arguments&) {
  const Expected<Layout> layout = co_await layout_of(session, std::vector<std::string>());
  if (!layout) co_return refuse(layout.error());
  const protocol::DescribeTrafficRequest totals{.topics = std::vector<std::string>()};
  JsonArray brokers;
  for (const auto& [broker, traffic] : co_await ask_every_broker(session, *layout, totals)) {
    brokers.push_back(JsonObject{{"broker", broker.value},
                                 {"time", traffic.started_ms + traffic.uptime_ms},
                                 {"bytes_in", traffic.total.bytes_in},
                                 {"bytes_out", traffic.total.bytes_out},
                                 {"records_in", traffic.total.records_in},
                                 {"requests", traffic.requests},
                                 {"connections", traffic.connections}});
  }
  co_return JsonObject{{"brokers", std::move(brokers)}};
}

Answer describe_storage(Session& session, const Arguments&) {
  const Expected<Layout> layout = co_await layout_of(session, std::nullopt);
  if (!layout) co_return refuse(layout.error());
  std::map<std::string, int64_t> sizes;
  for (const Layout::Topic& topic : layout->topics) sizes[topic.name.value_or("")] = 0;
  const protocol::DescribeLogDirsRequest everything{.topics = std::nullopt};
  JsonArray folders;
  for (const auto& [broker, reply] : co_await ask_every_broker(session, *layout, everything)) {
    if (reply.error_code == ErrorCode::cluster_authorization_failed)
      co_return pass_on(client::refusal(reply.error_code, "the data folders"));
    for (const auto& folder : reply.results) {
      folders.push_back(JsonObject{{"broker", broker.value},
                                   {"path", folder.log_dir},
                                   {"failed", folder.error_code != ErrorCode::none},
                                   {"total_bytes", folder.total_bytes},
                                   {"free_bytes", folder.usable_bytes}});
      for (const auto& topic : folder.topics) {
        const auto size = sizes.find(topic.name);
        if (size == sizes.end()) continue;
        for (const auto& partition : topic.partitions) size->second += partition.partition_size;
      }
    }
  }
  JsonArray topics;
  for (const auto& [name, bytes] : sizes) topics.push_back(JsonArray{name, bytes});
  co_return JsonObject{{"folders", std::move(folders)}, {"topics", std::move(topics)}};
}

}  // namespace millrace::http::api
