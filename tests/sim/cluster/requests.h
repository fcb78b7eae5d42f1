#pragma once

#include <string>
#include <vector>

#include "io/clock.h"
#include "metadata/state.h"
#include "protocol/create_topics.h"
#include "protocol/produce.h"
#include "sim/cluster/ledger.h"

// What scripted and random clients both send.
namespace millrace::sim {

inline constexpr int16_t kProduceVersion = 13;  // By topic id, so a topic that is made again is another.
inline constexpr int16_t kCreateTopicsVersion = 7;

struct BatchSpec {
  Tag tag;
  int32_t records = 1;
  size_t value_size = 8;
  ProducerId producer;
  int32_t sequence = -1;
};

SharedBytes make_batch(const BatchSpec& spec, int64_t timestamp);

protocol::ProduceRequest produce_request(const PartitionId& partition, SharedBytes batch, int16_t acks,
                                         io::Duration timeout);

// `replicas` has a list for each partition.
protocol::CreateTopicsRequest create_topic_request(const std::string& name,
                                                   const std::vector<std::vector<int32_t>>& replicas,
                                                   const metadata::Configs& configs);

}  // namespace millrace::sim
