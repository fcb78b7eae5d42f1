#include <limits>
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "controller/brokers.h"
#include "controller/configs.h"
#include "controller/placement.h"
#include "controller/topics.h"
#include "sim/world.h"

namespace millrace::controller {
namespace {

using config::Operation;
using config::Resource;
using metadata::Configs;
using metadata::to_broker_ids;

class Decisions : public testing::Test {
 protected:
  Decisions() {
    for (const int32_t id : {1, 2, 3}) {
      draft_.add(metadata::BrokerRecord{{.id = BrokerId(id), .epoch = metadata::BrokerEpoch(1)}});
    }
    draft_.add(metadata::BrokerRecord{{.id = BrokerId(4), .fenced = true}});
  }

  Result<CreatedTopic> create(NewTopic topic) {
    return create_topics(draft_, config_, random_, {std::move(topic)})[0];
  }
  Result<> grow(TopicGrowth growth) { return grow_topics(draft_, config_, {std::move(growth)})[0]; }
  Result<> alter(ConfigChange change) { return alter_configs(draft_, {std::move(change)})[0]; }
  const metadata::Topic& topic(std::string_view name) { return *draft_.image().find_topic(name); }

  sim::SimWorld random_;
  config::BrokerConfig config_;
  Draft draft_{{}};
};

NewTopic assigned(const std::vector<std::pair<int32_t, std::vector<int32_t>>>& assignments) {
  NewTopic topic{"t"};
  for (const auto& [index, brokers] : assignments)
    topic.assignments.push_back({index, to_broker_ids(brokers)});
  return topic;
}

TEST_F(Decisions, ATopicTakesTheDefaults) {
  config_.num_partitions = 4;
  config_.default_replication_factor = 2;
  const CreatedTopic created = create({.name = "t", .settings = {{"retention.ms", "5"}}}).value();
  EXPECT_EQ(created.id, topic("t").id);
  EXPECT_EQ(created.replication_factor, 2);
  EXPECT_EQ(topic("t").partitions.size(), 4U);
  EXPECT_EQ(topic("t").configs, (Configs{{"retention.ms", "5"}}));
  EXPECT_TRUE(create({std::string(249, 'x')}));
}

TEST_F(Decisions, ABadTopicIsRefusedAndRecordsNothing) {
  ASSERT_TRUE(create({"a.b"}));
  const Bytes before = draft_.encoded_records();
  for (const std::string& name : std::vector<std::string>{"",
                                                          ".",
                                                          "..",
                                                          "../x",
                                                          "a b",
                                                          "é",
                                                          {"a\0b", 3},
                                                          std::string(250, 'x'),
                                                          "a_b",
                                                          "_.consumer_offsets"}) {
    EXPECT_EQ(create({name}).error().code, Errc::invalid_topic) << name;
  }
  EXPECT_EQ(create({"a.b"}).error().code, Errc::topic_exists);
  EXPECT_EQ(create({"__cluster_metadata"}).error().code, Errc::invalid_request);
  EXPECT_EQ(create({"t", 0}).error().code, Errc::invalid_partitions);
  EXPECT_EQ(create({"t", -2}).error().code, Errc::invalid_partitions);
  EXPECT_EQ(create({"t", std::numeric_limits<int32_t>::max()}).error().code, Errc::policy_violation);
  EXPECT_EQ(create({"t", 1, 0}).error().code, Errc::invalid_replication_factor);
  EXPECT_EQ(create({"t", 1, 5}).error().code, Errc::invalid_replication_factor);
  EXPECT_EQ(create({"t", 1, -1, assigned({{0, {1}}}).assignments}).error().code, Errc::invalid_request);
  for (const NewTopic::Setting& setting :
       std::vector<NewTopic::Setting>{{"retention.ms", {}}, {"retention.ms", "soon"}, {"nonsense", "1"}}) {
    EXPECT_EQ(create({.name = "t", .settings = {setting}}).error().code, Errc::invalid_config);
  }
  for (const NewTopic& bad : {assigned({{1, {1}}}), assigned({{-1, {1}}}), assigned({{0, {1}}, {0, {2}}}),
                              assigned({{0, {}}}), assigned({{0, {9}}}), assigned({{0, {1, 1}}}),
                              assigned({{0, {4}}}), assigned({{0, {1}}, {1, {1, 2}}})}) {
    EXPECT_EQ(create(bad).error().code, Errc::invalid_replica_assignment);
  }
  EXPECT_EQ(draft_.encoded_records(), before);
}

TEST_F(Decisions, ItemsOfARequestSeeEachOther) {
  const auto outcomes = create_topics(draft_, config_, random_, {{"twice"}, {"a.b"}, {"twice"}, {"a_b"}});
  EXPECT_EQ(outcomes[0].error().code, Errc::invalid_request);
  EXPECT_TRUE(outcomes[1]);
  EXPECT_EQ(outcomes[2].error().code, Errc::invalid_request);
  EXPECT_EQ(outcomes[3].error().code, Errc::invalid_topic);
  for (const auto& outcome : create_topics(draft_, config_, random_, {{"x", 5000}, {"y", 5001}, {"z", -9}})) {
    EXPECT_EQ(outcome.error().code, Errc::policy_violation);
  }
  EXPECT_EQ(draft_.image().topics().size(), 1U);
}

TEST_F(Decisions, AnAssignmentIsKeptAndItsFirstLiveReplicaLeads) {
  ASSERT_TRUE(create(assigned({{1, {4, 2}}, {0, {3, 1}}})));
  EXPECT_EQ(topic("t").partitions[0].replicas, to_broker_ids({3, 1}));
  EXPECT_EQ(topic("t").partitions[1].isr, to_broker_ids({2}));
  EXPECT_EQ(topic("t").partitions[1].leader.value, 2);
}

TEST_F(Decisions, PlacementIsEvenAcrossTopics) {
  std::map<std::vector<BrokerId>, int> uses;
  for (int i = 0; i < 12; ++i) {
    const std::string name = fmt::format("t{}", i);
    ASSERT_TRUE(create({name, 1, 2}));
    ++uses[topic(name).partitions[0].replicas];
  }
  EXPECT_EQ(uses.size(), 6U);
  for (const auto& [replicas, count] : uses) {
    EXPECT_EQ(count, 2);
    EXPECT_TRUE(check_assignment(draft_.image(), replicas, 2));
  }
}

TEST_F(Decisions, TheOffsetsTopicHasItsOwnSettingsAndStays) {
  config_.offsets_topic_replication_factor = 5;
  config_.offsets_topic_num_partitions = 7;
  config_.offsets_topic_segment_bytes = 2'000'000;
  const std::string name(metadata::kOffsetsTopic);
  const auto outcomes = ensure_topics(draft_, config_, random_, {name, name, "__transaction_state"});
  ASSERT_TRUE(outcomes[0] && outcomes[1]);
  EXPECT_EQ(outcomes[2].error().code, Errc::unknown_topic);
  EXPECT_EQ(topic(name).partitions.size(), 7U);
  EXPECT_EQ(topic(name).partitions[0].replicas.size(), 4U);
  EXPECT_EQ(topic(name).configs.at("cleanup.policy"), "compact");
  EXPECT_EQ(topic(name).configs.at("segment.bytes"), "2000000");
  EXPECT_FALSE(grow({name, 8}));
  EXPECT_FALSE(delete_topics(draft_, config_, {{name}})[0]);
}

TEST_F(Decisions, TopicsAreDeletedByNameOrId) {
  const TopicId a = create({"a"})->id;
  const TopicId b = create({"b"})->id;
  const TopicId c = create({"c"})->id;
  const auto outcomes = delete_topics(
      draft_, config_, {{"a"}, {{}, b}, {"x"}, {{}, random_.uuid()}, {"c"}, {{}, c}, {"c", c}, {}});
  EXPECT_EQ(outcomes[0].value().id, a);
  EXPECT_EQ(outcomes[1].value().name, "b");
  EXPECT_EQ(outcomes[2].error().code, Errc::unknown_topic);
  EXPECT_EQ(outcomes[3].error().code, Errc::unknown_topic_id);
  for (size_t i = 4; i < outcomes.size(); ++i) EXPECT_EQ(outcomes[i].error().code, Errc::invalid_request);
  EXPECT_TRUE(draft_.image().was_removed(a));
  EXPECT_NE(create({"a"}).value().id, a);
  config_.delete_topic_enable = false;
  EXPECT_EQ(delete_topics(draft_, config_, {{"c"}})[0].error().code, Errc::topic_deletion_disabled);
  EXPECT_EQ(draft_.image().topics().size(), 2U);
}

TEST_F(Decisions, TopicsOnlyGrow) {
  ASSERT_TRUE(create({"t", 2, 2}));
  EXPECT_EQ(grow({"x", 3}).error().code, Errc::unknown_topic);
  EXPECT_EQ(grow({"t", 2}).error().code, Errc::invalid_partitions);
  EXPECT_EQ(grow({"t", std::numeric_limits<int32_t>::min()}).error().code, Errc::invalid_partitions);
  EXPECT_EQ(grow({"t", 10'003}).error().code, Errc::policy_violation);
  const auto on = [](const std::vector<int32_t>& brokers) {
    return std::vector<Replicas>{to_broker_ids(brokers)};
  };
  EXPECT_EQ(grow({"t", 4, on({1, 2})}).error().code, Errc::invalid_replica_assignment);
  EXPECT_EQ(grow({"t", 3, on({1})}).error().code, Errc::invalid_replica_assignment);
  ASSERT_TRUE(grow({"t", 3, on({3, 2})}) && grow({"t", 5}));
  EXPECT_EQ(topic("t").partitions.at(2).replicas, to_broker_ids({3, 2}));
  EXPECT_EQ(topic("t").partitions.at(4).replicas.size(), 2U);
}

TEST_F(Decisions, TopicSettingsChangeWholeOrNotAtAll) {
  ASSERT_TRUE(create({.name = "t", .settings = {{"retention.ms", "5"}, {"retention.bytes", "6"}}}));
  ASSERT_TRUE(
      alter({Resource::topic,
             "t",
             {{"retention.ms", Operation::remove}, {"cleanup.policy", Operation::append, "compact"}}}));
  const Configs expected{{"cleanup.policy", "delete,compact"}, {"retention.bytes", "6"}};
  EXPECT_EQ(topic("t").configs, expected);

  const ConfigChange::Step good{"retention.ms", Operation::set, "7"};
  EXPECT_EQ(alter({Resource::topic, "t", {good, {"segment.ms", Operation::set, "x"}}}).error().code,
            Errc::invalid_config);
  EXPECT_EQ(alter({Resource::topic, "t", {good, good}}).error().code, Errc::invalid_request);
  EXPECT_EQ(alter({Resource::topic, "t", {good, {"segment.ms"}}}).error().code, Errc::invalid_request);
  EXPECT_EQ(alter({Resource::topic, "x", {good}}).error().code, Errc::unknown_topic);
  EXPECT_EQ(alter({Resource::topic, "t", std::vector(10'001, good)}).error().code, Errc::policy_violation);
  EXPECT_EQ(topic("t").configs, expected);

  ASSERT_TRUE(alter({Resource::topic, "t", {good}, true}));
  EXPECT_EQ(topic("t").configs, (Configs{{"retention.ms", "7"}}));
  const Bytes before = draft_.encoded_records();
  ASSERT_TRUE(alter({Resource::topic, "t", {good}}));
  EXPECT_EQ(draft_.encoded_records(), before);
}

TEST_F(Decisions, BrokerSettingsAreKeptForOneOrForAll) {
  const auto set = [&](const char* broker, const char* name, const char* value) {
    return alter({Resource::broker, broker, {{name, Operation::set, value}}});
  };
  ASSERT_TRUE(set("", "log.retention.ms", "1") && set("2", "log.retention.ms", "2"));
  EXPECT_EQ(draft_.image().cluster_configs().at("log.retention.ms"), "1");
  EXPECT_EQ(draft_.image().broker_configs(BrokerId(2)).at("log.retention.ms"), "2");
  for (const char* bad : {"9", "-1", "2x"})
    EXPECT_EQ(set(bad, "log.retention.ms", "1").error().code, Errc::invalid_request);
  EXPECT_EQ(set("2", "node.id", "1").error().code, Errc::invalid_request);
}

TEST_F(Decisions, ProducerIdsGoInBlocksToTheCurrentRegistration) {
  const metadata::BrokerEpoch epoch(1);
  EXPECT_FALSE(allocate_producer_ids(draft_, BrokerId(1), metadata::BrokerEpoch(0)));
  EXPECT_EQ(allocate_producer_ids(draft_, BrokerId(1), epoch).value().first.value, 0);
  EXPECT_EQ(allocate_producer_ids(draft_, BrokerId(1), epoch).value().first.value, kProducerIdBlockSize);
}

}  // namespace
}  // namespace millrace::controller
