#include "cli/kit/consent.h"

#include <cstdio>
#include <iostream>

#include "base/log.h"
#include "cli/kit/progress.h"
#include "cli/kit/text.h"
#include "config/text.h"

namespace millrace::cli::kit {

bool Consent::given(std::string_view question) const {
  if (dry_run || yes) return !dry_run;
  if (!input_is_terminal())
    throw UsageError("there is no terminal to ask on; add --yes, or --dry-run to look first");
  Progress::clear();
  std::fflush(stdout);
  fmt::print(stderr, "{} [yes/no] ", log::printable(question));
  std::string line;
  if (!std::getline(std::cin, line)) note("");
  const std::string answer = config::lowercase(config::trim(line));
  if (answer != "yes" && answer != "y") throw std::runtime_error("nothing was changed");
  return true;
}

void add_consent_flags(Command& command, Consent& consent) {
  command.flag("-y,--yes", consent.yes, "Do not ask first");
  command.flag("--dry-run", consent.dry_run, "Only say what would be done");
}

}  // namespace millrace::cli::kit
