#pragma once

#include <string>
#include <string_view>

#include "config/table.h"

// What to tell someone about a setting that will not do what they expect.
namespace millrace::config {

// For checked settings of that table: those with no effect, and those that another spelling hides.
Warnings effect_warnings(const std::vector<Setting>& table, const Settings& settings);

// The name that was probably meant, or nothing.
std::string_view suggest_topic_setting(std::string_view name);
std::string_view suggest_broker_setting(std::string_view name);

}  // namespace millrace::config
