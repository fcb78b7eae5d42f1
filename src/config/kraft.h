#pragma once

#include <set>
#include <string>

#include "base/ids.h"
#include "config/entries.h"

// What a file written for Kafka's KRaft mode says about the cluster.
namespace millrace::config {

// Refuses a node that expects others: started alone, it would serve an empty cluster of its own.
Result<> check_single_node(const Entries& entries, BrokerId node);

// In capitals.
std::set<std::string> controller_listener_names(const Entries& entries);

}  // namespace millrace::config
