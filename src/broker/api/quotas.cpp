#include <set>
#include <utility>

#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "controller/controller.h"
#include "controller/items.h"
#include "metadata/access.h"
#include "protocol/alter_client_quotas.h"
#include "protocol/describe_client_quotas.h"

namespace millrace::broker {
namespace {

using AlterRequest = protocol::AlterClientQuotasRequest;
using AlterResponse = protocol::AlterClientQuotasResponse;
using DescribeRequest = protocol::DescribeClientQuotasRequest;
using DescribeResponse = protocol::DescribeClientQuotasResponse;
using controller::QuotaChange;
using security::Naming;
using security::Operation;

constexpr int8_t kMatchName = 0;
constexpr int8_t kMatchDefault = 1;
constexpr int8_t kMatchAny = 2;

Result<> check_filter(const std::vector<DescribeRequest::Component>& components) {
  std::set<std::string_view> types;
  for (const auto& [type, match_type, match] : components) {
    if (type != "user" && type != "client-id" && type != "ip") {
      return fail(type.empty() ? Errc::invalid_request : Errc::unsupported,
                  "A quota is for a 'user' or a 'client-id', not for {}.", controller::in_quotes(type));
    }
    if (!types.insert(type).second)
      return fail(Errc::invalid_request, "The filter has more than one {}.", type);
    if (match_type < kMatchName || match_type > kMatchAny ||
        match.has_value() != (match_type == kMatchName)) {
      return fail(Errc::invalid_request, "Match the {} by type 0 with a name, or by type 1 or 2 without one.",
                  type);
    }
  }
  if (types.contains("ip") && types.size() > 1)
    return fail(Errc::invalid_request, "A filter for an ip cannot have a user or a client-id too.");
  return {};
}

bool matches(const DescribeRequest& filter, const security::QuotaEntity& entity) {
  for (const auto& [type, match_type, match] : filter.components) {
    if (type == "ip") return false;
    const Naming naming = type == "user" ? entity.user_naming : entity.client_naming;
    const std::string& name = type == "user" ? entity.user : entity.client_id;
    if (naming == Naming::absent || (match_type == kMatchDefault && naming != Naming::by_default))
      return false;
    if (match_type == kMatchName && (naming != Naming::named || name != match)) return false;
  }
  const size_t parts = entity.user_naming != Naming::absent && entity.client_naming != Naming::absent ? 2 : 1;
  return !filter.strict || parts == filter.components.size();
}

DescribeResponse::Entry describe(const security::Quota& quota) {
  DescribeResponse::Entry entry;
  const auto add_part = [&](const char* type, Naming naming, const std::string& name) {
    if (naming == Naming::named) entry.entity.push_back({type, name});
    if (naming == Naming::by_default) entry.entity.push_back({type, std::nullopt});
  };
  add_part("user", quota.entity.user_naming, quota.entity.user);
  add_part("client-id", quota.entity.client_naming, quota.entity.client_id);
  for (size_t kind = 0; kind < quota.limits.size(); ++kind) {
    if (const auto& limit = quota.limits[kind])
      entry.values.push_back({std::string(security::kQuotaKeys[kind]), *limit});
  }
  return entry;
}

io::Task<DescribeResponse> handle_describe_quotas(Request& request, DescribeRequest message,
                                                  OnCluster<Operation::describe_configs> may_describe) {
  const Result<> taken =
      may_describe() ? check_filter(message.components)
                     : fail(Errc::unauthorized, "Listing quotas needs DescribeConfigs on the cluster.");
  DescribeResponse response;
  note_outcome(response, taken);
  if (!taken) co_return response;
  std::vector<DescribeResponse::Entry> entries;
  for (const metadata::QuotaPtr& quota : request.shard.image()->access()->quotas) {
    if (matches(message, quota->entity)) entries.push_back(describe(*quota));
  }
  response.entries = std::move(entries);
  co_return response;
}

QuotaChange to_change(const AlterRequest::Entry& wanted) {
  QuotaChange change;
  for (const auto& [type, name] : wanted.entity) change.entity.push_back({type, name});
  for (const auto& [key, value, remove] : wanted.ops)
    change.steps.push_back({key, remove ? std::nullopt : std::optional(value)});
  return change;
}

// An entity that the request repeats is refused, and answered once.
io::Task<AlterResponse> handle_alter_quotas(Request& request, AlterRequest message,
                                            OnCluster<Operation::alter_configs> may_alter) {
  std::vector<QuotaChange> changes;
  changes.reserve(message.entries.size());
  for (const auto& wanted : message.entries) changes.push_back(to_change(wanted));
  controller::Outcomes<> outcomes;
  if (may_alter()) {
    outcomes = co_await request.controller().alter_quotas(
        changes, message.validate_only ? controller::Mode::validate_only : controller::Mode::commit);
  } else {
    outcomes = controller::refuse_all<void>(
        changes.size(), {Errc::unauthorized, "Changing quotas needs AlterConfigs on the cluster."});
  }

  AlterResponse response;
  std::set<std::set<QuotaChange::Part>> answered;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!answered.emplace(changes[i].entity.begin(), changes[i].entity.end()).second) continue;
    response.entries.push_back({.entity = std::move(message.entries[i].entity)});
    note_outcome(response.entries.back(), outcomes[i]);
  }
  co_return response;
}

}  // namespace

std::vector<Api> quotas_apis() {
  return {serve<DescribeRequest, handle_describe_quotas>(), serve<AlterRequest, handle_alter_quotas>()};
}

}  // namespace millrace::broker
