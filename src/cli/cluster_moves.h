#pragma once

#include <cstdint>
#include <string>

#include "cli/kit/command.h"

// The commands that move replicas between brokers.
namespace millrace::cli {

// `balance` and `drain`.
void add_move_commands(kit::Command& cluster);

// Throws what change_replication_factor() would be refused with, and changes nothing.
void check_replication_factor(const kit::ClientFlags& flags, const std::string& topic, int16_t factor);
// For after the check. Gives the line that says what it did.
std::string change_replication_factor(const kit::ClientFlags& flags, const std::string& topic, int16_t factor,
                                      bool waits);

}  // namespace millrace::cli
