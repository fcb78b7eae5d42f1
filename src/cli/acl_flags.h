#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "security/acl.h"

namespace millrace::cli {

// The options of `millrace acl`, as they were typed. Its functions throw UsageError.
struct AclFlags {
  struct Side {
    std::vector<std::string> principals;
    std::vector<std::string> hosts;
  };

  Side allow;
  Side deny;
  std::vector<std::string> principals;  // Of either side. Only selects.
  std::vector<std::string> topics;
  std::vector<std::string> groups;
  std::vector<std::string> transactional_ids;
  bool cluster = false;
  std::optional<std::string> pattern;
  std::vector<std::string> operations;  // Each may be a list.
  bool producer = false;
  bool consumer = false;

  // An ACL for each principal, host, resource, and operation that the resource has.
  std::set<security::Acl> spelled_out() const;
  // Those of `acls` that agree with every kind of option that was given.
  std::set<security::Acl> select(const std::set<security::Acl>& acls) const;
  bool selects_all() const;
};

}  // namespace millrace::cli
