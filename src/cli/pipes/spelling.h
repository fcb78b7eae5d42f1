#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// Ways to write any bytes as text.
namespace millrace::cli {

void append_hex(std::string& out, std::string_view bytes);
Result<std::string> from_hex(std::string_view digits);

// Replaces \n, \r, \t, \0, \\ and \xNN.
Result<std::string> unescaped(std::string_view text);

}  // namespace millrace::cli
