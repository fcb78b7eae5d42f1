#include "sim/cluster/requests.h"

#include "records/builder.h"

namespace millrace::sim {

SharedBytes make_batch(const BatchSpec& spec, int64_t timestamp) {
  Bytes key;
  append_big_endian(key, spec.tag);
  const Bytes value(spec.value_size, static_cast<uint8_t>(spec.tag));
  records::BatchBuilder builder({.producer_id = spec.producer,
                                 .producer_epoch = static_cast<int16_t>(spec.producer.valid() ? 0 : -1),
                                 .base_sequence = spec.sequence});
  while (builder.record_count() < spec.records) builder.add(timestamp, ByteView(key), ByteView(value));
  return builder.build();
}

protocol::ProduceRequest produce_request(const PartitionId& partition, SharedBytes batch, int16_t acks,
                                         io::Duration timeout) {
  return {
      .acks = acks,
      .timeout_ms = static_cast<int32_t>(timeout / io::Millis(1)),
      .topic_data = {{.topic_id = partition.topic, .partition_data = {{partition.index, std::move(batch)}}}}};
}

protocol::CreateTopicsRequest create_topic_request(const std::string& name,
                                                   const std::vector<std::vector<int32_t>>& replicas,
                                                   const metadata::Configs& configs) {
  protocol::CreateTopicsRequest::Topic topic{.name = name, .num_partitions = -1, .replication_factor = -1};
  for (const std::vector<int32_t>& brokers : replicas) {
    topic.assignments.push_back({static_cast<int32_t>(topic.assignments.size()), brokers});
  }
  for (const auto& [key, value] : configs) topic.configs.push_back({key, value});
  return {.topics = {std::move(topic)}};
}

}  // namespace millrace::sim
