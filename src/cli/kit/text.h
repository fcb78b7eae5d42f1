#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

namespace millrace::cli::kit {

// One line of standard output, with control characters spelled out.
void say(std::string_view line);
// The same on standard error, after what standard output holds, and in place of any progress line.
void note(std::string_view line);
// note(), after "millrace: ".
void complain(std::string_view cause);

// "1 record", "2 records". Give `plural` if it is not made with an s.
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});

bool input_is_terminal();
bool output_is_terminal();

}  // namespace millrace::cli::kit
