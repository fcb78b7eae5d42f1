#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "config/broker_config.h"
#include "config/settings.h"

// Checks and edits of the settings that clients change while the broker runs.
namespace millrace::config {

// Each takes the whole set as it would be stored. A bad name or value is Errc::invalid_config.
Result<Warnings> validate_topic_settings(const Settings& settings);
// A setting that is read only at the start is Errc::invalid_request, as in Kafka.
Result<Warnings> validate_dynamic_broker_settings(const Settings& settings);
Result<Warnings> validate_group_settings(const BrokerConfig& broker, const Settings& settings);

enum class Resource { topic, broker, group };

// Numbered as in IncrementalAlterConfigs.
enum class Operation : int8_t { set = 0, remove = 1, append = 2, subtract = 3 };

// Applies one step of IncrementalAlterConfigs to a resource's own settings; validate them after the
// last step. Append and subtract are for lists, and start from the default if the setting is absent.
// A number that names no operation is Errc::invalid_request.
Result<> alter(Resource resource, Settings& settings, Operation operation, const std::string& name,
               std::string_view value);

}  // namespace millrace::config
