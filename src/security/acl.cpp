#include "security/acl.h"

#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/log.h"

namespace millrace::security {
namespace {

using namespace std::string_view_literals;

constexpr std::array kResourceTypes{"Unknown"sv,         "Any"sv,     "Topic"sv,
                                    "Group"sv,           "Cluster"sv, "TransactionalId"sv,
                                    "DelegationToken"sv, "User"sv};
constexpr std::array kPatternTypes{"Unknown"sv, "Any"sv, "Match"sv, "Literal"sv, "Prefixed"sv};
constexpr std::array kPermissions{"Unknown"sv, "Any"sv, "Deny"sv, "Allow"sv};
constexpr std::array kOperations{"Unknown"sv,
                                 "Any"sv,
                                 "All"sv,
                                 "Read"sv,
                                 "Write"sv,
                                 "Create"sv,
                                 "Delete"sv,
                                 "Alter"sv,
                                 "Describe"sv,
                                 "ClusterAction"sv,
                                 "DescribeConfigs"sv,
                                 "AlterConfigs"sv,
                                 "IdempotentWrite"sv,
                                 "CreateTokens"sv,
                                 "DescribeTokens"sv,
                                 "TwoPhaseCommit"sv};

// A request may carry any number.
std::string_view look_up(const auto& names, auto value) {
  const auto index = static_cast<uint8_t>(std::to_underlying(value));
  return names[index < names.size() ? index : 0];
}

template <typename Enum>
bool selects(Enum wanted, Enum actual) {
  return wanted == Enum::any || wanted == actual;
}

bool selects(const std::optional<std::string>& wanted, const std::string& actual) {
  return !wanted || *wanted == actual;
}

// Whether the ACL has a say about the resource of this name.
bool covers(const Acl& acl, std::string_view resource) {
  if (acl.pattern_type == PatternType::prefixed) return resource.starts_with(acl.resource);
  return acl.resource == resource || acl.resource == "*";
}

}  // namespace

bool AclFilter::matches(const Acl& acl) const {
  const bool by_pattern = pattern_type == PatternType::match
                              ? !resource || covers(acl, *resource)
                              : selects(pattern_type, acl.pattern_type) && selects(resource, acl.resource);
  return by_pattern && selects(resource_type, acl.resource_type) && selects(principal, acl.principal) &&
         selects(host, acl.host) && selects(operation, acl.operation) && selects(permission, acl.permission);
}

std::string_view name(ResourceType type) { return look_up(kResourceTypes, type); }
std::string_view name(PatternType type) { return look_up(kPatternTypes, type); }
std::string_view name(Permission permission) { return look_up(kPermissions, permission); }
std::string_view name(Operation operation) { return look_up(kOperations, operation); }

bool is_concrete(const Acl& acl) {
  return acl.resource_type >= ResourceType::topic && acl.resource_type <= ResourceType::user &&
         (acl.pattern_type == PatternType::literal || acl.pattern_type == PatternType::prefixed) &&
         acl.operation >= Operation::all && acl.operation <= Operation::two_phase_commit &&
         (acl.permission == Permission::deny || acl.permission == Permission::allow);
}

std::string to_string(const Acl& acl) {
  return fmt::format("{} {} from {} to {} {} {}'{}'", name(acl.permission), log::printable(acl.principal),
                     acl.host == "*" ? "any host" : log::printable(acl.host), name(acl.operation),
                     name(acl.resource_type), acl.pattern_type == PatternType::prefixed ? "prefixed " : "",
                     log::printable(acl.resource));
}

}  // namespace millrace::security
