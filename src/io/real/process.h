#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/result.h"

// What the process knows of, and sets about, itself.
namespace millrace::io {

// For a server, before any thread starts: holds back the stop signals, raises the descriptor limit
// and tunes the allocator.
void prepare_server_process();

// Blocks until SIGTERM or SIGINT, and names it. A second one ends the process at once. Meanwhile it gives
// freed memory back to the system.
const char* wait_for_stop_signal();
// Any thread. Has that wait, now or later, return null.
void end_wait_for_stop_signal();

std::string host_name();

// The affinity mask, or the control group's quota if that is less.
size_t usable_cpus();
// The machine's memory, or the control group's limit if that is less.
size_t usable_memory();
size_t descriptor_limit();

// Each is "NAME=value".
std::vector<std::string> environment();

// Also reads pipes and files that report no size.
Result<std::string> read_text(const std::string& path, size_t max_size);

}  // namespace millrace::io
