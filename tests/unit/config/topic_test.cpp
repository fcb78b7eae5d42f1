#include <algorithm>

#include "config/alter.h"
#include "config/describe.h"
#include "config/group_config.h"
#include "config/topic_config.h"
#include "unit/config/support.h"

namespace millrace::config {
namespace {

TopicConfig resolve(const Settings& overrides) { return resolve_topic({}, {{}, {}}, overrides); }

Description named(const std::vector<Description>& descriptions, std::string_view name) {
  return descriptions.at(std::ranges::find(descriptions, name, &Description::name) - descriptions.begin());
}

TEST(ResolveTopic, DefaultsAreKafkas) {
  const TopicConfig c = resolve({});
  EXPECT_EQ(c, TopicConfig());
  EXPECT_TRUE(c.deletes && !c.compacts);
  EXPECT_EQ((std::vector<int64_t>{c.retention_ms, c.retention_bytes, c.segment_bytes, c.segment_ms,
                                  c.max_message_bytes, c.message_timestamp_after_max_ms, c.flush_messages}),
            (std::vector<int64_t>{604800000, -1, 1 << 30, 604800000, 1048588, 3600000, INT64_MAX}));
}

TEST(ResolveTopic, ARollLimitThatSpellsOutTheDefaultIsNoChoice) {
  EXPECT_EQ(resolve({{"segment.bytes", "1073741824"}, {"segment.ms", "604800000"}}), TopicConfig());
  const TopicConfig sized = resolve({{"segment.bytes", "3000000"}});
  EXPECT_TRUE(sized.segment_bytes_is_set && !sized.segment_ms_is_set);
  const TopicConfig timed = resolve({{"segment.ms", "4"}});
  EXPECT_TRUE(timed.segment_ms_is_set && !timed.segment_bytes_is_set);
}

TEST(ResolveTopic, EachSettingReachesItsOwnField) {
  const TopicConfig c = resolve({{"retention.ms", "1"},
                                 {"retention.bytes", "2"},
                                 {"segment.bytes", "3000000"},
                                 {"segment.ms", "4"},
                                 {"index.interval.bytes", "5"},
                                 {"max.message.bytes", "6"},
                                 {"message.timestamp.before.max.ms", "7"},
                                 {"message.timestamp.after.max.ms", "8"},
                                 {"min.insync.replicas", "9"},
                                 {"flush.messages", "10"},
                                 {"flush.ms", "11"},
                                 {"message.timestamp.type", "logappendtime"},
                                 {"cleanup.policy", "Compact"}});
  EXPECT_EQ((std::vector<int64_t>{c.retention_ms, c.retention_bytes, c.segment_bytes, c.segment_ms,
                                  c.index_interval_bytes, c.max_message_bytes,
                                  c.message_timestamp_before_max_ms, c.message_timestamp_after_max_ms,
                                  c.min_insync_replicas, c.flush_messages, c.flush_ms}),
            (std::vector<int64_t>{1, 2, 3000000, 4, 5, 6, 7, 8, 9, 10, 11}));
  EXPECT_EQ(c.message_timestamp_type, TimestampType::log_append_time);
  EXPECT_TRUE(c.compacts && !c.deletes);
  EXPECT_FALSE(resolve({{"cleanup.policy", ""}}).deletes);
  using enum Compression;
  for (const auto& [name, codec] : std::map<std::string, Compression>{{"producer", producer},
                                                                      {"uncompressed", uncompressed},
                                                                      {"gzip", gzip},
                                                                      {"snappy", snappy},
                                                                      {"lz4", lz4},
                                                                      {"zstd", zstd}}) {
    EXPECT_EQ(resolve({{"compression.type", name}}).compression_type, codec);
  }
}

TEST(ResolveTopic, ConvertsUnitsAndPrefersTheFinest) {
  for (const auto& [text, ms] :
       std::map<std::string, int64_t>{{"log.retention.hours=2", 7200000},
                                      {"log.retention.hours=-1", -1},
                                      {"log.retention.hours=2147483647", int64_t{2147483647} * 3600000},
                                      {"log.retention.minutes=2\nlog.retention.hours=2", 120000},
                                      {"log.retention.minutes=2\nlog.retention.ms=2", 2}}) {
    EXPECT_EQ(resolve_topic(accepted(file(text)).config, {{}, {}}, {}).retention_ms, ms) << text;
  }
}

TEST(ResolveTopic, AStrongerLayerWinsAndBadStoredValuesArePassedOver) {
  const auto broker = accepted(file("log.retention.ms=1")).config;
  const Settings cluster{{"log.retention.minutes", "2"}};
  const Settings own{{"log.retention.ms", "3"}};
  EXPECT_EQ(resolve_topic(broker, {cluster, {}}, {}).retention_ms, 120000);
  EXPECT_EQ(resolve_topic(broker, {cluster, own}, {}).retention_ms, 3);
  EXPECT_EQ(resolve_topic(broker, {cluster, own}, {{"retention.ms", "4"}}).retention_ms, 4);
  EXPECT_EQ(resolve_topic(broker, {cluster, own}, {{"retention.ms", "soon"}, {"new", "1"}}).retention_ms, 3);
}

TEST(ValidateTopic, AcceptsWhatStreamsSendsAndSaysWhatDoesNothing) {
  EXPECT_EQ(validate_topic_settings({{"retention.ms", "-1"}, {"cleanup.policy", "delete"}}).value(),
            Warnings{});
  const auto warnings = validate_topic_settings({{"cleanup.policy", "compact,delete"},
                                                 {"min.compaction.lag.ms", "0"},
                                                 {"min.cleanable.dirty.ratio", "0.01"},
                                                 {"leader.replication.throttled.replicas", "0:1,1:1"},
                                                 {"preallocate", "true"},
                                                 {"remote.storage.enable", "false"},
                                                 {"segment.bytes", "52428800"}})
                            .value();
  EXPECT_EQ(warnings, Warnings{"accepted, but with no effect in Millrace: preallocate"});
}

TEST(ResolveGroup, AValueOutsideThisBrokersBoundsMovesToTheNearest) {
  EXPECT_EQ(resolve_group({}, {}), (GroupConfig{45'000, 5000, 1000}));
  EXPECT_EQ(resolve_group({}, {{"consumer.session.timeout.ms", "99999999999"},
                               {"consumer.heartbeat.interval.ms", "1"},
                               {"consumer.assignment.interval.ms", " 7"}}),
            (GroupConfig{60'000, 5000, 7}));
}

TEST(ValidateTopic, RefusesWithTheCause) {
  for (const auto& [settings, cause] : std::map<Settings, std::string>{
           {{{"retension.ms", "1"}}, "did you mean retention.ms?"},
           {{{"log.retention.hours", "1"}}, "did you mean retention.ms?"},
           {{{"retention.ms", "-2"}}, "from -1 to"},
           {{{"segment.bytes", "1024"}}, "from 1048576 to"},
           {{{"cleanup.policy", "delete,shred"}}, "a list of delete, compact"},
           {{{"compression.type", "none"}}, "one of producer,"},
           {{{"min.cleanable.dirty.ratio", "nan"}}, "from 0 to 1"},
           {{{"leader.replication.throttled.replicas", "0:x"}}, "partition:broker"},
           {{{"remote.storage.enable", "TRUE"}}, "not served"},
           {{{"cleanup.policy", std::string(40000, ',')}}, "at most 32767 bytes"},
           {{{"min.compaction.lag.ms", "10"}, {"max.compaction.lag.ms", "9"}}, "must not be above"}}) {
    EXPECT_TRUE(has(refusal(validate_topic_settings(settings)), cause));
  }
  EXPECT_LT(refusal(validate_topic_settings({{std::string(1 << 20, 'x'), "1"}})).size(), 200);
}

TEST(ValidateBroker, OnlyTopicDefaultsChangeWhileRunning) {
  EXPECT_EQ(validate_dynamic_broker_settings({{"message.max.bytes", "100"}}).value(), Warnings{});
  const auto one = [](const char* name) { return validate_dynamic_broker_settings({{name, "-5"}}); };
  EXPECT_TRUE(has(refusal(one("log.dirs"), Errc::invalid_request), "restart"));
  EXPECT_TRUE(has(refusal(one("message.max.bytes")), "from 0 to"));
  EXPECT_TRUE(has(refusal(one("max.message.bytes")), "did you mean message.max.bytes?"));
  EXPECT_TRUE(has(refusal(one("num.io.threads")), "does not serve"));
}

TEST(Alter, EditsListsStartingFromTheDefault) {
  Settings settings;
  const auto policy = [&](Operation operation, const char* value) {
    EXPECT_TRUE(alter(Resource::topic, settings, operation, "cleanup.policy", value));
    return settings.contains("cleanup.policy") ? settings["cleanup.policy"] : "absent";
  };
  EXPECT_EQ(policy(Operation::append, "compact"), "delete,compact");
  EXPECT_EQ(policy(Operation::append, "Compact, delete"), "delete,compact");
  EXPECT_EQ(policy(Operation::subtract, "DELETE"), "compact");
  EXPECT_EQ(policy(Operation::remove, ""), "absent");
  EXPECT_EQ(policy(Operation::subtract, "delete"), "");
  EXPECT_EQ(policy(Operation::set, "compact"), "compact");
}

TEST(Alter, ARefusedStepChangesNothing) {
  Settings settings;
  EXPECT_TRUE(
      has(refusal(alter(Resource::topic, settings, Operation::append, "segment.ms", "1")), "not a list"));
  EXPECT_TRUE(has(refusal(alter(Resource::broker, settings, Operation::append, "cleanup.policy", "compact")),
                  "did you mean log.cleanup.policy?"));
  EXPECT_TRUE(
      has(refusal(alter(Resource::topic, settings, Operation{9}, "segment.ms", "1"), Errc::invalid_request),
          "unknown operation 9"));
  EXPECT_EQ(settings, Settings{});
}

TEST(Describe, AnUntouchedTopicHasOnlyDefaults) {
  const auto descriptions = describe_topic({}, {{}, {}}, {});
  Settings described;
  for (const Description& description : descriptions) {
    EXPECT_EQ(description.source, Source::default_value) << description.name;
    EXPECT_FALSE(description.read_only || description.help.empty()) << description.name;
    described[std::string(description.name)] = description.value.value();
  }
  EXPECT_EQ(described.at("retention.ms"), "604800000");
  // Mirroring tools write back what they read.
  EXPECT_TRUE(validate_topic_settings(described));
  EXPECT_EQ(resolve(described), TopicConfig());
}

TEST(Describe, ATopicSettingListsEveryLayer) {
  const auto broker = accepted(file("log.retention.hours=1\nlog.roll.hours=2")).config;
  const auto descriptions = describe_topic(broker, {{{"log.retention.ms", "2"}}, {{"log.retention.ms", "3"}}},
                                           {{"retention.ms", " +4"}, {"cleanup.policy", "COMPACT, compact"}});
  const Description retention = named(descriptions, "retention.ms");
  EXPECT_EQ(retention.value, "4");
  EXPECT_EQ(retention.type, Type{5});
  EXPECT_EQ(retention.synonyms, (std::vector<Synonym>{{"retention.ms", "4", Source{1}},
                                                      {"log.retention.ms", "3", Source{2}},
                                                      {"log.retention.ms", "2", Source{3}},
                                                      {"log.retention.hours", "1", Source{4}},
                                                      {"log.retention.hours", "168", Source{5}}}));
  EXPECT_EQ(named(descriptions, "segment.ms").value, "7200000");
  EXPECT_EQ(named(descriptions, "segment.ms").source, Source::static_broker);
  EXPECT_EQ(named(descriptions, "cleanup.policy").value, "compact");
}

TEST(Describe, ABrokerShowsEachSpellingsOwnValue) {
  const auto broker = accepted(file("broker.id=5\nlog.retention.minutes=1\nlog.dir=/a")).config;
  const Settings cluster{{"message.max.bytes", "9"}};
  const auto descriptions = describe_broker(broker, {cluster, {}});
  EXPECT_EQ(named(descriptions, "node.id").value, "5");
  EXPECT_TRUE(named(descriptions, "node.id").read_only);
  EXPECT_EQ(named(descriptions, "log.dirs").value, "/a");
  EXPECT_EQ(named(descriptions, "log.retention.ms").value, std::nullopt);
  EXPECT_EQ(named(descriptions, "log.retention.minutes").source, Source::static_broker);
  EXPECT_EQ(named(descriptions, "log.retention.hours").value, "168");
  EXPECT_EQ(named(descriptions, "message.max.bytes").source, Source::dynamic_cluster);
  EXPECT_FALSE(named(descriptions, "message.max.bytes").read_only);

  const auto defaults = describe_cluster_defaults(cluster);
  ASSERT_EQ(defaults.size(), 1);
  EXPECT_EQ(defaults[0].synonyms,
            (std::vector<Synonym>{{"message.max.bytes", "9", Source::dynamic_cluster}}));
}

}  // namespace
}  // namespace millrace::config
