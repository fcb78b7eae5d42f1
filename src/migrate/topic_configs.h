#pragma once

#include "client/admin/configs.h"
#include "migrate/session.h"

// Which configs a copy is to have.
namespace millrace::migrate {

struct ConfigValue {
  std::string text;
  bool overridden = false;  // Set on the topic, not inherited.
};

using Configs = std::map<std::string, ConfigValue>;

struct ConfigPlan {
  Settings own;        // To be set on the copy.
  Settings inherited;  // To be set only if the copy would inherit something else.
  std::vector<std::string> remarks;
};

// `given` wins over the source's.
ConfigPlan plan_configs(const Configs& source, const Settings& given, int16_t replicas);
client::admin::ConfigChanges changes_for(const ConfigPlan& plan, const Configs& target);
bool compacts(const Configs& configs);

// By topic. Leaves out those that the broker does not know.
io::Task<Outcome<std::map<std::string, Configs>>> describe_configs(const Site& site,
                                                                   std::vector<std::string> topics);

}  // namespace millrace::migrate
