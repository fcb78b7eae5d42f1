#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::io {

// Writes `prompt` to standard error, and reads a line from the terminal on standard input without showing it.
// The terminal is put back even if a signal ends the process. Main thread.
Result<std::string> ask_secret(std::string_view prompt);

}  // namespace millrace::io
