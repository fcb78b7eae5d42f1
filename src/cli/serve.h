#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace millrace::cli {

struct ServeOptions {
  std::optional<std::string> file;
  std::vector<std::string> overrides;
};

// Runs a broker until SIGTERM or SIGINT.
Result<> serve(const ServeOptions& options);

}  // namespace millrace::cli
