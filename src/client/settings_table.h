#pragma once

#include <span>
#include <string_view>

#include "config/value.h"

namespace millrace::client {

struct Setting {
  std::string_view name;
  std::string_view used_by;
  std::string_view default_value;
  config::Domain domain;
  std::string_view help;
  bool is_secret = false;  // Any text is taken as it is, and never shown.
};

std::span<const Setting> settings_table();

}  // namespace millrace::client
