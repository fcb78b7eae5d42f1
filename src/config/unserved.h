#pragma once

#include <string_view>
#include <vector>

// Broker settings of Kafka 3 and 4 that Millrace knows by name only. Their values are never printed
// or kept: some are secrets.
namespace millrace::config {

struct Unserved {
  std::string_view reason;              // For the warning or the refusal.
  std::vector<std::string_view> names;  // A trailing * stands for any ending.
  std::string_view remedy;              // With one, the setting stops the start...
  std::string_view harmless;            // ...unless it is empty or has this value,
  bool only_if_secured = false;         // or, with this, the broker has no TLS, SASL or authorizer.
};

const std::vector<Unserved>& unserved_settings();

// The first group that has the name, with or without a listener's prefix.
const Unserved* find_unserved(std::string_view name);

}  // namespace millrace::config
