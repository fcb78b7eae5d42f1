#include "broker/broker.h"
#include "cluster_fixture.h"
#include "protocol/alter_isr.h"
#include "protocol/api_versions.h"
#include "protocol/create_topics.h"
#include "protocol/forward_request.h"
#include "protocol/init_producer_id.h"
#include "protocol/member_heartbeat.h"
#include "protocol/metadata.h"
#include "protocol/register_member.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ApiKey;
using protocol::ErrorCode;

// Times here are simulated, and so exact.
class Membership : public testing::Test, public CheckedCluster {
 protected:
  const metadata::Broker& entry(int32_t id) { return *image().find_broker(BrokerId(id)); }

  // Whether `id` itself knows that it leads the topic's first partition.
  bool leads(int32_t id, const std::string& topic) {
    const metadata::ImagePtr served = broker(id).image();
    return served && served->find_topic(topic)->partitions[0].leader.value == id;
  }

  ErrorCode create(int32_t through, std::string name) {
    const auto reply =
        wait(call(through,
                  protocol::CreateTopicsRequest{
                      .topics = {{.name = std::move(name), .num_partitions = 1, .replication_factor = -1}}},
                  7));
    return reply ? reply->body.topics.at(0).error_code : ErrorCode::network_exception;
  }

  // Of the present process of `id`, and for the present controller.
  protocol::Sender sender(int32_t id) {
    const auto refusal = wait(call(boss_, protocol::MemberHeartbeatRequest(), 0));
    return {image().cluster_id(), id, entry(id).epoch.value, refusal->body.standing.controller_epoch};
  }

  // Asks for the topic's ISR to stay as it is, which raises its partition epoch if granted.
  ErrorCode confirm_isr(const std::string& topic, protocol::Sender from, int64_t sequence) {
    const metadata::Partition now = state(topic);
    protocol::AlterIsrRequest::Change change{id_of(topic).topic, 0, now.leader_epoch.value,
                                             now.partition_epoch.value};
    for (const BrokerId id : now.isr) change.isr.push_back({id.value, entry(id.value).epoch.value});
    const auto reply =
        wait(call(boss_, protocol::AlterIsrRequest{std::move(from), sequence, {change}}, 0))->body;
    return reply.outcomes.empty() ? reply.standing.error_code : reply.outcomes[0].error_code;
  }

  void stop_and_wait(int32_t id) {
    broker(id).stop();
    ASSERT_TRUE(run_until([&] { return !broker(id).is_running(); }, 10s));
  }

  // Leaves `second_` alone in the ELR of a topic without a leader, both of whose brokers stopped cleanly.
  void leave_only_an_elr() {
    create_topic("t", {second_, first_});
    ASSERT_EQ(wait(produce(second_, "t", 1)).error, ErrorCode::none);
    stop_and_wait(first_);
    stop_and_wait(second_);
    ASSERT_EQ(state("t").elr.size(), 2U);
  }

  bool has_mark(int32_t id) { return broker(id).disk().exists("/data/metadata/clean-shutdown"); }

  const int32_t boss_ = controller();
  const int32_t first_ = boss_ % 3 + 1;
  const int32_t second_ = first_ % 3 + 1;
};

TEST_F(Membership, AKilledLeaderIsReplacedWithoutWaitingForATimeout) {
  create_topic("t", {first_, second_, boss_});
  broker(first_).kill();
  EXPECT_TRUE(run_until([&] { return leads(second_, "t"); }, 200ms));
}

TEST_F(Membership, AKilledControllerIsReplacedAndFencedWithoutWaitingForATimeout) {
  create_topic("t", {boss_, first_, second_});
  broker(boss_).kill();
  EXPECT_TRUE(run_until([&] { return leads(first_, "t"); }, 500ms));
}

TEST_F(Membership, ASilentControllerCostsOneTimeoutAndNotTwo) {
  create_topic("t", {boss_, first_, second_});
  for (const int32_t other : {first_, second_}) cut(boss_, other);
  EXPECT_TRUE(run_until([&] { return leads(first_, "t"); }, 3600ms));
  EXPECT_FALSE(entry(first_).fenced || entry(second_).fenced);
  heal();
  EXPECT_TRUE(run_until([&] { return is_whole(); }));
}

TEST_F(Membership, OneBrokerThatCannotHearTheControllerIsFencedAndDoesNotReplaceIt) {
  cut(boss_, first_);
  EXPECT_TRUE(run_until([&] { return entry(first_).fenced; }, 3600ms));
  run_for(20s);
  EXPECT_EQ(controller(), boss_);
}

TEST_F(Membership, TheLastBrokerTakesOverOnceTheControllersSessionEnds) {
  broker(boss_).kill();
  broker(first_).kill();
  EXPECT_TRUE(run_until([&] { return entry(boss_).fenced && entry(first_).fenced; }, 10s));
  EXPECT_EQ(controller(), second_);
}

TEST_F(Membership, BusyDataLoopsFenceNobodyButAStuckOneDoes) {
  const metadata::Image::Brokers before = image().brokers();
  bool changed = false;
  on_committed = [&](const auto& /*before*/, const metadata::Image& after) {
    changed |= after.brokers() != before;
  };
  for (const int32_t id : {boss_, first_}) {
    for (const size_t loop : {0, 1}) broker(id).process()->stall_loop(loop, 5s);
  }
  run_for(10s);
  EXPECT_FALSE(changed);
  on_committed = {};
  broker(first_).process()->stall_loop(0, 12s);
  EXPECT_TRUE(run_until([&] { return entry(first_).fenced; }, 8s));
  EXPECT_TRUE(run_until([&] { return !entry(first_).fenced; }));
}

TEST_F(Membership, ABrokerWithoutZooKeeperStillFollowsTheLogAndANewController) {
  zookeeper().set_cut(first_, true);
  run_for(10s);
  EXPECT_EQ(create(first_, "t"), ErrorCode::none);
  broker(boss_).kill();
  ASSERT_TRUE(run_until([&] { return controller() == second_; }, 1s));
  EXPECT_EQ(create(first_, "u"), ErrorCode::none);
  run_for(10s);
  EXPECT_FALSE(entry(first_).fenced);
}

TEST_F(Membership, AControllerWithoutZooKeeperIsRelievedButNotFenced) {
  zookeeper().set_cut(boss_, true);
  run_for(15s);
  EXPECT_EQ(create(boss_, "t"), ErrorCode::none);
  EXPECT_NE(controller(), boss_);
  EXPECT_FALSE(entry(boss_).fenced);
}

TEST_F(Membership, AnOutageOfZooKeeperRefusesChangesInTimeAndMovesNoLeader) {
  create_topic("t", {first_, second_, boss_});
  const metadata::Partition before = state("t");
  zookeeper().set_down(true);
  for (const int32_t id : {first_, boss_, second_}) {
    const io::Instant asked = world().now();
    const ErrorCode error = create(id, fmt::format("refused-{}", id));
    EXPECT_TRUE(error == ErrorCode::not_controller || error == ErrorCode::request_timed_out) << name(error);
    EXPECT_LT(world().now() - asked, 13s);
    EXPECT_EQ(wait(call(id, protocol::InitProducerIdRequest(), 4))->body.error_code, ErrorCode::none);
  }
  run_for(30s);
  EXPECT_EQ(wait(produce(first_, "t", 1)).error, ErrorCode::none);
  zookeeper().set_down(false);
  run_for(10s);
  EXPECT_EQ(create(first_, "u"), ErrorCode::none);
  EXPECT_EQ(state("t"), before);
}

TEST_F(Membership, ALostReplyFromZooKeeperGoesUnnoticed) {
  zookeeper().lose_next_reply();
  EXPECT_EQ(create(first_, "t"), ErrorCode::none);
  EXPECT_EQ(controller(), boss_);
}

TEST_F(Membership, AnyBrokerAnswersAnAdminRequestOnceItServesTheChange) {
  broker(first_).process()->slowest_job = 300ms;
  EXPECT_EQ(create(first_, "t"), ErrorCode::none);
  EXPECT_NE(broker(first_).image()->find_topic("t"), nullptr);
  const protocol::MetadataRequest ask{.topics = {{{.name = "asked-for"}}}, .allow_auto_topic_creation = true};
  EXPECT_EQ(wait(call(first_, ask, 12))->body.topics.at(0).error_code, ErrorCode::none);
  broker(boss_).kill();
  EXPECT_EQ(create(second_, "during-a-failover"), ErrorCode::none);
}

TEST_F(Membership, AStoppingControllerHandsOverItsPartitionsAndItsRoleFirst) {
  create_topic("t", {boss_, first_, second_});
  const io::Instant asked = world().now();
  broker(boss_).stop();
  ASSERT_TRUE(run_until([&] { return leads(first_, "t"); }));
  EXPECT_TRUE(broker(boss_).is_running());
  ASSERT_TRUE(run_until([&] { return !broker(boss_).is_running(); }));
  EXPECT_TRUE(entry(boss_).fenced);
  EXPECT_EQ(create(first_, "u"), ErrorCode::none);
  EXPECT_LT(world().now() - asked, 2s);
}

TEST_F(Membership, StoppingIsBoundedWithoutZooKeeperAndWhileWaitingToStart) {
  zookeeper().set_down(true);
  stop_and_wait(first_);
  broker(first_).start();
  run_for(20s);
  EXPECT_TRUE(broker(first_).is_running() && !broker(first_).is_serving());
  stop_and_wait(first_);
  EXPECT_TRUE(has_mark(first_));
}

TEST_F(Membership, ACleanStopKeepsABrokerElectableAndItsMarkIsGoneOnceItRuns) {
  leave_only_an_elr();
  EXPECT_TRUE(has_mark(second_));
  broker(second_).start();
  EXPECT_TRUE(run_until([&] { return leads(second_, "t"); }, 2s));
  broker(second_).lose_power();
  EXPECT_FALSE(has_mark(second_));
}

TEST_F(Membership, ABrokerWhosePartitionFolderHasGoneIsNotElectedDespiteACleanStop) {
  leave_only_an_elr();
  ASSERT_TRUE(broker(second_).disk().remove("/data/t-0"));
  broker(second_).start();
  run_for(5s);
  EXPECT_EQ(leader("t"), -1);
  broker(first_).start();
  ASSERT_TRUE(run_until([&] { return is_whole(); }));
  EXPECT_EQ(replica(second_, "t").tags().size(), 1U);
}

TEST_F(Membership, AfterAllReplicasCrashTheirLogPositionsElectALeader) {
  create_topic("t", {first_, second_});
  ASSERT_EQ(wait(produce(first_, "t", 1)).error, ErrorCode::none);
  for (const int32_t id : {first_, second_}) broker(id).kill();
  for (const int32_t id : {first_, second_}) broker(id).start();
  run_for(1s);
  EXPECT_TRUE(run_until([&] { return is_whole(); }, 3s));
}

TEST_F(Membership, AShortLogWhoseLastEpochIsFromTheFutureLosesTheElection) {
  create_topic("t", {first_, second_}, {{"min.insync.replicas", "2"}});
  const std::string path = folder(second_, "t") + "/00000000000000000000.log";
  SimDisk& disk = broker(second_).disk();
  ASSERT_EQ(wait(produce(first_, "t", 1)).error, ErrorCode::none);
  const size_t one_batch = disk.peek(path)->bytes.size();
  ASSERT_EQ(wait(produce(first_, "t", 2)).error, ErrorCode::none);
  for (const int32_t id : {first_, second_}) broker(id).kill();
  ASSERT_TRUE(disk.open(path, io::OpenMode::write).value()->truncate(one_batch));
  disk.flip_bit(path, records::field::kLeaderEpoch, 0);

  for (const int32_t id : {first_, second_}) broker(id).start();
  run_for(1s);
  ASSERT_TRUE(run_until([&] { return is_whole(); }));
  EXPECT_EQ(replica(second_, "t").tags(), (std::vector<Tag>{1, 2}));
}

TEST_F(Membership, ControlMessagesOfAnEarlierProcessAreRefused) {
  create_topic("t", {first_});
  const protocol::Sender earlier = sender(first_);
  const Uuid folder = entry(first_).data_folder;
  broker(first_).kill();
  broker(first_).start();
  ASSERT_TRUE(run_until([&] { return broker(first_).is_serving(); }));
  const metadata::Broker present = entry(first_);

  const protocol::MemberHeartbeatRequest farewell{.sender = earlier, .stopping = true};
  EXPECT_EQ(wait(call(boss_, farewell, 0))->body.standing.error_code, ErrorCode::stale_broker_epoch);
  EXPECT_EQ(confirm_isr("t", earlier, 1000), ErrorCode::stale_broker_epoch);
  const protocol::RegisterMemberRequest late{.sender = earlier,
                                             .incarnation = world().uuid(),
                                             .data_folder = folder,
                                             .oldest_level = metadata::kOldestLevel,
                                             .newest_level = metadata::kNewestLevel};
  EXPECT_EQ(wait(call(boss_, late, 0))->body.standing.error_code, ErrorCode::stale_broker_epoch);
  run_for(1s);
  EXPECT_EQ(entry(first_), present);
}

TEST_F(Membership, AControllerDecidesNothingForALeaderThatKnowsANewerOne) {
  create_topic("t", {first_, second_});
  protocol::Sender ahead = sender(first_);
  ++ahead.controller_epoch;
  EXPECT_EQ(confirm_isr("t", ahead, 1000), ErrorCode::not_controller);
}

TEST_F(Membership, AnIsrRequestThatWasOvertakenIsNotGranted) {
  create_topic("t", {first_, second_});
  EXPECT_EQ(confirm_isr("t", sender(first_), 1001), ErrorCode::none);
  EXPECT_EQ(confirm_isr("t", sender(first_), 1000), ErrorCode::request_timed_out);
}

TEST_F(Membership, AWipedBrokerRejoinsUnderItsId) {
  create_topic("t", {first_, second_, boss_});
  ASSERT_EQ(wait(produce(first_, "t", 1)).error, ErrorCode::none);
  for (const int32_t id : {first_, boss_}) {
    broker(id).wipe();
    broker(id).start();
    ASSERT_TRUE(run_until([&] { return broker(id).is_serving() && is_whole(); }, 15s));
    EXPECT_EQ(replica(id, "t").tags().size(), 1U);
  }
}

TEST_F(Membership, ALateHeartbeatOfItsDeadProcessDoesNotStopAWipedBroker) {
  hold(first_, boss_, ApiKey::member_heartbeat);
  run_for(300ms);
  broker(first_).wipe();
  broker(first_).start();
  run_for(300ms);
  release(first_, boss_, ApiKey::member_heartbeat);
  EXPECT_TRUE(run_until([&] { return broker(first_).is_serving() && is_whole(); }, 15s));
}

TEST_F(Membership, LeadershipReturnsToThePreferredReplica) {
  create_topic("t", {first_, second_, boss_});
  stop_and_wait(first_);
  broker(first_).start();
  run_for(5s);
  EXPECT_EQ(leader("t"), second_);
  EXPECT_TRUE(run_until([&] { return leads(first_, "t"); }, 301s));
}

TEST_F(Membership, AWipedZooKeeperStartsNoNewClusterAndLeadersServeOn) {
  create_topic("t", {first_, second_});
  run_for(2s);
  zookeeper().wipe();
  broker(boss_).kill();
  broker(boss_).start();
  run_for(30s);
  EXPECT_EQ(zookeeper().count_nodes("/millrace/log"), 0U);
  EXPECT_FALSE(broker(boss_).is_serving());
  EXPECT_EQ(wait(produce(first_, "t", 1)).error, ErrorCode::none);
}

TEST_F(Membership, ABrokerThatMissedWhatZooKeeperLostDoesNotTakeOver) {
  stop_and_wait(first_);
  const int64_t point = zookeeper().now();
  create_topic("t", {second_, boss_});
  zookeeper().roll_back(point);
  run_for(10s);
  broker(first_).start();
  run_for(30s);
  EXPECT_FALSE(broker(first_).is_serving());
  EXPECT_EQ(wait(produce(second_, "t", 1)).error, ErrorCode::none);
}

TEST_F(Membership, PrivateApisAreNotAdvertised) {
  const auto reply = wait(call(first_, protocol::ApiVersionsRequest(), 0));
  ASSERT_FALSE(reply->body.api_keys.empty());
  std::vector<ApiKey> own;
  for (const auto& api : reply->body.api_keys) {
    if (ApiKey{api.api_key} >= ApiKey::register_member) own.push_back(ApiKey{api.api_key});
  }
  // Those that are meant for clients.
  EXPECT_EQ(own, (std::vector{ApiKey::describe_rebalances, ApiKey::describe_traffic, ApiKey::plan_moves,
                              ApiKey::import_batches, ApiKey::steer_import}));
}

TEST_F(Membership, PrivateApisAreServedOnlyOnTheInterBrokerListener) {
  stop_and_wait(first_);
  auto& settings = broker(first_).settings;
  settings.push_back(
      fmt::format("listeners=OUTSIDE://{0}:{1},PLAINTEXT://{0}:1", host_of(first_), kBrokerPort));
  settings.emplace_back("listener.security.protocol.map=OUTSIDE:PLAINTEXT");
  broker(first_).start();
  ASSERT_TRUE(run_until([&] { return broker(first_).is_serving(); }));
  EXPECT_TRUE(wait(call(first_, protocol::ApiVersionsRequest(), 0)));
  EXPECT_FALSE(wait(call(first_, protocol::MemberHeartbeatRequest(), 0)));
  EXPECT_FALSE(wait(call(first_, protocol::ForwardRequestRequest(), 0)));
  EXPECT_TRUE(wait(call(second_, protocol::ForwardRequestRequest(), 0)));
}

}  // namespace
}  // namespace millrace::sim
