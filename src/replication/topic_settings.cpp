#include "replication/topic_settings.h"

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

}  // namespace

config::TopicConfig topic_config_of(const config::BrokerConfig& broker, const metadata::Image& image,
                                    const metadata::Topic& topic) {
  return config::resolve_topic(broker, {image.cluster_configs(), image.broker_configs(broker.node_id)},
                               topic.configs);
}

storage::LogConfig log_config_of(const config::BrokerConfig& broker, const config::TopicConfig& topic) {
  return {.segment_bytes = topic.segment_bytes,
          .segment_ms = topic.segment_ms,
          .index_interval_bytes = topic.index_interval_bytes,
          .deletes = topic.deletes,
          .retention_ms = topic.retention_ms,
          .retention_bytes = topic.retention_bytes,
          .producer_expiry_ms = broker.producer_id_expiration_ms,
          .flush_ms = topic.flush_ms};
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
