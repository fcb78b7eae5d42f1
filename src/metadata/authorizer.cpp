#include "metadata/authorizer.h"

#include <algorithm>

namespace millrace::metadata {
namespace {

using security::Acl;
using security::Operation;
using security::PatternType;
using security::Permission;
using security::ResourceType;

constexpr std::string_view kWildcard = "*";
constexpr std::string_view kEveryUser = "User:*";

// Before every ACL that has these fields.
Access::AclKey first_key(ResourceType type, PatternType pattern = {}, std::string_view resource = {},
                         std::string_view principal = {}) {
  return {type, pattern, resource, principal, {}, {}, {}};
}

bool implies(Operation granted, Operation wanted) {
  using enum Operation;
  if (wanted == describe) return granted == read || granted == write || granted == remove || granted == alter;
  return wanted == describe_configs && granted == alter_configs;
}

}  // namespace

// What the ACLs that have been read say to one question.
struct Authorizer::Findings {
  ResourceType type;
  Operation operation;
  bool has_acls = false;  // For any principal.
  const Acl* allowing = nullptr;
  const Acl* denying = nullptr;
};

Authorizer::Authorizer(const Access& access, const config::BrokerConfig& config, std::string_view principal,
                       std::string_view host)
    : access_(access),
      open_without_acls_(config.allow_everyone_if_no_acl_found),
      is_super_user_(std::ranges::find(config.super_users, principal) != config.super_users.end()),
      principal_(principal),
      host_(host),
      address_(io::IpRange::parse(host)) {}

// Only an Allow implies other operations: to deny Read is not to deny Describe.
bool Authorizer::applies(const Acl& acl, Operation operation) const {
  if (acl.operation != operation && acl.operation != Operation::all &&
      !(acl.permission == Permission::allow && implies(acl.operation, operation))) {
    return false;
  }
  if (acl.host == kWildcard || acl.host == host_) return true;
  const std::optional<io::IpRange> range = io::IpRange::parse(acl.host);
  return range && address_ && range->contains(*address_);
}

void Authorizer::read_pattern(Findings& findings, PatternType pattern, std::string_view resource) const {
  const auto is_of_pattern = [&](const auto& at) {
    return at != access_.acls.end() && (*at)->resource_type == findings.type &&
           (*at)->pattern_type == pattern && (*at)->resource == resource;
  };
  if (!is_of_pattern(access_.acls.lower_bound(first_key(findings.type, pattern, resource)))) return;
  findings.has_acls = true;
  for (const std::string_view principal : {principal_, kEveryUser}) {
    for (auto at = access_.acls.lower_bound(first_key(findings.type, pattern, resource, principal));
         is_of_pattern(at) && (*at)->principal == principal; ++at) {
      if (!applies(**at, findings.operation)) continue;
      ((*at)->permission == Permission::deny ? findings.denying : findings.allowing) = (*at).get();
    }
  }
}

// The first pattern at or after a prefix of `name` rules out every prefix that is shorter than what the two
// share, so the searches number no more than the places where stored patterns branch off `name`.
void Authorizer::read_prefixes_of(Findings& findings, std::string_view name) const {
  for (size_t length = 0; length <= name.size();) {
    const auto at =
        access_.acls.lower_bound(first_key(findings.type, PatternType::prefixed, name.substr(0, length)));
    if (at == access_.acls.end() || (*at)->resource_type != findings.type) return;
    const std::string_view stored = (*at)->resource;
    const auto shared = static_cast<size_t>(std::ranges::mismatch(stored, name).in1 - stored.begin());
    if (shared < length) return;
    if (shared == stored.size()) read_pattern(findings, PatternType::prefixed, stored);
    length = shared + 1;
  }
}

Verdict Authorizer::decide(ResourceType type, std::string_view name, Operation operation) const {
  if (is_super_user_) return {true};
  Findings findings{type, operation};
  read_pattern(findings, PatternType::literal, kWildcard);
  read_prefixes_of(findings, name);
  read_pattern(findings, PatternType::literal, name);
  if (findings.denying != nullptr) return {false, findings.denying};
  if (findings.allowing != nullptr) return {true, findings.allowing};
  return {open_without_acls_ && !findings.has_acls};
}

bool Authorizer::allows_some(ResourceType type, Operation operation) const {
  if (is_super_user_) return true;
  Findings on_all{type, operation};
  read_pattern(on_all, PatternType::literal, kWildcard);
  if (on_all.denying != nullptr) return false;
  if (on_all.allowing != nullptr || (open_without_acls_ && !on_all.has_acls)) return true;

  const auto& acls = access_.acls_by_principal;
  for (const std::string_view principal : {principal_, kEveryUser}) {
    for (auto at = acls.lower_bound({principal, first_key(type)});
         at != acls.end() && (*at)->principal == principal && (*at)->resource_type == type; ++at) {
      const Acl& acl = **at;
      if (acl.permission != Permission::allow || !applies(acl, operation)) continue;
      Findings against{type, operation};
      read_prefixes_of(against, acl.resource);
      if (acl.pattern_type == PatternType::literal) read_pattern(against, PatternType::literal, acl.resource);
      if (against.denying == nullptr) return true;
    }
  }
  return false;
}

}  // namespace millrace::metadata
