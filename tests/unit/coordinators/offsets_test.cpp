#include "coordinators/partitioner.h"
#include "group_rig.h"

namespace millrace::coordinators {
namespace {

struct Offsets : GroupTest {
  protocol::OffsetCommitResponse send(int16_t version,
                                      std::vector<protocol::OffsetCommitRequest::Topic> topics) {
    return run([&](Step& step) {
      return groups->commit(step, version, {.group_id = "g", .topics = std::move(topics)});
    });
  }

  Client outsider;
};

TEST_F(Offsets, ACommitWithoutAMemberMakesTheGroupAndSurvivesARestart) {
  EXPECT_EQ(committed("orders", 1), -1);
  EXPECT_EQ(commit(outsider, "orders", 1, 42), ErrorCode::none);
  restart();
  EXPECT_EQ(committed("orders", 1), 42);
  EXPECT_EQ(state(), "Empty");
  EXPECT_TRUE(is_idle());
}

TEST_F(Offsets, OnlyCurrentMembersCommitToALiveGroup) {
  stabilise({&ann});
  EXPECT_EQ(commit(outsider, "orders", 0, 1), ErrorCode::unknown_member_id);
  join(bob);
  EXPECT_EQ(commit(ann, "orders", 0, 2), ErrorCode::none);
  join(ann);
  EXPECT_EQ(commit(ann, "orders", 0, 3), ErrorCode::rebalance_in_progress);
  --ann.generation;
  EXPECT_EQ(commit(ann, "orders", 0, 4), ErrorCode::illegal_generation);
  EXPECT_EQ(committed("orders", 0), 2);
}

TEST_F(Offsets, TheCodeForAMissingGroupDependsOnTheVersion) {
  outsider.generation = 3;
  EXPECT_EQ(commit(outsider, "orders", 0, 1, 8), ErrorCode::illegal_generation);
  EXPECT_EQ(commit(outsider, "orders", 0, 1, 9), ErrorCode::group_id_not_found);
}

TEST_F(Offsets, EachPartitionIsJudgedAlone) {
  const auto response =
      send(9, {{.name = "orders", .partitions = {{0, 5, 2, "note"}, {1, 5, 2, std::string(17, 'x')}, {3, 5}}},
               {.name = "missing", .partitions = {{0, 5}}}});
  EXPECT_EQ(response.topics[0].partitions[0].error_code, ErrorCode::none);
  EXPECT_EQ(response.topics[0].partitions[1].error_code, ErrorCode::offset_metadata_too_large);
  EXPECT_EQ(response.topics[0].partitions[2].error_code, ErrorCode::unknown_topic_or_partition);
  EXPECT_EQ(response.topics[1].partitions[0].error_code, ErrorCode::unknown_topic_or_partition);

  const FetchedTopics all = groups->fetch(9, "g", std::nullopt);
  ASSERT_EQ(all.size(), 1);
  ASSERT_EQ(all[0].partitions.size(), 1);
  EXPECT_EQ(all[0].partitions[0].committed_leader_epoch, 2);
  EXPECT_EQ(all[0].partitions[0].metadata, "note");
}

TEST_F(Offsets, ACommitTooLargeForOneBatchStoresNothing) {
  max_write_bytes = 150;
  const auto response = send(9, {{.name = "orders", .partitions = {{0, 5}, {1, 5}, {2, 5}}}});
  EXPECT_EQ(response.topics[0].partitions[0].error_code, ErrorCode::invalid_commit_offset_size);
  EXPECT_TRUE(log.empty());
}

TEST_F(Offsets, VersionTenNamesTopicsById) {
  const TopicId orders = image->find_topic("orders")->id;
  const TopicId unknown = world.uuid();
  const auto response = send(10, {{"", orders, {{0, 5}}}, {"", unknown, {{0, 5}}}});
  EXPECT_EQ(response.topics[1].partitions[0].error_code, ErrorCode::unknown_topic_id);

  const FetchedTopics topics =
      groups->fetch(10, "g", WantedTopics({{"", orders, {0, 1}}, {"", unknown, {0}}}));
  EXPECT_EQ(topics[0].partitions[0].committed_offset, 5);
  EXPECT_EQ(topics[0].partitions[1].committed_offset, -1);
  EXPECT_EQ(topics[0].partitions[1].metadata, "");
  EXPECT_EQ(topics[1].partitions[0].error_code, ErrorCode::unknown_topic_id);
  EXPECT_EQ(groups->fetch(10, "g", std::nullopt).at(0).topic_id, orders);
}

TEST_F(Offsets, GoWithTheirTopic) {
  create_topic("kept", 1);
  commit(outsider, "orders", 0, 5);
  commit(outsider, "kept", 0, 6);
  delete_topic("orders");
  EXPECT_EQ(committed("orders", 0), -1);
  EXPECT_EQ(committed("kept", 0), 6);
}

TEST_F(Offsets, GoWithATopicThatWasDeletedOrMadeAgainWhileTheyWereNotLoaded) {
  create_topic("gone", 1);
  commit(outsider, "orders", 0, 5);
  commit(outsider, "gone", 0, 6);
  groups.reset();
  delete_topic("gone");
  delete_topic("orders");
  create_topic("orders", 3);
  restart();
  EXPECT_TRUE(groups->fetch(9, "g", std::nullopt).empty());
  EXPECT_EQ(state(), "Dead");
}

TEST_F(Offsets, StayWhenTheImageIsMerelyBehind) {
  commit(outsider, "orders", 0, 5);
  image = std::make_shared<const metadata::Image>();
  restart();
  EXPECT_EQ(committed("orders", 0), 5);
}

using Administration = GroupTest;

TEST_F(Administration, OnlyAnEmptyGroupCanBeDeleted) {
  const auto erase = [&] { return run([&](Step& step) { return groups->erase(step, "g"); }); };
  stabilise({&ann});
  commit(ann, "orders", 0, 5);
  EXPECT_EQ(erase(), ErrorCode::non_empty_group);
  leave(ann);
  EXPECT_EQ(erase(), ErrorCode::none);
  restart();
  EXPECT_EQ(erase(), ErrorCode::group_id_not_found);
  EXPECT_EQ(committed("orders", 0), -1);
}

TEST_F(Administration, ListingFiltersByStateAndTypeInAnyCase) {
  stabilise({&ann});
  commit({.group = "idle"}, "orders", 0, 5);
  const auto names = [&](const protocol::ListGroupsRequest& request) {
    std::string joined;
    for (const auto& group : groups->list(GroupFilter(request))) joined += group.group_id + ";";
    return joined;
  };
  EXPECT_EQ(names({}), "g;idle;");
  EXPECT_EQ(names({.states_filter = {"STABLE"}}), "g;");
  EXPECT_EQ(names({.states_filter = {"empty"}, .types_filter = {"Classic"}}), "idle;");
  EXPECT_EQ(names({.types_filter = {"consumer"}}), "");
}

TEST_F(Administration, PayloadsAreDescribedOnlyWhileStable) {
  EXPECT_EQ(groups->describe(5, "g").error_code, ErrorCode::none);
  EXPECT_EQ(groups->describe(6, "g").error_code, ErrorCode::group_id_not_found);
  stabilise({&ann});
  EXPECT_EQ(groups->describe(6, "g").protocol_data, "range");
  EXPECT_EQ(groups->describe(6, "g").members.at(0).member_assignment, bytes_of(ann.id));
  join(bob);
  // During a rebalance the last assignment still shows, but no subscription does.
  size_t assigned = 0;
  const auto described = groups->describe(6, "g");
  for (const auto& member : described.members) {
    EXPECT_EQ(member.member_metadata, Bytes());
    assigned += member.member_assignment == bytes_of(ann.id) ? 1 : 0;
  }
  EXPECT_EQ(assigned, 1U);
}

TEST(Records, ACommitHasKafkasLayout) {
  const Record record = encode_change(CommitChange{{"g", "t", 2}, Commit{5, 1, "m", 9, {}}});
  EXPECT_EQ(record.key, (Bytes{0, 1, 0, 1, 'g', 0, 1, 't', 0, 0, 0, 2}));
  EXPECT_EQ(record.value,
            (Bytes{0, 4, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 1, 2, 'm', 0, 0, 0, 0, 0, 0, 0, 9, 0}));
}

TEST(Records, UnknownAndDamagedOnesAreErrors) {
  EXPECT_EQ(decode_change(Bytes{0, 3, 0, 0}, std::nullopt).error().code, Errc::unsupported);
  EXPECT_EQ(decode_change(Bytes{0, 2, 0, 0}, Bytes{0, 99}).error().code, Errc::unsupported);
  EXPECT_EQ(decode_change(Bytes{0, 1, 0}, std::nullopt).error().code, Errc::corrupt_file);
  EXPECT_EQ(decode_change(Bytes{}, std::nullopt).error().code, Errc::corrupt_file);
}

TEST(Partitioner, HashesAsJavaDoes) {
  EXPECT_EQ(java_hash(""), 0);
  EXPECT_EQ(java_hash("hello"), 99162322);
  EXPECT_EQ(java_hash("é€"), 0xE9 * 31 + 0x20AC);
  EXPECT_EQ(java_hash("😀"), 0xD83D * 31 + 0xDE00);
  EXPECT_EQ(java_hash("\xE2\x82!"), 0xFFFD * 31 + '!');
  EXPECT_EQ(partition_for("hello", 50), 22);
  EXPECT_EQ(java_hash("polygenelubricants"), INT32_MIN);
  EXPECT_EQ(partition_for("polygenelubricants", 50), 0);
  EXPECT_EQ(partition_for("my-group", 50), 12);
}

}  // namespace
}  // namespace millrace::coordinators
