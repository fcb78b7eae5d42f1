#include "sim/cluster/requests.h"

#include "records/builder.h"

namespace millrace::sim {

SharedBytes make_batch(const BatchSpec& spec, int64_t timestamp) {
  Bytes key;
  append_big_endian(key, spec.tag);
  const Bytes value(spec.value_size, static_cast<uint8_t>(spec.tag));
  records::BatchBuilder builder({.codec = spec.codec,
                                 .producer_id = spec.producer,
                                 .producer_epoch = spec.producer.valid() ? spec.producer_epoch : int16_t{-1},
                                 .base_sequence = spec.sequence,
                                 .transactional = spec.transactional});
  const records::Header header{kTagHeader, ByteView(key)};
  for (const Update& update : spec.updates) {
    builder.add(timestamp, as_bytes(update.key), update.deletes ? records::NullableBytes() : ByteView(value),
                {&header, 1});
  }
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

protocol::IncrementalAlterConfigsRequest alter_topic_request(const std::string& name,
                                                             const metadata::Configs& configs) {
  constexpr int8_t kTopicResource = 2;
  protocol::IncrementalAlterConfigsRequest request{.resources = {{kTopicResource, name}}};
  for (const auto& [key, value] : configs)
    request.resources[0].configs.push_back({.name = key, .value = value});
  return request;
}

}  // namespace millrace::sim
