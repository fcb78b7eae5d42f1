#pragma once

#include <string_view>
#include <vector>

// Broker settings of Kafka 3 and 4 that Millrace knows by name only. Their values are never printed
// or kept: all of Kafka's secrets are among them.
namespace millrace::config {

struct Unserved {
  std::string_view reason;              // For the warning or the refusal.
  std::vector<std::string_view> names;  // A trailing * stands for any ending.
  std::string_view remedy;              // With one, the setting stops the start...
  std::string_view harmless;            // ...unless it is empty or has this value.
};

const std::vector<Unserved>& unserved_settings();

// The first group that has the name.
const Unserved* find_unserved(std::string_view name);

// "listener.name.internal.ssl.key.password" is {"internal", "ssl.key.password"}; other names have no
// listener.
struct ScopedName {
  std::string_view listener;
  std::string_view name;
};
ScopedName split_listener_prefix(std::string_view name);

}  // namespace millrace::config
