#pragma once

#include "cli/kit/command.h"

namespace millrace::cli {

void add_consume_commands(kit::Command& root);

}  // namespace millrace::cli
