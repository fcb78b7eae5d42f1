#include "client/admin/quotas.h"

#include <ranges>

#include "client/admin/answers.h"
#include "config/text.h"
#include "protocol/alter_client_quotas.h"
#include "protocol/describe_client_quotas.h"

namespace millrace::client::admin {
namespace {

using protocol::DescribeClientQuotasRequest;
using protocol::DescribeClientQuotasResponse;

Quotas quotas_in(const DescribeClientQuotasResponse& response) {
  Quotas quotas;
  if (!response.entries) return quotas;
  for (const auto& entry : *response.entries) {
    QuotaEntity entity;
    for (const auto& [type, name] : entry.entity) entity[type] = name;
    for (const auto& [key, value] : entry.values) quotas[entity][key] = value;
  }
  return quotas;
}

}  // namespace

std::string quota_subject(const QuotaEntity& entity) {
  std::string words;
  for (const auto& [type, name] : std::views::reverse(entity)) {
    const std::string noun = type == "client-id" ? "client id" : type;
    if (!words.empty()) words += " with ";
    words += name ? fmt::format("{} {}", noun, config::in_quotes(*name)) : "the default " + noun;
  }
  return words;
}

io::Task<Outcome<Quotas>> list_quotas(Cluster& cluster, Attempts& attempts) {
  const auto response = co_await ask_for(cluster, DescribeClientQuotasRequest(), "the quotas", attempts);
  if (!response) co_return failure(response.error());
  co_return quotas_in(*response);
}

io::Task<Outcome<>> alter_quota(Cluster& cluster, QuotaEntity entity, QuotaChanges changes,
                                Attempts& attempts) {
  protocol::AlterClientQuotasRequest request;
  auto& entry = request.entries.emplace_back();
  for (const auto& [type, name] : entity) entry.entity.push_back({type, name});
  for (const auto& [key, value] : changes) entry.ops.push_back({key, value.value_or(0), !value});
  const auto altered = co_await ask_about(cluster, AnyBroker(), std::move(request),
                                          &protocol::AlterClientQuotasResponse::entries,
                                          "the quota of " + quota_subject(entity), attempts);
  if (!altered) co_return failure(altered.error());
  const auto shows = [&](const DescribeClientQuotasResponse& response) {
    const std::map<std::string, double> shown = quotas_in(response)[entity];
    return response.error_code != ErrorCode::none || std::ranges::all_of(changes, [&](const auto& change) {
             const auto found = shown.find(change.first);
             return found == shown.end() ? !change.second : change.second == found->second;
           });
  };
  co_await await_spread(cluster, DescribeClientQuotasRequest(), shows, attempts);
  co_return Outcome<>();
}

}  // namespace millrace::client::admin
