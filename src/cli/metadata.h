#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace millrace::cli {

struct MetadataOptions {
  enum class Action { dump, backup, restore, migrate };

  Action action = Action::dump;
  std::optional<std::string> zookeeper;
  std::optional<std::string> config;  // A broker's settings, for the login to ZooKeeper.
  std::optional<std::string> from;    // dump and backup, without `zookeeper`
  std::string file;                   // backup
  std::vector<std::string> sources;   // restore
  bool overwrite = false;             // restore
  std::string folder;                 // migrate
};

Result<> run_metadata(const MetadataOptions& options);

}  // namespace millrace::cli
