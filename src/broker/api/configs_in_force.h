#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "config/describe.h"

namespace millrace::broker {

// For a setting whose default follows the size of the cluster or of the topic: shows what applies, unless
// a layer at least as strong as `kept` has set it. Tools expect to read back what they have set.
inline void show_in_force(std::vector<config::Description>& settings, std::string_view name, int32_t value,
                          config::Source kept) {
  for (config::Description& setting : settings) {
    if (setting.name != name || setting.source <= kept) continue;
    setting.value = std::to_string(value);
    if (!setting.synonyms.empty() && setting.source == config::Source::default_value) {
      setting.synonyms.front().value = setting.value;
    }
  }
}

}  // namespace millrace::broker
