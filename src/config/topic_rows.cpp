#include "config/rows.h"
#include "config/text.h"
#include "config/topic_config.h"

namespace millrace::config::rows {
namespace {

constexpr int64_t kMinute = 60'000;
constexpr int64_t kHour = 60 * kMinute;
constexpr const char* kNever = "9223372036854775807";

bool is_replica(std::string_view item) {
  const size_t colon = item.find(':');
  if (colon == std::string_view::npos) return item == "*";
  return parse_integer(item.substr(0, colon)) >= 0 && parse_integer(item.substr(colon + 1)) >= 0;
}

Domain replicas() {
  return {.type = Type::list, .shape = "* or a list of partition:broker", .accepts_item = is_replica};
}

void store_cleanup_policy(TopicConfig& config, const Value& value) {
  config.deletes = (value.number & 1) != 0;
  config.compacts = (value.number & 2) != 0;
}

struct Spelling {
  const char* name;
  int64_t scale = 1;
  bool excludes_zero = false;
};

// Only the weakest spelling has a default: on a stronger one it would seem to hide the others.
Setting spell(const Setting& topic, const Spelling& spelling, bool weakest) {
  Setting setting{.name = spelling.name,
                  .domain = spelling.scale == 1 ? topic.domain : int32(topic.domain.min),
                  .help = fmt::format("The default for each topic's {}. {}", topic.name, topic.help),
                  .scope = Scope::topic_default,
                  .effect = topic.effect,
                  .topic_name = topic.name,
                  .scale = spelling.scale};
  setting.domain.excludes_zero |= spelling.excludes_zero;
  if (weakest) setting.default_value = topic.default_value;
  if (weakest && spelling.scale != 1) {
    setting.default_value = fmt::to_string(*parse_integer(*topic.default_value) / spelling.scale);
  }
  return setting;
}

Setting topic_row(Effect effect, const char* name, std::initializer_list<Spelling> spellings, Domain domain,
                  const char* default_value, const char* help) {
  Setting setting{.name = name,
                  .domain = std::move(domain),
                  .default_value = default_value,
                  .help = help,
                  .scope = Scope::topic,
                  .effect = effect};
  for (const Spelling& spelling : spellings) {
    setting.spellings.push_back(spell(setting, spelling, &spelling + 1 == spellings.end()));
  }
  return setting;
}

Setting topic(const char* name, std::initializer_list<Spelling> spellings, Domain domain,
              const char* default_value, const char* help, void (*to_topic)(TopicConfig&, const Value&)) {
  Setting setting = topic_row(Effect::served, name, spellings, std::move(domain), default_value, help);
  setting.to_topic = to_topic;
  return setting;
}

Setting stored(const char* name, std::initializer_list<Spelling> spellings, Domain domain,
               const char* default_value, const char* help) {
  return topic_row(Effect::stored, name, spellings, std::move(domain), default_value, help);
}

std::vector<Setting> served_topic_rows() {
  using T = TopicConfig;
  return {
      topic("cleanup.policy", {{"log.cleanup.policy"}},
            {.type = Type::list, .choices = {"delete", "compact"}}, "delete",
            "With delete, retention applies. With compact, only the newest record of each key is kept.",
            store_cleanup_policy),
      // A broker-wide 0 would empty every topic, and Kafka refuses it too.
      topic("retention.ms",
            {{"log.retention.ms", 1, true},
             {"log.retention.minutes", kMinute, true},
             {"log.retention.hours", kHour, true}},
            int64(-1), "604800000", "A segment is deleted once its newest record is this old; -1 is never.",
            store<&T::retention_ms>),
      topic("retention.bytes", {{"log.retention.bytes"}}, int64(-1), "-1",
            "A partition's oldest segment is deleted while the rest hold this much; -1 is no limit.",
            store<&T::retention_bytes>),
      topic("segment.bytes", {{"log.segment.bytes"}}, int32(kMiB), "1073741824",
            "The size at which a new segment is begun. At the default, at most a tenth of retention.bytes, "
            "but 1 MiB or more.",
            store<&T::segment_bytes>),
      topic("segment.ms", {{"log.roll.ms"}, {"log.roll.hours", kHour}}, int64(1), "604800000",
            "The age at which a new segment is begun. At the default, at most a tenth of retention.ms.",
            store<&T::segment_ms>),
      topic("index.interval.bytes", {{"log.index.interval.bytes"}}, int32(0), "4096",
            "Bytes of log between two index entries.", store<&T::index_interval_bytes>),
      topic("max.message.bytes", {{"message.max.bytes"}}, int32(0), "1048588",
            "The largest batch that is accepted, after compression.", store<&T::max_message_bytes>),
      topic("message.timestamp.type", {{"log.message.timestamp.type"}},
            one_of({"CreateTime", "LogAppendTime"}), "CreateTime",
            "Whether records keep the producer's time or get the broker's.",
            store<&T::message_timestamp_type>),
      topic("message.timestamp.before.max.ms", {{"log.message.timestamp.before.max.ms"}}, int64(0), kNever,
            "How far a producer's timestamp may be behind the broker's clock.",
            store<&T::message_timestamp_before_max_ms>),
      topic("message.timestamp.after.max.ms", {{"log.message.timestamp.after.max.ms"}}, int64(0), "3600000",
            "How far a producer's timestamp may be ahead of the broker's clock.",
            store<&T::message_timestamp_after_max_ms>),
      topic("min.insync.replicas", {{"min.insync.replicas"}}, int32(1), "1",
            "The fewest in-sync replicas with which a write with acks=all is accepted. Unless it is set, 2 "
            "for a topic with several replicas.",
            store<&T::min_insync_replicas>),
      topic("unclean.leader.election.enable", {{"unclean.leader.election.enable"}}, boolean(), "false",
            "Whether a replica that may lack acknowledged records leads when no other can.",
            store<&T::unclean_leader_election_enable>),
      topic("flush.messages", {{"log.flush.interval.messages"}}, int64(1), kNever,
            "Sync to disk after this many records. With 1, every acknowledgement follows a sync.",
            store<&T::flush_messages>),
      topic("flush.ms", {{"log.flush.interval.ms"}, {"log.flush.scheduler.interval.ms"}}, int64(0), kNever,
            "Sync to disk once a record has waited this long.", store<&T::flush_ms>),
      topic("compression.type", {{"compression.type"}},
            one_of({"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"}), "producer",
            "The codec that batches are stored in; producer keeps each as it came.",
            store<&T::compression_type>),
  };
}

std::vector<Setting> compaction_rows() {
  using T = TopicConfig;
  return {
      topic("delete.retention.ms", {{"log.cleaner.delete.retention.ms"}}, int64(0), "86400000",
            "How long a tombstone stays after it was first compacted.", store<&T::delete_retention_ms>),
      topic("min.compaction.lag.ms", {{"log.cleaner.min.compaction.lag.ms"}}, int64(0), "0",
            "A record is not compacted until it is this old.", store<&T::min_compaction_lag_ms>),
      topic("max.compaction.lag.ms", {{"log.cleaner.max.compaction.lag.ms"}}, int64(1), kNever,
            "A partition is compacted once a record has waited this long for it.",
            store<&T::max_compaction_lag_ms>),
      topic("min.cleanable.dirty.ratio", {{"log.cleaner.min.cleanable.ratio"}},
            {.type = Type::real, .max = 1}, "0.5", "A partition is compacted once this share of it is new.",
            store<&T::min_cleanable_dirty_ratio>),
  };
}

// These have no fields, since every partition holds a copy of those.
std::vector<Setting> throttled_replicas_rows() {
  return {
      topic("leader.replication.throttled.replicas", {}, replicas(), "",
            "The replicas that obey leader.replication.throttled.rate while they lead.", nullptr),
      topic("follower.replication.throttled.replicas", {}, replicas(), "",
            "The replicas that obey follower.replication.throttled.rate while they follow.", nullptr),
  };
}

std::vector<Setting> unserved_topic_rows() {
  constexpr const char* kLevel = "No effect: the broker compresses at a fixed level.";
  constexpr const char* kRemote = "No effect: there is no remote storage.";
  return {
      stored("compression.gzip.level", {{"compression.gzip.level"}}, without_zero(int32(-1, 9)), "-1",
             kLevel),
      stored("compression.lz4.level", {{"compression.lz4.level"}}, int32(1, 17), "9", kLevel),
      stored("compression.zstd.level", {{"compression.zstd.level"}}, int32(-131072, 22), "3", kLevel),
      stored("file.delete.delay.ms", {{"log.segment.delete.delay.ms"}}, int64(0), "60000",
             "No effect: files are deleted without a delay."),
      stored("preallocate", {{"log.preallocate"}}, boolean(), "false",
             "No effect: the broker decides when to reserve space."),
      stored("segment.index.bytes", {{"log.index.size.max.bytes"}}, int32(4), "10485760",
             "No effect: an index grows with its segment."),
      stored("segment.jitter.ms", {{"log.roll.jitter.ms"}, {"log.roll.jitter.hours", kHour}}, int64(0), "0",
             "No effect: segments roll at segment.ms."),
      stored("local.retention.ms", {{"log.local.retention.ms"}}, int64(-2), "-2", kRemote),
      stored("local.retention.bytes", {{"log.local.retention.bytes"}}, int64(-2), "-2", kRemote),
      stored("remote.copy.lag.ms", {{"log.remote.copy.lag.ms"}}, int64(-1), "0", kRemote),
      stored("remote.copy.lag.bytes", {{"log.remote.copy.lag.bytes"}}, int64(-1), "-1", kRemote),
      stored("remote.log.copy.disable", {}, boolean(), "false", kRemote),
      stored("remote.log.delete.on.disable", {}, boolean(), "false", kRemote),
      stored("errors.deadletterqueue.group.enable", {}, boolean(), "false",
             "No effect: there are no share groups."),
      topic_row(Effect::default_only, "remote.storage.enable", {}, boolean(), "false",
                "There is no remote storage."),
      topic_row(Effect::default_only, "max.decompressed.message.bytes", {{"max.decompressed.message.bytes"}},
                int32(1, 2147483639), "2147483639", "This limit is not enforced."),
  };
}

}  // namespace

std::vector<Setting> topic_rows() {
  return merged({served_topic_rows(), compaction_rows(), throttled_replicas_rows(), unserved_topic_rows()});
}

}  // namespace millrace::config::rows
