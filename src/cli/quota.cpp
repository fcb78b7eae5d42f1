#include "cli/quota.h"

#include <cmath>

#include "cli/inner_admin.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "client/admin/quotas.h"
#include "config/text.h"
#include "security/quota.h"

namespace millrace::cli {
namespace {

using client::admin::quota_subject;
using client::admin::QuotaChanges;
using client::admin::QuotaEntity;
using client::admin::Quotas;
using security::kQuotaKeys;
using Limits = Quotas::mapped_type;

// By security::QuotaKind.
constexpr std::array<std::string_view, kQuotaKeys.size()> kMeanings{
    "Bytes a second to each broker", "Bytes a second from each broker",
    "Share of one thread's time on each broker"};

struct Naming {
  std::optional<std::string> name;
  bool is_default = false;
};

// Each command takes some of these.
struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  Naming user;
  Naming client_id;
  Limits limits;
  std::array<bool, kQuotaKeys.size()> removes{};
};

bool counts_bytes(std::string_view key) { return key.ends_with("_byte_rate"); }

std::string option_for(std::string_view key) {
  std::string option = fmt::format("--{}", key);
  std::ranges::replace(option, '_', '-');
  return option;
}

double parse_limit(std::string_view key, std::string_view text) {
  const std::string_view unit = counts_bytes(key) ? "/s" : "%";
  if (text.ends_with(unit)) text.remove_suffix(unit.size());
  double limit = 0;
  if (counts_bytes(key)) {
    limit = static_cast<double>(kit::parse_size(text));
  } else if (const auto value = config::parse_value({.type = config::Type::real, .max = INT32_MAX}, text)) {
    limit = value->real;
  }
  if (limit > 0) return limit;
  throw kit::UsageError("it must be a number above 0; millrace quota delete lifts a limit");
}

std::string limit_text(std::string_view key, double limit) {
  std::string number = fmt::to_string(limit);
  if (!counts_bytes(key)) return key.ends_with("percentage") ? number + "%" : number;
  const std::string exact = kit::human_value("rate.bytes", number);
  return (exact.empty() ? number + "B" : exact) + "/s";
}

QuotaEntity entity_of(const Options& options) {
  QuotaEntity entity;
  for (const auto& [type, naming] : {std::pair("user", options.user), {"client-id", options.client_id}}) {
    if (naming.name) check_name(option_for(type), *naming.name);
    if (naming.name || naming.is_default) entity[type] = naming.name;
  }
  return entity;
}

QuotaEntity required_entity(const Options& options) {
  QuotaEntity entity = entity_of(options);
  if (entity.empty())
    throw kit::UsageError("say for whom with --user, --default-user, --client-id or --default-client-id");
  return entity;
}

kit::JsonObject as_json(const QuotaEntity& entity, const Limits& limits) {
  kit::JsonObject whom;
  for (const auto& [type, name] : entity) whom[type] = kit::or_null(name);
  kit::JsonObject values;
  // A whole number would otherwise be written as 1E7.
  constexpr double kLargestExact = 9e15;
  for (const auto& [key, limit] : limits) {
    const bool is_whole = std::abs(limit) < kLargestExact && limit == std::floor(limit);
    values[key] = is_whole ? kit::Json(static_cast<int64_t>(limit)) : kit::Json(limit);
  }
  return {{"entity", std::move(whom)}, {"limits", std::move(values)}};
}

std::string in_words(const Limits& limits) {
  std::vector<std::string> items;
  for (const auto& [key, limit] : limits) items.push_back(fmt::format("{} {}", key, limit_text(key, limit)));
  return fmt::to_string(fmt::join(items, ", "));
}

int set_quota(const Options& options) {
  const QuotaEntity entity = required_entity(options);
  if (options.limits.empty())
    throw kit::UsageError("give --producer-byte-rate, --consumer-byte-rate or --request-percentage");
  InnerAdmin admin(options.client);
  Limits limits = admin.look(client::admin::list_quotas)[entity];
  admin.change(client::admin::alter_quota, entity,
               QuotaChanges(options.limits.begin(), options.limits.end()));
  for (const auto& [key, limit] : options.limits) limits[key] = limit;
  if (options.client.json) {
    kit::print_json(as_json(entity, limits));
  } else {
    kit::say(fmt::format("The quota of {} is now {}.", quota_subject(entity), in_words(limits)));
  }
  return kit::kSuccess;
}

int list_quotas(const Options& options) {
  const QuotaEntity wanted = entity_of(options);
  kit::Table table({"FOR", "LIMIT", "VALUE"});
  for (const auto& [entity, limits] : InnerAdmin(options.client).look(client::admin::list_quotas)) {
    if (!std::ranges::includes(entity, wanted)) continue;
    if (options.client.json) kit::print_json(as_json(entity, limits));
    for (const auto& [key, limit] : limits) table.add({quota_subject(entity), key, limit_text(key, limit)});
  }
  if (!options.client.json) table.print();
  return kit::kSuccess;
}

int delete_quota(const Options& options) {
  const QuotaEntity entity = required_entity(options);
  InnerAdmin admin(options.client);
  const Limits existing = admin.look(client::admin::list_quotas)[entity];
  if (existing.empty()) throw std::runtime_error(quota_subject(entity) + " has no quota");
  Limits limits;
  for (size_t kind = 0; kind < kQuotaKeys.size(); ++kind) {
    if (!options.removes[kind]) continue;
    const auto found = existing.find(std::string(kQuotaKeys[kind]));
    if (found == existing.end())
      throw std::runtime_error(fmt::format("{} has no {}", quota_subject(entity), kQuotaKeys[kind]));
    limits.insert(*found);
  }
  if (limits.empty()) limits = existing;
  const std::string what = fmt::format("{} of {}", in_words(limits), quota_subject(entity));
  const bool agreed = options.consent.given(fmt::format("Delete {}?", what));
  QuotaChanges changes;
  for (const auto& [key, limit] : limits) changes[key] = std::nullopt;
  if (agreed) admin.change(client::admin::alter_quota, entity, changes);
  if (options.client.json) {
    kit::JsonObject object = as_json(entity, limits);
    object["dry_run"] = !agreed;
    kit::print_json(object);
  } else {
    kit::say(fmt::format("{} {}.", agreed ? "Deleted" : "Would delete", what));
  }
  return kit::kSuccess;
}

void add_entity_flags(kit::Command& command, Options& options) {
  const kit::Argument user = command.option("--user", options.user.name, "This user").shown_as("USER");
  command.flag("--default-user", options.user.is_default, "Each user without a quota of its own")
      .excludes(user);
  const kit::Argument id =
      command.option("--client-id", options.client_id.name, "This client id").shown_as("ID");
  command.flag("--default-client-id", options.client_id.is_default, "Each client id without one")
      .excludes(id);
}

}  // namespace

void add_quota_commands(kit::Command& root) {
  kit::Command& quota = root.subcommand("quota", "Set, list or delete quotas");
  auto& options = quota.keep<Options>();
  kit::Command& set = quota.subcommand("set", "Limit a user, a client id, or the two together");
  kit::Command& list = quota.subcommand("list", "List quotas");
  kit::Command& remove = quota.subcommand("delete", "Lift the limits of a user or a client id");
  for (kit::Command* command : {&set, &list, &remove}) add_entity_flags(*command, options);

  for (size_t kind = 0; kind < kQuotaKeys.size(); ++kind) {
    const std::string key(kQuotaKeys[kind]);
    const auto take = [&options, key](const std::string& text) {
      options.limits[key] = parse_limit(key, text);
    };
    set.parsed_option(option_for(key), take, std::string(kMeanings[kind]))
        .shown_as(counts_bytes(key) ? "SIZE" : "PERCENT");
    remove.flag(option_for(key), options.removes[kind], "Only this limit");
  }
  set.footer("Example: millrace quota set --user ann --producer-byte-rate 10MB");
  set.runs([&options] { return set_quota(options); });
  list.runs([&options] { return list_quotas(options); });
  kit::add_consent_flags(remove, options.consent);
  remove.runs([&options] { return delete_quota(options); });

  for (kit::Command* command : {&set, &list, &remove}) kit::add_client_flags(*command, options.client);
}

}  // namespace millrace::cli
