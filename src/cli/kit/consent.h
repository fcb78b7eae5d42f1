#pragma once

#include <string_view>

#include "cli/kit/command.h"

namespace millrace::cli::kit {

// For a command that destroys something.
struct Consent {
  bool yes = false;      // -y, --yes
  bool dry_run = false;  // --dry-run

  // False for a dry run, which wins over --yes. Without either it asks on standard error, and throws if the
  // answer is not yes or there is no terminal to ask on.
  bool given(std::string_view question) const;
};

void add_consent_flags(Command& command, Consent& consent);

}  // namespace millrace::cli::kit
