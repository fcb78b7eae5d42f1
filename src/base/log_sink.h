#pragma once

#include <functional>
#include <string_view>

#include "base/log.h"

namespace millrace::log {

using Sink = std::function<void(Level, std::string_view message)>;

// Hands messages to `sink` instead of standard error, until an empty one is set. Call it while no other
// thread logs.
void set_sink(Sink sink);

// From now on each line on standard error is a JSON object. Call it while no other thread logs.
void use_json();
bool uses_json();

}  // namespace millrace::log
