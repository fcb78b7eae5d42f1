#include "config/broker_config.h"

#include "config/layers.h"
#include "config/listeners.h"

namespace millrace::config {

BrokerConfig::BrokerConfig()
    : listeners(*resolve_listeners({})), inter_broker_listener_name(listeners.front().name) {
  for (const Setting& setting : broker_settings()) {
    if (setting.to_broker != nullptr && setting.default_value) setting.to_broker(*this, default_of(setting));
  }
}

std::vector<std::string> BrokerConfig::data_folders() const {
  std::vector<std::string> folders{log_dir};
  if (!log_dirs.empty()) folders.insert(folders.end(), log_dirs.begin() + 1, log_dirs.end());
  return folders;
}

}  // namespace millrace::config
