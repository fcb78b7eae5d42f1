#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/broker_config.h"
#include "config/entries.h"
#include "config/table.h"

// Settings that are given for one listener: listener.name.<listener>.[<mechanism>.]<setting>.
namespace millrace::config {

// The prefix in Kafka's spelling, with its last dot.
std::string listener_prefix(const Listener& listener, std::optional<Mechanism> mechanism = std::nullopt);

// The setting that a name with such a prefix ends in, if one listener may have it.
const Setting* find_listener_setting(std::string_view name);

// Moves such entries out of `entries`, checked and under Kafka's spelling, and notes them in `config.given`.
// Those for a listener that is not opened are dropped with a warning; unknown and unserved ones stay.
Result<Entries> take_listener_entries(Entries& entries, BrokerConfig& config, Warnings& warnings);

}  // namespace millrace::config
