#pragma once

#include <span>

#include "config/broker_config.h"
#include "config/table.h"

namespace millrace::config {

struct Found {
  const Setting* setting;
  Value value;  // In that setting's own unit.
  Source source;
};

// The valid values that a broker has for one setting under its several names, the winner first and
// the default last. A stronger layer beats a stronger name.
std::vector<Found> broker_values(std::span<const Setting> names, const BrokerConfig& broker,
                                 const DynamicLayers& dynamic);

// The same for a topic setting, with the topic's own value in front. Never empty.
std::vector<Found> topic_values(const Setting& setting, const BrokerConfig& broker,
                                const DynamicLayers& dynamic, const Settings& overrides);

// Hours or minutes as milliseconds.
Value in_topic_unit(const Found& found);

Value default_of(const Setting& setting);

}  // namespace millrace::config
