#include "cli/acl_flags.h"

#include <algorithm>

#include <fmt/format.h>

#include "cli/inner_admin.h"
#include "cli/kit/command.h"
#include "config/text.h"

namespace millrace::cli {
namespace {

using config::in_quotes;
using kit::UsageError;
using security::Acl;
using security::Operation;
using security::PatternType;
using security::Permission;
using security::ResourceType;
using Operations = std::set<Operation>;
using Names = std::vector<std::string>;

struct Resource {
  ResourceType type;
  std::string name;
};

// An ACL with any other would never decide a request.
Operations operations_of(ResourceType type) {
  using enum Operation;
  switch (type) {
    case ResourceType::topic:
      return {all, read, write, create, remove, alter, describe, describe_configs, alter_configs};
    case ResourceType::group:
      return {all, read, remove, describe, describe_configs, alter_configs};
    case ResourceType::cluster:
      return {all,           create,          alter, describe, cluster_action, describe_configs,
              alter_configs, idempotent_write};
    default:
      return {all, write, describe, two_phase_commit};
  }
}

// DescribeConfigs, describe_configs and describe-configs are one.
Operation parse_operation(std::string_view text) {
  std::string word = config::lowercase(text);
  std::erase_if(word, [](char letter) { return letter == '-' || letter == '_'; });
  std::vector<std::string_view> names;
  for (auto number = std::to_underlying(Operation::all);
       number <= std::to_underlying(Operation::two_phase_commit); ++number) {
    names.push_back(name(Operation{number}));
    if (config::lowercase(names.back()) == word) return Operation{number};
  }
  throw UsageError(fmt::format("--operation: {} is not one of {}", in_quotes(text), fmt::join(names, ", ")));
}

Operations named_operations(const AclFlags& flags) {
  Operations operations;
  for (const std::string& list : flags.operations) {
    const std::vector<std::string_view> items = config::split_list(list);
    if (items.empty()) throw UsageError("--operation is empty");
    for (const std::string_view item : items) operations.insert(parse_operation(item));
  }
  return operations;
}

// The same as kafka-acls gives for these two.
Operations shorthand_operations(const AclFlags& flags, ResourceType type) {
  using enum Operation;
  Operations operations;
  if (flags.producer && type == ResourceType::topic) operations.insert({write, describe, create});
  if (flags.producer && type == ResourceType::transactional_id) operations.insert({write, describe});
  if (flags.consumer && type == ResourceType::topic) operations.insert({read, describe});
  if (flags.consumer && type == ResourceType::group) operations.insert(read);
  return operations;
}

std::vector<Resource> resources_of(const AclFlags& flags) {
  std::vector<Resource> resources;
  resources.reserve(flags.topics.size() + flags.groups.size() + flags.transactional_ids.size() + 1);
  for (const std::string& name : flags.topics) resources.push_back({ResourceType::topic, name});
  for (const std::string& name : flags.groups) resources.push_back({ResourceType::group, name});
  for (const std::string& name : flags.transactional_ids)
    resources.push_back({ResourceType::transactional_id, name});
  if (flags.cluster) resources.push_back({ResourceType::cluster, std::string(security::kClusterResource)});
  for (const Resource& resource : resources) check_name("a resource's name", resource.name);
  return resources;
}

// The cluster has one name, so a prefix that is meant for the other resources does not apply to it.
PatternType pattern_of(const AclFlags& flags, ResourceType type, PatternType fallback) {
  if (!flags.pattern || type == ResourceType::cluster) return fallback;
  if (flags.pattern == "match") return PatternType::match;
  if (flags.pattern == "prefixed") return PatternType::prefixed;
  return flags.pattern == "literal" ? PatternType::literal : PatternType::any;
}

// A name without a type is a user's. A certificate's subject may have a colon after its first '='.
Names principals_in(const Names& given) {
  Names principals;
  for (const std::string& text : given) {
    check_name("a principal", text);
    principals.push_back(text.find(':') < text.find('=') ? text : "User:" + text);
    check_name("a principal", principals.back());
  }
  return principals;
}

// These would be stored, and then match nothing, which for a denial is dangerous.
void check_principal(const std::string& principal) {
  if (principal.starts_with("User:") || !config::lowercase(principal).starts_with("user:")) return;
  throw UsageError(fmt::format("{} matches nobody; its type is spelled User:", in_quotes(principal)));
}

void check_host(const std::string& host) {
  check_name("a host", host);
  const std::string_view digits = host.contains(':') ? "0123456789abcdefABCDEF:./" : "0123456789./";
  if (host != "*" && host.find_first_not_of(digits) != std::string::npos)
    throw UsageError(in_quotes(host) +
                     " is not an IP address or *; brokers do not look up the names of hosts");
}

void check_wildcard(const Resource& resource, PatternType pattern) {
  if (!resource.name.ends_with('*') || (resource.name == "*" && pattern == PatternType::literal)) return;
  if (resource.name != "*" && resource.type != ResourceType::topic) return;
  throw UsageError(in_quotes(resource.name) +
                   ": * stands for all only alone and literal; give a prefix without it, and "
                   "--resource-pattern-type prefixed");
}

void check_complete(const AclFlags& flags) {
  if (flags.allow.principals.empty() && flags.deny.principals.empty())
    throw UsageError("name someone with --allow-principal or --deny-principal");
  if (flags.allow.principals.empty() && !flags.allow.hosts.empty())
    throw UsageError("--allow-host needs --allow-principal");
  if (flags.deny.principals.empty() && !flags.deny.hosts.empty())
    throw UsageError("--deny-host needs --deny-principal");
  if (flags.producer && flags.topics.empty()) throw UsageError("--producer needs --topic");
  if (flags.consumer && (flags.topics.empty() || flags.groups.empty()))
    throw UsageError("--consumer needs --topic and --group");
  if (resources_of(flags).empty())
    throw UsageError("name a resource with --topic, --group, --transactional-id or --cluster");
  if (flags.operations.empty() && !flags.producer && !flags.consumer)
    throw UsageError("say what for with --operation, --producer or --consumer");
}

void add_side(std::set<Acl>& acls, Acl acl, const AclFlags::Side& side, Permission permission) {
  acl.permission = permission;
  for (const std::string& principal : principals_in(side.principals)) {
    check_principal(principal);
    acl.principal = principal;
    for (const std::string& host : side.hosts.empty() ? Names{"*"} : side.hosts) {
      check_host(host);
      acl.host = host;
      acls.insert(acl);
    }
  }
}

bool is_among(const Names& names, const std::string& name) {
  return names.empty() || std::ranges::count(names, name) > 0;
}

bool is_given(const AclFlags::Side& side) { return !side.principals.empty() || !side.hosts.empty(); }

bool has_whom(const AclFlags& flags, const Acl& acl) {
  if (!is_among(principals_in(flags.principals), acl.principal)) return false;
  if (!is_given(flags.allow) && !is_given(flags.deny)) return true;
  const AclFlags::Side& side = acl.permission == Permission::allow ? flags.allow : flags.deny;
  return is_given(side) && is_among(principals_in(side.principals), acl.principal) &&
         is_among(side.hosts, acl.host);
}

}  // namespace

std::set<Acl> AclFlags::spelled_out() const {
  check_complete(*this);
  const Operations named = named_operations(*this);
  Operations unused = named;
  std::set<Acl> acls;
  for (const Resource& resource : resources_of(*this)) {
    const PatternType pattern_type = pattern_of(*this, resource.type, PatternType::literal);
    check_wildcard(resource, pattern_type);
    const Operations possible = operations_of(resource.type);
    Operations wanted = shorthand_operations(*this, resource.type);
    std::ranges::set_intersection(named, possible, std::inserter(wanted, wanted.end()));
    if (wanted.empty())
      throw UsageError(fmt::format("a {} has none of those operations", name(resource.type)));
    for (const Operation operation : wanted) {
      unused.erase(operation);
      const Acl acl{resource.type, pattern_type, resource.name, "", "", operation};
      add_side(acls, acl, allow, Permission::allow);
      add_side(acls, acl, deny, Permission::deny);
    }
  }
  if (!unused.empty())
    throw UsageError(fmt::format("--operation: none of those resources has {}", name(*unused.begin())));
  return acls;
}

std::set<Acl> AclFlags::select(const std::set<Acl>& acls) const {
  const Operations named = named_operations(*this);
  std::vector<security::AclFilter> filters;
  for (const Resource& resource : resources_of(*this))
    filters.push_back({resource.type, pattern_of(*this, resource.type, PatternType::any), resource.name});
  if (filters.empty())
    filters.push_back({.pattern_type = pattern_of(*this, ResourceType::any, PatternType::any)});

  std::set<Acl> selected;
  for (const Acl& acl : acls) {
    const bool has_operation = (named.empty() && !producer && !consumer) || named.contains(acl.operation) ||
                               shorthand_operations(*this, acl.resource_type).contains(acl.operation);
    const auto matches = [&](const security::AclFilter& filter) { return filter.matches(acl); };
    if (has_operation && has_whom(*this, acl) && std::ranges::any_of(filters, matches)) selected.insert(acl);
  }
  return selected;
}

bool AclFlags::selects_all() const {
  return !is_given(allow) && !is_given(deny) && principals.empty() && resources_of(*this).empty() &&
         operations.empty() && !producer && !consumer && pattern != "literal" && pattern != "prefixed";
}

}  // namespace millrace::cli
