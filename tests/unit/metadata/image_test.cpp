#include <algorithm>
#include <map>
#include <random>

#include <gtest/gtest.h>

#include "metadata/access.h"
#include "metadata/image_builder.h"

namespace millrace::metadata {
namespace {

TopicId id_of(uint32_t number) {
  TopicId id;
  store_big_endian(id.bytes.data(), number + 1);
  return id;
}

const Partition kPartition{.replicas = to_broker_ids({1, 2, 300}),
                           .isr = {BrokerId(2)},
                           .leader = BrokerId(2),
                           .leader_epoch = LeaderEpoch(3),
                           .partition_epoch = PartitionEpoch(4),
                           .min_isr = 2,
                           .elr = {BrokerId(1)},
                           .adding = {BrokerId(300)}};

Image with(const Image& image, const std::vector<Record>& records) {
  return apply_records(image, records).value();
}

std::vector<Record> one_of_each() {
  return {
      ClusterRecord{"c", 1},
      BrokerRecord{
          {BrokerId(1), BrokerEpoch(5), id_of(8), {{"L", "h", 65000, 2}}, "r", 1, 2, true, true, id_of(9)}},
      TopicRecord{id_of(0), "t"},
      PartitionRecord{{id_of(0), 0}, kPartition},
      TopicRemovalRecord{id_of(1)},
      TopicConfigRecord{id_of(0), "k", "v"},
      BrokerConfigRecord{BrokerId(), "k", std::nullopt},
      ProducerIdsRecord{BrokerId(1), BrokerEpoch(5), ProducerId(1000)},
      RestartRecord{BrokerId(1)},
      GroupConfigRecord{"g", "k", "v"},
      AclRecord{{security::ResourceType::topic, security::PatternType::prefixed, "t", "U:a", "*",
                 security::Operation::describe, security::Permission::allow}},
      CredentialRecord{"u", config::Mechanism::scram_sha_256,
                       security::ScramCredential{{7}, Bytes(32, 0x11), Bytes(32, 0x22), 4096}},
      QuotaRecord{
          {{security::Naming::named, "u", security::Naming::by_default}, {std::nullopt, 1024.0, 0.5}}},
      DutyRecord{BrokerId(1), Duty::draining},
      RetirementRecord{BrokerId(7), Retirement{BrokerEpoch(6), id_of(9)}},
      RetirementRecord{BrokerId(8), std::nullopt},
      ImportRecord{id_of(0), {"s", true, ProducerId(9), ProducerId(8), LeaderEpoch(7), 6}}};
}

Bytes encoded(const std::vector<Record>& records) {
  Bytes bytes;
  encode_records(records, bytes);
  return bytes;
}

TEST(Records, RoundTrip) { EXPECT_TRUE(decode_records(encoded(one_of_each())).value() == one_of_each()); }

TEST(Records, TheStoredBytesNeverChange) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma)
  const std::vector<std::string> expected{
      "0000 0000 00000005 0001 63 0001",
      "0001 0000 00000043 00000001 0000000000000005 00000009000000000000000000000000"
      "00000001 0001 4c 0001 68 fde8 0002 0001 72 0001 0002 01 01 0000000a000000000000000000000000",
      "0002 0000 00000013 00000001000000000000000000000000 0001 74",
      "0003 0000 00000026 00000001000000000000000000000000 00000012"
      "00 03 03 04 02 03 01 02 ac02 01 02 05 01 01 01 ac02",
      "0004 0000 00000010 00000002000000000000000000000000",
      "0005 0000 00000016 00000001000000000000000000000000 0001 6b 0001 76",
      "0006 0000 00000009 ffffffff 0001 6b ffff",
      "0007 0000 00000014 00000001 0000000000000005 00000000000003e8",
      "0008 0000 00000004 00000001",
      "0009 0000 00000009 0001 67 0001 6b 0001 76",
      "000a 0000 00000010 02 04 0001 74 0003 553a61 0001 2a 08 03 00",
      "000b 0000 00000056 0001 75 01 01 00000001 07 00000020" + std::string(64, '1') + "00000020" +
          std::string(64, '2') + "00001000",
      "000c 0000 0000001d 02 0001 75 01 0000 00000002 01 4090000000000000 02 3fe0000000000000",
      "000d 0000 00000005 00000001 03",
      "000e 0000 0000001d 00000007 01 0000000000000006 0000000a000000000000000000000000",
      "000e 0000 00000005 00000008 ff",
      "000f 0000 0000002c 00000001000000000000000000000000 0001 73 01 0000000000000009 0000000000000008"
      "00000007 00000006"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (size_t i = 0; i < expected.size(); ++i) {
    std::string hex = expected[i];
    std::erase(hex, ' ');
    EXPECT_EQ(fmt::format("{:02x}", fmt::join(encoded({one_of_each()[i]}), "")), hex);
  }
}

TEST(Records, ATopicsPartitionsShareOneRecordOfKnownSize) {
  Partition odd = kPartition;
  odd.leader = BrokerId();
  odd.last_known_elr = odd.removing = {BrokerId(INT32_MAX)};
  const std::vector<Record> records{PartitionRecord{{id_of(0), 0}, kPartition},
                                    PartitionRecord{{id_of(0), 70'000}, odd},
                                    PartitionRecord{{id_of(1), 0}, kPartition}};
  EXPECT_TRUE(decode_records(encoded(records)).value() == records);
  EXPECT_EQ(encoded(records).size(), 2 * (kRunBytes + packed_size(0, kPartition)) + packed_size(70'000, odd));
}

TEST(Records, DamageInsideAPackedPartitionIsAnError) {
  const Bytes whole = encoded({one_of_each()[3]});
  constexpr size_t kReplicaCount = kRunBytes + 5;
  constexpr size_t kListBits = kRunBytes + 12;
  for (const size_t position : {kReplicaCount, kListBits}) {
    Bytes bytes = whole;
    bytes[position] |= 0x70;
    EXPECT_EQ(decode_records(bytes).error().code, Errc::corrupt_file);
  }
}

TEST(Records, WhatIsUnknownIsNeverSkipped) {
  for (const size_t position : {1U, 3U}) {  // The type, then the version.
    Bytes bytes = encoded(one_of_each());
    bytes[position] = 99;
    EXPECT_EQ(decode_records(bytes).error().code, Errc::unsupported);
  }
  const std::vector<Record> newer{ClusterRecord{"c", kNewestLevel + 1}};
  EXPECT_EQ(apply_records({}, newer).error().code, Errc::unsupported);
}

TEST(Records, NumbersThatNoControllerWritesAreErrors) {
  struct Damage {
    size_t record;
    size_t position;  // In its body.
    uint8_t value;
  };
  // An ACL's type and operation; a mechanism and iterations; a naming, a limit's kind and its sign; a duty.
  for (const auto& [record, position, value] : std::vector<Damage>{{10, 0, 1},
                                                                   {10, 13, 16},
                                                                   {11, 3, 0},
                                                                   {11, 3, 2},
                                                                   {11, 82, 0x7f},
                                                                   {12, 0, 1},
                                                                   {12, 11, 3},
                                                                   {12, 12, 0xc0},
                                                                   {13, 4, 4}}) {
    Bytes bytes = encoded({one_of_each()[record]});
    bytes[8 + position] = value;
    EXPECT_FALSE(decode_records(bytes)) << record << " at " << position;
  }
}

TEST(Image, AccessIsSharedUntilItChangesAndSurvivesASnapshot) {
  const std::vector<Record> all = one_of_each();
  const Image image = with({}, all);
  EXPECT_EQ(with(image, {TopicRecord{id_of(5), "u"}}).access(), image.access());
  EXPECT_EQ(with(image, {CredentialRecord{"u"}}).access()->users.size(), 0);
  const std::vector<Record> snapshot = snapshot_records(image);
  for (const Record& record : std::span(all).subspan(10, 3))
    EXPECT_EQ(std::ranges::count(snapshot, record), 1);
}

TEST(Image, DutiesRetirementsAndImportsSurviveASnapshot) {
  const std::vector<Record> all = one_of_each();
  const std::vector<Record> snapshot = snapshot_records(with({}, all));
  for (const size_t index : {13U, 14U, 16U}) EXPECT_EQ(std::ranges::count(snapshot, all[index]), 1);
  const Image image = with({}, snapshot);
  EXPECT_EQ(image.producer_id_floor(), ProducerId(9));
  EXPECT_TRUE(with(image, {all[1]}).is_draining(BrokerId(1)));
  const Image retired = with(image, {RetirementRecord{BrokerId(1), Retirement()}});
  EXPECT_TRUE(retired.brokers().empty() && retired.duties().empty());
  EXPECT_EQ(apply_records(retired, std::span(all).subspan(13, 1)).error().code, Errc::corrupt_file);
}

TEST(Image, AGroupIsListedWhileItHasSettings) {
  const Image set = with({}, {GroupConfigRecord{"g", "a", "1"}, GroupConfigRecord{"g", "b", "2"}});
  EXPECT_EQ(with({}, snapshot_records(set)).group_configs("g"), (Configs{{"a", "1"}, {"b", "2"}}));
  const Image removed =
      with(set, {GroupConfigRecord{"g", "a", std::nullopt}, GroupConfigRecord{"g", "b", std::nullopt}});
  EXPECT_EQ(removed.configured_groups().size(), 0);
  EXPECT_EQ(set.group_configs("g").size(), 2);
}

TEST(Records, WrongLengthsAreErrors) {
  Bytes bytes = encoded({one_of_each()[1]});
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_FALSE(decode_records(ByteView(bytes).first(size)));
  ++bytes[7];
  bytes.push_back(0);
  EXPECT_EQ(decode_records(bytes).error().code, Errc::corrupt_file);
}

TEST(Image, RefusesRecordsThatDoNotFit) {
  const Image image = with(with({}, one_of_each()), {TopicRecord{id_of(2), "a.b"}});
  const std::vector<Record> misfits{ClusterRecord{"other", 1},
                                    TopicRecord{id_of(5), "../t"},
                                    TopicRecord{id_of(5), "a_b"},
                                    TopicRecord{id_of(0), "u"},
                                    TopicRecord{id_of(1), "u"},
                                    TopicRecord{TopicId(), "u"},
                                    PartitionRecord{{id_of(0), 2}, kPartition},
                                    PartitionRecord{{id_of(0), -1}, kPartition},
                                    PartitionRecord{{id_of(0), 0}, {}},
                                    TopicConfigRecord{id_of(5), "k", "v"},
                                    ProducerIdsRecord{{}, {}, ProducerId(999)}};
  for (const Record& misfit : misfits)
    EXPECT_FALSE(apply_records(image, std::span(&misfit, 1))) << misfit.index();
}

TEST(Image, AnEditLeavesTheOldImageAloneAndSharesTheRest) {
  const Image before = with(with({}, one_of_each()), {TopicRecord{id_of(2), "u"}});
  const Image after =
      with(before, {PartitionRecord{{id_of(0), 1}, kPartition}, BrokerConfigRecord{{}, "k", "v"}});
  EXPECT_EQ(before.find_topic("t")->partitions.size(), 1U);
  EXPECT_TRUE(before.cluster_configs().empty());
  EXPECT_EQ(after.partition_count(), 2U);
  EXPECT_EQ(after.cluster_configs().at("k"), "v");
  EXPECT_EQ(after.find_topic(id_of(0)), after.find_topic("t"));
  EXPECT_EQ(after.find_topic("u"), before.find_topic("u"));
}

TEST(Image, ASnapshotRebuildsIt) {
  const Image image = with(with({}, one_of_each()), {BrokerConfigRecord{BrokerId(1), "k", "v"}});
  const Image stale = with({}, {TopicRecord{id_of(7), "stale"}});
  const Image copy = replay(stale, {.snapshot = Snapshot{{}, {}, encoded(snapshot_records(image))}}).value();
  EXPECT_EQ(copy.cluster_id(), "c");
  EXPECT_EQ(copy.topics().size(), 1U);
  EXPECT_TRUE(*copy.find_topic("t") == *image.find_topic("t"));
  EXPECT_TRUE(copy.brokers() == image.brokers());
  EXPECT_TRUE(copy.all_broker_configs() == image.all_broker_configs());
  EXPECT_TRUE(copy.was_removed(id_of(1)));
  EXPECT_EQ(copy.next_producer_id().value, 1000);
}

TEST(Image, ChangedTopicsLeadFromOneImageToTheNext) {
  std::mt19937 random(7);
  Image image;
  std::map<std::string, const Topic*> mirror;
  uint32_t next_id = 0;
  for (int round = 0; round < 300; ++round) {
    Image next = image;
    for (auto edits = random() % 12; edits > 0; --edits) {
      const std::string name = fmt::format("t{}", random() % 60);
      const Topic* topic = next.find_topic(name);
      next = with(next, {topic == nullptr    ? Record(TopicRecord{id_of(next_id++), name})
                         : random() % 2 == 0 ? Record(TopicRemovalRecord{topic->id})
                                             : Record(TopicConfigRecord{topic->id, "k", "v"})});
    }
    for (const auto& [before, after] : changed_topics(image, next)) {
      ASSERT_NE(before, after);
      if (before) ASSERT_EQ(mirror.extract(before->name).mapped(), before.get());
      if (before && after) ASSERT_EQ(before->id, after->id);
      if (after) ASSERT_TRUE(mirror.emplace(after->name, after.get()).second);
    }
    image = next;
    ASSERT_EQ(image.topics().size(), mirror.size());
    auto expected = mirror.begin();
    for (const TopicPtr& topic : image.topics()) {
      ASSERT_EQ(topic.get(), (expected++)->second);
      ASSERT_EQ(topic.get(), image.find_topic(topic->id));
    }
  }
}

struct CountingKey {
  static inline size_t uses = 0;

  int operator()(int value) const {
    ++uses;
    return value;
  }
};

TEST(SharedTree, EditsAndComparisonsTakeLogarithmicWork) {
  using Tree = SharedTree<int, CountingKey>;
  Tree tree;
  for (int i = 0; i < 10'000; ++i) tree.put(i);
  for (int i = 0; i < 5'000; ++i) tree.erase(i);
  for (const int key : {5'000, 7'777, 9'999}) {
    CountingKey::uses = 0;
    Tree next = tree;
    next.erase(key);
    next.put(20'000);
    std::vector<int> seen;
    Tree::compare(tree, next, [&](const int* was, const int* is) { seen.push_back(was ? -*was : *is); });
    EXPECT_EQ(seen, (std::vector{-key, 20'000}));
    EXPECT_LT(CountingKey::uses, 400U);
  }
  EXPECT_EQ(*tree.lower_bound(12), 5'000);
  EXPECT_TRUE(tree.lower_bound(10'000) == tree.end());
}

}  // namespace
}  // namespace millrace::metadata
