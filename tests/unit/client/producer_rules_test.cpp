#include <gtest/gtest.h>

#include "client/producer/config.h"
#include "client/producer/partitioning.h"

namespace millrace::client::producer {
namespace {

using namespace std::string_view_literals;

// Printed by Utils.murmur2 and BuiltInPartitioner.partitionForKey of kafka-clients 4.4.0.
TEST(Partitioning, AgreesWithJava) {
  const std::tuple<std::string_view, int32_t, size_t> java[] = {
      {"", 275646681, 2},
      {"a", -1563381124, 5},
      {"ab", 316155434, 0},
      {"abc", 479470107, 4},
      {"abcd", -1323649548, 5},
      {"abcde", 461995741, 4},
      {"customer-42", -542987495, 1},
      {"\xff", -311467685, 5},
      {"\x80\xfe", 1316928818, 2},
      {"\xff\xfe\xfd", 998637092, 5},
      {"\xff\xfe\xfd\xfc\x00\x81\x82"sv, -1839302295, 4},
      {"a key that is a good deal longer than one word", 820468151, 6},
  };
  for (const auto& [key, hash, partition_of_seven] : java) {
    EXPECT_EQ(static_cast<int32_t>(murmur2(key)), hash) << key;
    EXPECT_EQ(partition_of_key(key, 7), partition_of_seven) << key;
  }
}

TEST(Partitioning, RotationPassesOverPartitionsWithoutALeader) {
  TopicView topic{.partitions = {{BrokerId(1)}, {}, {BrokerId(2)}, {}}};
  EXPECT_EQ(partition_after(0, topic), 2);
  EXPECT_EQ(partition_after(2, topic), 0);
  topic.partitions[2] = {};
  EXPECT_EQ(partition_after(0, topic), 0);
  topic.partitions[0] = {};
  EXPECT_EQ(partition_after(0, topic), 1);
}

Outcome<Config> config_of(const Settings& settings) {
  return Config::from(ClientSettings::parse(settings).value());
}

TEST(ProducerConfig, IdempotenceIsOnUnlessSomethingRulesItOut) {
  EXPECT_EQ(config_of({})->guarantee, Guarantee::idempotent);
  EXPECT_EQ(config_of({{"acks", "-1"}})->guarantee, Guarantee::idempotent);
  EXPECT_EQ(config_of({{"acks", "1"}})->guarantee, Guarantee::ordered);
  EXPECT_EQ(config_of({{"acks", "0"}})->guarantee, Guarantee::unacknowledged);
  EXPECT_EQ(config_of({{"retries", "0"}})->guarantee, Guarantee::ordered);
  EXPECT_EQ(config_of({{"enable.idempotence", "false"}})->guarantee, Guarantee::ordered);
  EXPECT_EQ(config_of({{"transactional.id", "t"}})->guarantee, Guarantee::transactional);
}

TEST(ProducerConfig, RefusesSettingsThatConflict) {
  const std::pair<Settings, std::string_view> cases[] = {
      {{{"enable.idempotence", "true"}, {"acks", "1"}}, "enable.idempotence=true needs acks=all"},
      {{{"enable.idempotence", "true"}, {"retries", "0"}}, "enable.idempotence=true needs retries above 0"},
      {{{"transactional.id", "t"}, {"acks", "0"}}, "transactional.id needs acks=all"},
      {{{"transactional.id", "t"}, {"enable.idempotence", "false"}},
       "transactional.id needs enable.idempotence=true"},
      {{{"linger.ms", "10"}, {"delivery.timeout.ms", "10"}},
       "delivery.timeout.ms (10) must be more than linger.ms (10)"},
  };
  for (const auto& [settings, message] : cases) {
    const Outcome<Config> config = config_of(settings);
    ASSERT_FALSE(config) << message;
    EXPECT_EQ(config.error().what(), message);
  }
}

}  // namespace
}  // namespace millrace::client::producer
