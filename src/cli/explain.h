#pragma once

#include "cli/kit/command.h"

namespace millrace::cli {

// millrace explain group|topic|connection
void add_explain_commands(kit::Command& root);

}  // namespace millrace::cli
