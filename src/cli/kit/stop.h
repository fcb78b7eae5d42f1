#pragma once

#include "io/real/terminal.h"

// For a command that has something to finish when Ctrl-C comes. Others let the signal end them.
namespace millrace::cli::kit {

using io::catch_stop_signals;
using io::stop_requested;

}  // namespace millrace::cli::kit
