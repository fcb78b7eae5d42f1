#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::security {

// All four are numbered as in the protocol. `any` and `match` occur only in filters.
enum class ResourceType : int8_t {
  unknown,
  any,
  topic,
  group,
  cluster,
  transactional_id,
  delegation_token,
  user
};
enum class PatternType : int8_t { unknown, any, match, literal, prefixed };
enum class Permission : int8_t { unknown, any, deny, allow };
enum class Operation : int8_t {
  unknown,
  any,
  all,
  read,
  write,
  create,
  remove,
  alter,
  describe,
  cluster_action,
  describe_configs,
  alter_configs,
  idempotent_write,
  create_tokens,
  describe_tokens,
  two_phase_commit,
};

inline constexpr std::string_view kClusterResource = "kafka-cluster";
inline constexpr std::string_view kAnonymous = "User:ANONYMOUS";

struct Acl {
  ResourceType resource_type{};
  PatternType pattern_type{};
  std::string resource;  // A literal "*" is every resource of the type.
  std::string principal;
  std::string host;
  Operation operation{};
  Permission permission{};

  auto operator<=>(const Acl&) const = default;
};

// Selects ACLs to list or delete. What is absent matches all.
struct AclFilter {
  ResourceType resource_type = ResourceType::any;
  PatternType pattern_type = PatternType::any;
  std::optional<std::string> resource;
  std::optional<std::string> principal;
  std::optional<std::string> host;
  Operation operation = Operation::any;
  Permission permission = Permission::any;

  bool matches(const Acl& acl) const;
};

// As kafka-acls spells them on its command line: "Topic", "Prefixed", "Allow", "DescribeConfigs".
std::string_view name(ResourceType type);
std::string_view name(PatternType type);
std::string_view name(Permission permission);
std::string_view name(Operation operation);

// Whether each number is one that an ACL can have, and not `unknown` or one for filters.
bool is_concrete(const Acl& acl);

// One line for a person, with control characters made visible.
std::string to_string(const Acl& acl);

}  // namespace millrace::security
