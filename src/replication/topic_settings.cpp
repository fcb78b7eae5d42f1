#include "replication/topic_settings.h"

#include <algorithm>

namespace millrace::replication {
namespace {

std::optional<records::Codec> codec_of(config::Compression compression) {
  switch (compression) {
    case config::Compression::producer:
      break;
    case config::Compression::uncompressed:
      return records::Codec::none;
    case config::Compression::gzip:
      return records::Codec::gzip;
    case config::Compression::snappy:
      return records::Codec::snappy;
    case config::Compression::lz4:
      return records::Codec::lz4;
    case config::Compression::zstd:
      return records::Codec::zstd;
  }
  return std::nullopt;
}

// Only whole segments are deleted, so their size is how far a partition overshoots its retention.
void roll_by_retention(const config::TopicConfig& topic, storage::LogConfig& config) {
  constexpr int64_t kSegmentsKept = 10;
  constexpr int64_t kSmallestSegment = 1 << 20;
  if (!topic.segment_ms_is_set && topic.retention_ms >= 0) {
    // Whoever sized the segments gets Kafka's deletion of whole ones.
    config.trims_by_time = !topic.segment_bytes_is_set;
    config.segment_ms = std::clamp<int64_t>(topic.retention_ms / kSegmentsKept, 1, topic.segment_ms);
  }
  config.trims_by_size = !topic.segment_bytes_is_set && topic.retention_bytes >= 0;
  if (config.trims_by_size) {
    config.roll_bytes = static_cast<int32_t>(
        std::clamp<int64_t>(topic.retention_bytes / kSegmentsKept, kSmallestSegment, topic.segment_bytes));
  }
}

}  // namespace

config::TopicConfig topic_config_of(const config::BrokerConfig& broker, const metadata::Image& image,
                                    const metadata::Topic& topic) {
  config::TopicConfig resolved = config::resolve_topic(
      broker, {image.cluster_configs(), image.broker_configs(broker.node_id)}, topic.configs);
  resolved.internal = metadata::is_internal_topic(topic.name);
  return resolved;
}

storage::LogConfig log_config_of(const config::BrokerConfig& broker, const config::TopicConfig& topic) {
  storage::LogConfig config{
      .segment_bytes = topic.segment_bytes,
      .segment_ms = topic.segment_ms,
      .index_interval_bytes = topic.index_interval_bytes,
      .deletes = topic.deletes,
      .retention_ms = topic.retention_ms,
      .retention_bytes = topic.retention_bytes,
      .producer_expiry_ms = broker.producer_id_expiration_ms,
      .max_producers = topic.internal ? INT32_MAX : broker.max_producer_ids_per_partition,
      .flush_ms = topic.flush_ms,
      .compacts = topic.compacts,
      .rolls_early = topic.internal,
      .min_dirty_ratio = topic.min_cleanable_dirty_ratio,
      .min_compaction_lag_ms = topic.min_compaction_lag_ms,
      .max_compaction_lag_ms = topic.max_compaction_lag_ms,
      .delete_retention_ms = topic.delete_retention_ms};
  if (topic.deletes) roll_by_retention(topic, config);
  return config;
}

records::ValidationRules validation_rules_of(const config::TopicConfig& topic) {
  const bool stamped = topic.message_timestamp_type == config::TimestampType::log_append_time;
  return {.max_batch_size = static_cast<size_t>(topic.max_message_bytes),
          .codec = codec_of(topic.compression_type),
          .timestamp_type =
              stamped ? records::TimestampType::log_append_time : records::TimestampType::create_time,
          .timestamp_before_max_ms = topic.message_timestamp_before_max_ms,
          .timestamp_after_max_ms = topic.message_timestamp_after_max_ms,
          .compacted = topic.compacts};
}

bool topic_defaults_differ(const metadata::Image& before, const metadata::Image& after) {
  return before.all_broker_configs() != after.all_broker_configs();
}

}  // namespace millrace::replication
