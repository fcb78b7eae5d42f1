#include "config/group_config.h"

#include <algorithm>

#include "config/group_bounds.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::config {

GroupConfig resolve_group(const BrokerConfig& broker, const Settings& overrides) {
  GroupConfig config;
  for (const GroupBounds& bounds : group_bounds(broker)) {
    const auto found = overrides.empty() ? overrides.end() : overrides.find(bounds.name());
    const auto own = found == overrides.end() ? std::nullopt : parse_integer(trim(found->second));
    config.*bounds.field =
        own ? static_cast<int32_t>(std::max<int64_t>(bounds.min, std::min<int64_t>(*own, bounds.max)))
            : bounds.fallback;
  }
  return config;
}

}  // namespace millrace::config
