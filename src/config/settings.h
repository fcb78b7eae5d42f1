#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace millrace::config {

// Values by name, as people wrote them.
using Settings = std::map<std::string, std::string>;

// Lines for the log.
using Warnings = std::vector<std::string>;

// The broker settings that were changed while running. A view: the maps must outlive it.
struct DynamicLayers {
  const Settings& cluster;  // The default for every broker.
  const Settings& broker;   // For this broker alone; wins over `cluster`.
};

// Numbered as in DescribeConfigs.
enum class Type : int8_t {
  boolean = 1,
  string = 2,
  int32 = 3,
  int16 = 4,
  int64 = 5,
  real = 6,
  list = 7,
  password = 9,  // Never shown.
};

// Numbered as in DescribeConfigs; a lower number wins.
enum class Source : int8_t {
  topic = 1,
  dynamic_broker = 2,
  dynamic_cluster = 3,
  static_broker = 4,
  default_value = 5,
  group = 8,  // Wins over all, in spite of its number.
};

}  // namespace millrace::config
