#pragma once

#include <string>
#include <string_view>

#include "cli/kit/command.h"

namespace millrace::cli {

// The install runs `millrace __manual`, so that the man page always follows the command tree.
inline constexpr std::string_view kManualCommand = "__manual";

// millrace(1), in roff.
std::string manual_page(const CLI::App& root);

}  // namespace millrace::cli
