#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"
#include "config/security.h"

namespace millrace::config {

// The value of sasl.initial.users: `SCRAM-SHA-256=[name=ann,password=x]`, any number of times. An error never
// quotes it.
Result<std::vector<Login>> parse_initial_users(std::string_view text);

}  // namespace millrace::config
