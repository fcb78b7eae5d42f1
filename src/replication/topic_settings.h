#pragma once

#include "config/broker_config.h"
#include "config/topic_config.h"
#include "metadata/image.h"
#include "records/validation.h"
#include "storage/log_config.h"

// A topic's settings, in the terms of each layer that obeys them.
namespace millrace::replication {

config::TopicConfig topic_config_of(const config::BrokerConfig& broker, const metadata::Image& image,
                                    const metadata::Topic& topic);
storage::LogConfig log_config_of(const config::BrokerConfig& broker, const config::TopicConfig& topic);
records::ValidationRules validation_rules_of(const config::TopicConfig& topic);

// Whether topics that did not change may still have other settings in `after`.
bool topic_defaults_differ(const metadata::Image& before, const metadata::Image& after);

}  // namespace millrace::replication
