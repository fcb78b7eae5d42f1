#include "broker/api/request.h"

#include <algorithm>

namespace millrace::broker {

std::optional<io::Address> Request::address_of(const metadata::Broker& broker) const {
  const metadata::Endpoint* endpoint = broker.find_endpoint(client.listener);
  if (endpoint == nullptr) return std::nullopt;
  return io::Address{endpoint->host.empty() ? client.local.host : endpoint->host, endpoint->port};
}

const std::vector<Api>& served_apis() {
  static const std::vector<Api> apis = [] {
    std::vector<Api> all;
    for (const auto family :
         {versions_apis, cluster_apis,  produce_apis,      fetch_apis,   positions_apis, replicas_apis,
          upkeep_apis,   metadata_apis, topics_apis,       leaders_apis, configs_apis,   producer_ids_apis,
          groups_apis,   offsets_apis,  transactions_apis, acls_apis,    users_apis,     quotas_apis,
          login_apis,    traffic_apis,  log_dirs_apis,     import_apis,  balancing_apis}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    std::ranges::sort(all, {}, &Api::key);
    return all;
  }();
  return apis;
}

const Api* find_api(int16_t key) {
  const std::vector<Api>& apis = served_apis();
  const auto found = std::ranges::find(apis, static_cast<protocol::ApiKey>(key), &Api::key);
  return found == apis.end() ? nullptr : &*found;
}

}  // namespace millrace::broker
