#pragma once

#include <string>
#include <vector>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/requests.h"
#include "io/random.h"

// Decisions on topics. An item that fails adds nothing to the draft.
namespace millrace::controller {

Outcomes<CreatedTopic> create_topics(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                                     const std::vector<NewTopic>& topics);
// Of the internal topics it makes that of offsets and, if asked to, that of transactions.
Outcomes<> ensure_topics(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                         const std::vector<std::string>& names, bool with_transactions = false);
Outcomes<TopicName> delete_topics(Draft& draft, const config::BrokerConfig& config,
                                  const std::vector<TopicName>& topics);
Outcomes<> grow_topics(Draft& draft, const config::BrokerConfig& config,
                       const std::vector<TopicGrowth>& topics);

}  // namespace millrace::controller
