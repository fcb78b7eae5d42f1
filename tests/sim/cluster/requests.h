#pragma once

#include <string>
#include <vector>

#include "io/clock.h"
#include "metadata/state.h"
#include "protocol/create_topics.h"
#include "protocol/incremental_alter_configs.h"
#include "protocol/produce.h"
#include "sim/cluster/ledger.h"

// What scripted and random clients both send.
namespace millrace::sim {

inline constexpr int16_t kProduceVersion = 13;  // By topic id, so a topic that is made again is another.
inline constexpr int16_t kCreateTopicsVersion = 7;

// What FindCoordinator looks for.
inline constexpr int8_t kGroupKey = 0;
inline constexpr int8_t kTransactionKey = 1;

struct Update {
  std::string key;
  bool deletes = false;
};

struct BatchSpec {
  Tag tag;
  int32_t records = 1;
  size_t value_size = 8;
  ProducerId producer;
  int32_t sequence = -1;
  int16_t producer_epoch = 0;
  bool transactional = false;
  records::Codec codec = records::Codec::none;
  std::vector<Update> updates;  // One for each record. Without them, each has the tag as its key.
};

SharedBytes make_batch(const BatchSpec& spec, int64_t timestamp);

protocol::ProduceRequest produce_request(const PartitionId& partition, SharedBytes batch, int16_t acks,
                                         io::Duration timeout);

// `replicas` has a list for each partition.
protocol::CreateTopicsRequest create_topic_request(const std::string& name,
                                                   const std::vector<std::vector<int32_t>>& replicas,
                                                   const metadata::Configs& configs);

protocol::IncrementalAlterConfigsRequest alter_topic_request(const std::string& name,
                                                             const metadata::Configs& configs);

}  // namespace millrace::sim
