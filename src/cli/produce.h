#pragma once

#include "cli/kit/command.h"

namespace millrace::cli {

void add_produce_commands(kit::Command& root);

}  // namespace millrace::cli
