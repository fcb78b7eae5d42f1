#pragma once

#include <cstdint>

#include "config/settings.h"

namespace millrace::config {

struct BrokerConfig;

enum class TimestampType { create_time, log_append_time };
enum class Compression { producer, uncompressed, gzip, snappy, lz4, zstd };

// A topic's settings with every layer applied. "Never" and "no limit" are INT64_MAX unless a field
// says otherwise, so compare differences and add nothing to them.
struct TopicConfig {
  TopicConfig();  // Every setting at its default.

  bool deletes{};             // cleanup.policy has `delete`: retention applies.
  bool compacts{};            // cleanup.policy has `compact`: records need keys.
  int64_t retention_ms{};     // -1: no limit.
  int64_t retention_bytes{};  // -1: no limit.
  int32_t segment_bytes{};
  int64_t segment_ms{};
  int32_t index_interval_bytes{};
  int32_t max_message_bytes{};
  TimestampType message_timestamp_type{};
  int64_t message_timestamp_before_max_ms{};
  int64_t message_timestamp_after_max_ms{};
  int32_t min_insync_replicas{};
  bool unclean_leader_election_enable{};
  int64_t flush_messages{};
  int64_t flush_ms{};
  Compression compression_type{};
  double min_cleanable_dirty_ratio{};
  int64_t min_compaction_lag_ms{};
  int64_t max_compaction_lag_ms{};
  int64_t delete_retention_ms{};

  // Whether some layer sets them, under any spelling.
  bool segment_bytes_is_set = false;
  bool segment_ms_is_set = false;
  bool internal = false;  // It holds a coordinator's state. No setting says so, but the topic's name.

  bool operator==(const TopicConfig&) const = default;
};

// A stored value that is not valid here is passed over for the next layer's.
TopicConfig resolve_topic(const BrokerConfig& broker, const DynamicLayers& dynamic,
                          const Settings& overrides);

}  // namespace millrace::config
