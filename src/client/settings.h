#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/outcome.h"
#include "client/protection.h"
#include "config/value.h"
#include "io/clock.h"
#include "io/network.h"

namespace millrace::client {

// A client's settings, checked, with defaults for the rest. One file may serve every kind of client, so each
// takes the others' settings too. Lookups are by name and slow: keep what a hot path needs.
class ClientSettings {
 public:
  static Outcome<ClientSettings> parse(const Settings& given);

  // These take a name from the table.
  const std::string& text(std::string_view name) const { return value(name).text; }
  int64_t number(std::string_view name) const { return value(name).number; }
  bool flag(std::string_view name) const { return number(name) != 0; }
  io::Millis millis(std::string_view name) const { return io::Millis(number(name)); }
  bool was_given(std::string_view name) const { return given_.contains(std::string(name)); }

  const std::vector<io::Address>& bootstrap_servers() const { return bootstrap_servers_; }
  const Protection& protection() const { return protection_; }

 private:
  const config::Value& value(std::string_view name) const;

  Settings given_;
  std::map<std::string_view, config::Value> values_;
  std::vector<io::Address> bootstrap_servers_;
  Protection protection_;
};

// The rows of the manual's table of client settings, as Markdown.
std::string settings_page();

}  // namespace millrace::client
