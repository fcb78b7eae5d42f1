#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/broker_config.h"

namespace millrace::config {

struct PropertiesFile {
  std::string name;  // For messages.
  std::string text;
};

// Where settings come from; a later member wins over an earlier one.
struct Sources {
  std::optional<PropertiesFile> file;
  std::vector<std::string> environment;  // "NAME=value", all of it: variables of others are skipped.
  std::vector<std::string> overrides;    // "key=value".
};

struct Loaded {
  BrokerConfig config;
  Warnings warnings;
};

// Fails with Errc::invalid_config and one line that names the place, the cause and the remedy.
Result<Loaded> load(const Sources& sources);

struct ZooKeeperLogin {
  std::string digest;
  bool set_acl = false;
};

// For a tool: zookeeper.digest and zookeeper.set.acl alone. With a digest the second defaults to true, since
// a tool that was given only that must not open what brokers keep private.
Result<ZooKeeperLogin> load_zookeeper_login(const Sources& sources);

}  // namespace millrace::config
