#pragma once

#include <millrace/admin.h>

#include "client/cluster.h"

// The admin client's calls about configs. <millrace/admin.h> says what they do.
namespace millrace::client::admin {

using ConfigChanges = std::map<std::string, std::optional<std::string>>;

io::Task<Outcome<std::vector<Config>>> describe_configs(Cluster& cluster, Resource resource, std::string name,
                                                        Attempts& attempts);
io::Task<Outcome<>> alter_configs(Cluster& cluster, Resource resource, std::string name,
                                  ConfigChanges changes, Attempts& attempts);

}  // namespace millrace::client::admin
