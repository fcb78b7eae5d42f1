#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "config/load.h"

namespace millrace::config {

struct Entry {
  std::string value;  // Trimmed.
  std::string place;  // "server.properties:12", "KAFKA_NODE_ID" or "--override".
  bool is_variable = false;
};

// By name, each from the last source that has it.
using Entries = std::map<std::string, Entry, std::less<>>;

Result<Entries> gather(const Sources& sources);

// Nothing for a name that is absent or empty.
const Entry* find_entry(const Entries& entries, std::string_view name);

// The name as its author would look for it.
std::string as_written(std::string_view name, const Entry& entry);

template <typename... Args>
std::unexpected<Error> refuse(const Entry& entry, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Errc::invalid_config, "{}: {}", entry.place, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace millrace::config
