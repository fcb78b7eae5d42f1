#pragma once

#include <cstdio>
#include <optional>
#include <span>
#include <string_view>

#include "base/result.h"
#include "io/clock.h"

// Standard input and output without buffers, for commands that must not wait on them for ever.
namespace millrace::io {

// Before any descriptor is opened, which would take the number of one that the shell has closed.
Result<> require_open(std::FILE* stream, std::string_view name);

// Gives what has come, without waiting to fill `into`: 0 at the end, and nothing if `patience` runs out or a
// signal comes first.
Result<std::optional<size_t>> read_input(std::span<char> into, Millis patience);

// From now on a write that nobody reads fails, and does not end the process.
void survive_closed_output();

// Gives how many bytes were taken: 0 if `patience` runs out or a signal comes first. Fails with
// connection_closed if the reader has gone.
Result<size_t> write_output(std::string_view bytes, Millis patience);

bool output_is_closed();
bool output_is_file();

}  // namespace millrace::io
