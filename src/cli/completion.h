#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/kit/command.h"

namespace millrace::cli {

// `millrace completion SHELL` prints a script that asks `millrace __complete WORD...` at each Tab, so what a
// shell offers always follows the command tree.
void add_completion_commands(kit::Command& root);

inline constexpr std::string_view kCompleteCommand = "__complete";

// `words` follow the program's name, and the last is the one to complete. Prints each candidate, a tab and
// its help. The exit status is 1 if the shell should offer files instead.
int complete(const CLI::App& root, std::span<const std::string> words);

}  // namespace millrace::cli
