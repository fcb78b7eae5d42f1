#include "replication/topic_settings.h"

#include <gtest/gtest.h>

namespace millrace::replication {
namespace {

storage::LogConfig log_config(const config::Settings& topic, const config::Settings& at_start = {},
                              const config::Settings& cluster = {}) {
  config::BrokerConfig broker;
  broker.given = at_start;
  return log_config_of(broker, config::resolve_topic(broker, {cluster, {}}, topic));
}

TEST(TopicSettings, SegmentsRollAtATenthOfTheRetention) {
  const auto config = log_config({{"retention.ms", "50000"}, {"retention.bytes", "200000000"}});
  EXPECT_EQ(config.segment_ms, 5000);
  EXPECT_EQ(config.roll_bytes, 20'000'000);
  EXPECT_EQ(config.segment_bytes, 1 << 30);
  EXPECT_TRUE(config.trims_by_time && config.trims_by_size);
}

TEST(TopicSettings, RollLimitsStayBetweenTheSmallestAndKafkasDefaults) {
  const auto tiny = log_config({{"retention.ms", "0"}, {"retention.bytes", "0"}});
  EXPECT_EQ(std::pair(tiny.segment_ms, tiny.roll_bytes), std::pair(int64_t{1}, 1 << 20));
  const std::string most = std::to_string(INT64_MAX);
  const auto huge = log_config({{"retention.ms", most}, {"retention.bytes", most}});
  EXPECT_EQ(std::pair(huge.segment_ms, huge.roll_bytes), std::pair(int64_t{604'800'000}, 1 << 30));
}

TEST(TopicSettings, RollLimitsStayIfSetAtAnyLayerOrIfNothingIsDeleted) {
  const config::Settings retention{{"retention.ms", "50000"}, {"retention.bytes", "200000000"}};
  const config::Settings spellings{{"log.roll.hours", "100"}, {"log.segment.bytes", "1000000000"}};
  const auto with = [&](config::Settings more) {
    more.insert(retention.begin(), retention.end());
    return more;
  };
  const auto expect_untouched = [](const storage::LogConfig& config, int64_t segment_ms) {
    EXPECT_EQ(config.segment_ms, segment_ms);
    EXPECT_EQ(config.roll_bytes, INT32_MAX);
    EXPECT_FALSE(config.trims_by_time || config.trims_by_size);
  };
  for (const auto& config : {log_config(with({{"segment.ms", "360000000"}, {"segment.bytes", "1000000000"}})),
                             log_config(retention, spellings), log_config(retention, {}, spellings)})
    expect_untouched(config, 360'000'000);
  expect_untouched(log_config(with({{"cleanup.policy", "compact"}})), 604'800'000);
  expect_untouched(log_config({{"retention.ms", "-1"}}), 604'800'000);
}

TEST(TopicSettings, EachCompactionSettingReachesTheLog) {
  const auto config =
      log_config({{"cleanup.policy", "compact"}, {"min.cleanable.dirty.ratio", "0.25"}},
                 {{"log.cleaner.min.compaction.lag.ms", "1"}},
                 {{"log.cleaner.max.compaction.lag.ms", "2"}, {"log.cleaner.delete.retention.ms", "3"}});
  EXPECT_TRUE(config.compacts && !config.deletes);
  EXPECT_EQ(config.min_dirty_ratio, 0.25);
  EXPECT_EQ(
      (std::vector{config.min_compaction_lag_ms, config.max_compaction_lag_ms, config.delete_retention_ms}),
      (std::vector<int64_t>{1, 2, 3}));
}

}  // namespace
}  // namespace millrace::replication
