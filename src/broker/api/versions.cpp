#include "broker/api/versions.h"

#include <algorithm>
#include <cctype>

#include "broker/api/request.h"
#include "protocol/api_versions.h"

namespace millrace::broker {
namespace {

using protocol::ApiVersionsRequest;
using protocol::ApiVersionsResponse;
using protocol::ErrorCode;

ApiVersionsResponse::ApiVersion range_of(const Api& api) {
  return {std::to_underlying(api.key), api.advertised_min_version.value_or(api.min_version), api.max_version};
}

bool is_software_label(std::string_view text) {
  const auto alphanumeric = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  return !text.empty() && alphanumeric(text.front()) && alphanumeric(text.back()) &&
         std::ranges::all_of(
             text, [&](char letter) { return alphanumeric(letter) || letter == '-' || letter == '.'; });
}

// All that an answer depends on. A client that has yet to log in has no Request.
struct Asked {
  int16_t version;
  const config::BrokerConfig& config;
  const metadata::Image& image;
};

ErrorCode check(const Asked& request, const ApiVersionsRequest& message) {
  if (request.version >= 3 && !(is_software_label(message.client_software_name) &&
                                is_software_label(message.client_software_version))) {
    return ErrorCode::invalid_request;
  }
  // A client may say whom it meant to reach, in case the address has passed to another broker.
  if (message.cluster_id.has_value() != (message.node_id != -1)) return ErrorCode::invalid_request;
  if (message.cluster_id &&
      (message.cluster_id != request.image.cluster_id() || message.node_id != request.config.node_id.value)) {
    return ErrorCode::rebootstrap_required;
  }
  return ErrorCode::none;
}

// A finalized feature switches clients to its protocol, so it waits until every broker can serve that.
void add_features(const Asked& request, ApiVersionsResponse& response) {
  constexpr int16_t kFirstVersionWithFeaturesFromZero = 4;
  const int16_t level = request.image.level();
  const auto add = [&](const char* name, int16_t version, bool finalized) {
    if (request.version >= kFirstVersionWithFeaturesFromZero)
      response.supported_features.push_back({name, 0, version});
    if (finalized) response.finalized_features.push_back({name, version, version});
  };
  if (find_api(std::to_underlying(protocol::ApiKey::consumer_group_heartbeat)) != nullptr) {
    add("group.version", 1,
        request.config.group_coordinator_rebalance_protocols.consumer &&
            level >= metadata::kGroupConfigsLevel);
  }
  add("transaction.version", 2, level >= metadata::kTransactionsLevel);
  // Clients keep the features of the highest epoch, and the level never falls.
  response.finalized_features_epoch = level;
}

ApiVersionsResponse answer(const Asked& request, const ApiVersionsRequest& message) {
  ApiVersionsResponse response{.error_code = check(request, message)};
  if (response.error_code == ErrorCode::none) {
    for (const Api& api : served_apis()) {
      if (!api.is_private) response.api_keys.push_back(range_of(api));
    }
    add_features(request, response);
  }
  return response;
}

io::Task<ApiVersionsResponse> handle_api_versions(Request& request, ApiVersionsRequest message, OpenToAll) {
  co_return answer({request.version, request.config(), *request.shard.image()}, message);
}

}  // namespace

io::Outgoing refuse_api_versions(int32_t correlation_id) {
  const ApiVersionsResponse response{ErrorCode::unsupported_version, {range_of(versions_apis().front())}};
  return protocol::frame_response(correlation_id, response, 0);
}

Result<io::Outgoing> answer_api_versions(ByteView frame, const config::BrokerConfig& config,
                                         const metadata::Image& image) {
  MILLRACE_TRY_VALUE(prefix, protocol::peek_request(frame));
  const auto [key, version, id] = prefix;
  if (version < ApiVersionsRequest::kMinVersion || version > ApiVersionsRequest::kMaxVersion) {
    return refuse_api_versions(id);
  }
  protocol::Reader reader(frame);
  MILLRACE_TRY(protocol::parse_request_header(reader, protocol::is_flexible<ApiVersionsRequest>(version)));
  MILLRACE_TRY_VALUE(message, protocol::decode<ApiVersionsRequest>(reader.rest(), version));
  return protocol::frame_response(id, answer({version, config, image}, message), version);
}

std::vector<Api> versions_apis() { return {serve<ApiVersionsRequest, handle_api_versions>()}; }

}  // namespace millrace::broker
