#pragma once

#include <cstddef>
#include <cstdio>

// What a command needs to know of the person who runs it.
namespace millrace::io {

bool is_terminal(std::FILE* stream);
// In columns; 80 if it cannot be told.
size_t terminal_width(std::FILE* stream);

// From now on the first SIGINT or SIGTERM only makes stop_requested() true, and a second ends the process.
// Reads and writes go on after it; poll() fails with EINTR.
void catch_stop_signals();
// Any thread.
bool stop_requested();

}  // namespace millrace::io
