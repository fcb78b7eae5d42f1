#pragma once

#include <cstddef>
#include <vector>

#include "base/result.h"
#include "metadata/access.h"

namespace millrace::metadata {

struct FoundAcls {
  std::vector<AclPtr> acls;  // Those of one resource pattern are together.
  size_t examined = 0;       // What the search cost.
};

// A filter that names a resource reads only that resource's ACLs, unless its pattern type is `match`.
FoundAcls find_acls(const Access& access, const security::AclFilter& filter);

// Errc::invalid_request if a number in it means nothing.
Result<> check_filter(const security::AclFilter& filter);

}  // namespace millrace::metadata
