#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

TEST(GroupSettings, AreWrittenOnlyOnceEveryBrokerReadsThem) {
  Stage stage;
  stage.draft.add(metadata::ClusterRecord{stage.image().cluster_id(), 1});
  const auto join_and_set = [&](int16_t newest) {
    Registration self = stage.registration(1);
    self.newest_level = newest;
    EXPECT_TRUE(register_broker(stage.draft, stage.config, self, stage.next_entry));
    stage.commit_and_reconcile();
    const ConfigChange change{
        config::Resource::group, "g", {{"consumer.session.timeout.ms", config::Operation::set, "50000"}}};
    return alter_configs(stage.draft, {change}, stage.config).front();
  };
  EXPECT_TRUE(join_and_set(1).error().message.contains("upgrade every broker"));
  EXPECT_TRUE(stage.image().group_configs("g").empty());
  EXPECT_TRUE(join_and_set(metadata::kGroupConfigsLevel));
  stage.commit();
  EXPECT_EQ(stage.image().group_configs("g").at("consumer.session.timeout.ms"), "50000");
}

TEST(TransactionsTopic, IsCompactedGainsReplicasAndCannotBeDeleted) {
  Stage stage;
  stage.config.transaction_state_log_num_partitions = 2;
  stage.config.transaction_state_log_replication_factor = 2;
  const std::string name(metadata::kTransactionsTopic);
  stage.start(1);
  ASSERT_TRUE(ensure_topics(stage.draft, stage.config, stage.random, {name}, true).front());
  stage.commit_and_reconcile();
  EXPECT_EQ(stage.image().find_topic(name)->partitions.size(), 2);
  EXPECT_EQ(stage.image().find_topic(name)->configs.at("cleanup.policy"), "compact");
  EXPECT_EQ(stage.partition(name).min_isr, 1);

  stage.start_all({2, 3});
  EXPECT_EQ(stage.partition(name).replicas.size(), 2);
  EXPECT_EQ(delete_topics(stage.draft, stage.config, {{.name = name}}).front().error().code,
            Errc::invalid_request);
}

}  // namespace
}  // namespace millrace::controller
