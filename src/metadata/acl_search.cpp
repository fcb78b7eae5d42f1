#include "metadata/acl_search.h"

#include <utility>

namespace millrace::metadata {
namespace {

using security::PatternType;
using security::ResourceType;

void search(const Access& access, const security::AclFilter& filter, ResourceType type, PatternType pattern,
            FoundAcls& found) {
  const bool by_name = filter.resource && filter.pattern_type != PatternType::match;
  const std::string_view name = by_name ? std::string_view(*filter.resource) : std::string_view();
  for (auto next = access.acls.lower_bound({type, pattern, name, {}, {}, {}, {}}); next != access.acls.end();
       ++next) {
    const security::Acl& acl = **next;
    if (acl.resource_type != type || acl.pattern_type != pattern || (by_name && acl.resource != name)) return;
    ++found.examined;
    if (filter.matches(acl)) found.acls.push_back(*next);
  }
}

}  // namespace

FoundAcls find_acls(const Access& access, const security::AclFilter& filter) {
  FoundAcls found;
  for (const ResourceType type :
       {ResourceType::topic, ResourceType::group, ResourceType::cluster, ResourceType::transactional_id,
        ResourceType::delegation_token, ResourceType::user}) {
    if (filter.resource_type != ResourceType::any && filter.resource_type != type) continue;
    if (filter.pattern_type != PatternType::prefixed)
      search(access, filter, type, PatternType::literal, found);
    if (filter.pattern_type != PatternType::literal)
      search(access, filter, type, PatternType::prefixed, found);
  }
  return found;
}

Result<> check_filter(const security::AclFilter& filter) {
  const auto check = [](std::string_view what, auto value) -> Result<> {
    if (name(value) != name(decltype(value)::unknown)) return {};
    return fail(Errc::invalid_request, "The filter has {} {}, which means nothing.", what,
                std::to_underlying(value));
  };
  MILLRACE_TRY(check("resource type", filter.resource_type));
  MILLRACE_TRY(check("pattern type", filter.pattern_type));
  MILLRACE_TRY(check("operation", filter.operation));
  return check("permission", filter.permission);
}

}  // namespace millrace::metadata
