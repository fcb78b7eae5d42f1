#pragma once

#include "cli/kit/command.h"

namespace millrace::cli {

void add_migrate_commands(kit::Command& root);

}  // namespace millrace::cli
