#include <algorithm>
#include <set>

#include "reading.h"

namespace millrace::testing {
namespace {

using Kind = ClientError::Kind;
using Partitions = std::vector<TopicPartition>;

// For a new group that notices changes quickly.
Settings group_settings(const std::string& protocol, Settings extra = {}) {
  const std::string group = new_name();
  if (protocol == "consumer") {
    Admin(settings()).alter_configs(Resource::group, group, {{"consumer.heartbeat.interval.ms", "100"}});
  }
  extra.insert({{"group.id", group},
                {"group.protocol", protocol},
                {"heartbeat.interval.ms", "100"},
                {"metadata.max.age.ms", "200"},
                {"auto.offset.reset", "earliest"}});
  return settings(std::move(extra));
}

// A consumer that remembers what it was given and told.
struct Member {
  Member(const Settings& given, const std::vector<std::string>& topics) : consumer(given) {
    subscribe(topics);
  }

  void subscribe(const std::vector<std::string>& topics) {
    const auto drop = [this](int& count) {
      return [this, &count](const Partitions& partitions) {
        ++count;
        for (const TopicPartition& partition : partitions) EXPECT_EQ(held.erase(partition), 1);
      };
    };
    const auto take = [this](const Partitions& partitions) {
      for (const TopicPartition& partition : partitions) EXPECT_TRUE(held.insert(partition).second);
    };
    consumer.subscribe(topics, {take, drop(revocations), drop(losses)});
  }

  void poll() {
    for (const ConsumedRecord& record : consumer.poll(kMoment)) {
      EXPECT_TRUE(held.contains({std::string(record.topic), record.partition}));
      values.push_back(number_in(record));
    }
  }

  std::set<TopicPartition> held;
  Numbers values;
  int revocations = 0;
  int losses = 0;
  Consumer consumer;
};

void poll_until(const std::vector<Member*>& members, const std::function<bool()>& condition) {
  until([&] {
    for (Member* member : members) member->poll();
    return condition();
  });
}

void write_ten_to_each(const std::string& topic, int partitions, int64_t first) {
  for (int64_t index = 0; index < partitions; ++index) {
    write(topic, static_cast<int>(index), first + 10 * index, first + 10 * index + 10);
  }
}

void shares_and_hands_back(const std::string& protocol) {
  const std::string topic = new_topic(4);
  const Settings group = group_settings(protocol);
  write_ten_to_each(topic, 4, 0);
  Member first(group, {topic});
  poll_until({&first}, [&] { return first.values.size() >= 40; });
  Member second(group, {topic});
  poll_until({&first, &second}, [&] { return first.held.size() == 2 && second.held.size() == 2; });
  write_ten_to_each(topic, 4, 40);
  poll_until({&first, &second}, [&] { return first.values.size() >= 60 && second.values.size() >= 20; });
  second.consumer.close();
  EXPECT_TRUE(second.held.empty());
  write_ten_to_each(topic, 4, 80);
  poll_until({&first}, [&] { return first.values.size() >= 100; });

  Numbers all = first.values;
  all.insert(all.end(), second.values.begin(), second.values.end());
  std::ranges::sort(all);
  EXPECT_EQ(all, numbers(0, 120));
  EXPECT_EQ(first.losses + second.losses, 0);
  EXPECT_EQ(Admin(settings()).describe_group(group.at("group.id")).protocol, protocol);
}

TEST(ClassicGroup, SharesPartitionsAndHandsThemBackWithNoDuplicate) { shares_and_hands_back("classic"); }
TEST(ConsumerGroup, SharesPartitionsAndHandsThemBackWithNoDuplicate) { shares_and_hands_back("consumer"); }

void follows_topics(const std::string& protocol) {
  const std::string topic = new_topic();
  const std::string later = new_name();
  Admin admin(settings());
  Member member(group_settings(protocol), {topic, later});
  poll_until({&member}, [&] { return member.held.size() == 1; });
  admin.grow_topic(topic, 2);
  poll_until({&member}, [&] { return member.held.size() == 2; });
  admin.create_topic({later, 1, 3});
  write(later, 0, 0, 3);
  poll_until({&member}, [&] { return member.values == numbers(0, 3); });
  admin.delete_topic(later);
  poll_until({&member}, [&] { return member.held.size() == 2; });

  const std::string other = new_topic();
  member.subscribe({other});
  write(topic, 0, 50, 51);
  write(other, 0, 3, 4);
  poll_until({&member}, [&] { return member.values.size() > 3; });
  EXPECT_EQ(member.values, numbers(0, 4));
  member.consumer.unsubscribe();
  EXPECT_TRUE(member.held.empty() && member.consumer.assignment().empty());
  member.subscribe({topic});
  poll_until({&member}, [&] { return member.values.back() == 50; });
}

TEST(ClassicGroup, FollowsChangesOfTopicsAndOfItsSubscription) { follows_topics("classic"); }
TEST(ConsumerGroup, FollowsChangesOfTopicsAndOfItsSubscription) { follows_topics("consumer"); }

void drops_a_slow_member(const std::string& protocol) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 5);
  Settings group = group_settings(protocol, {{"enable.auto.commit", "false"}});
  Member other(group, {partition.topic});
  group["max.poll.interval.ms"] = "1000";
  Member slow(group, {partition.topic});
  poll_until({&slow}, [&] { return slow.values.size() == 5; });
  poll_until({&other}, [&] { return other.values.size() == 5; });
  EXPECT_EQ(kind_thrown_by([&] { slow.consumer.commit(); }), Kind::rebalanced);
  other.consumer.close();
  poll_until({&slow}, [&] { return slow.values.size() == 10; });
  EXPECT_GE(slow.losses, 1);
}

TEST(ClassicGroup, AMemberThatStopsPollingLosesItsPartitionsAndComesBack) { drops_a_slow_member("classic"); }
TEST(ConsumerGroup, AMemberThatStopsPollingLosesItsPartitionsAndComesBack) {
  drops_a_slow_member("consumer");
}

void survives_its_coordinator(const std::string& protocol) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 5);
  const Settings group = group_settings(protocol, {{"enable.auto.commit", "false"}});
  Member member(group, {partition.topic});
  poll_until({&member}, [&] { return member.values.size() == 5; });
  const std::string id = member.consumer.membership().member_id;
  kill_broker(Admin(settings()).describe_group(group.at("group.id")).coordinator);
  member.consumer.commit();
  write(partition.topic, 0, 5, 10);
  poll_until({&member}, [&] { return member.values.size() >= 10; });
  EXPECT_EQ(member.values, numbers(0, 10));
  EXPECT_EQ(member.consumer.committed({partition}).at(partition), 5);
  EXPECT_EQ(member.consumer.membership().member_id, id);
  EXPECT_EQ(member.losses, 0);
}

TEST(ClassicGroup, SurvivesTheDeathOfItsCoordinator) { survives_its_coordinator("classic"); }
TEST(ConsumerGroup, SurvivesTheDeathOfItsCoordinator) { survives_its_coordinator("consumer"); }

void keeps_a_static_members_place(const std::string& protocol) {
  const std::string topic = new_topic(2);
  Settings group = group_settings(protocol, {{"group.instance.id", "a"}});
  std::optional<Member> restarting(std::in_place, group, std::vector{topic});
  poll_until({&*restarting}, [&] { return restarting->held.size() == 2; });
  Settings second = group;
  second["group.instance.id"] = "b";
  Member steady(second, {topic});
  poll_until({&*restarting, &steady},
             [&] { return restarting->held.size() == 1 && steady.held.size() == 1; });
  const std::set<TopicPartition> held = restarting->held;
  const int revocations = steady.revocations;
  restarting->consumer.close();
  restarting.emplace(group, std::vector{topic});
  poll_until({&*restarting, &steady}, [&] { return restarting->held == held; });
  EXPECT_EQ(steady.revocations, revocations);

  // The classic protocol fences the old holder of an id, and the other refuses the new one.
  Member twin(second, {topic});
  if (protocol == "classic") twin.poll();
  EXPECT_EQ(error_from_polling(protocol == "classic" ? steady.consumer : twin.consumer).kind(), Kind::fenced);
}

TEST(ClassicGroup, AStaticMemberRestartsWithoutARebalance) { keeps_a_static_members_place("classic"); }
TEST(ConsumerGroup, AStaticMemberRestartsWithoutARebalance) { keeps_a_static_members_place("consumer"); }

// Skips two records of each partition and reads the rest. Then it lets another member join.
ProgramLoop::Coroutine hand_over(AsyncConsumer& consumer, std::string topic, std::function<void()> step_other,
                                 const bool& is_done) {
  size_t count = 0;
  const auto skip_two = [&](const Partitions& partitions) {
    if (count > 0) return;
    for (const TopicPartition& partition : partitions) std::ignore = consumer.seek({{partition, 2}});
  };
  co_await consumer.subscribe({topic},
                              {skip_two, [&](const Partitions&) { std::ignore = consumer.commit(); }});
  while (!is_done) {
    count += (co_await consumer.poll(kMoment)).size();
    if (count == 16) step_other();
  }
  co_await consumer.close();
}

void commits_from_a_coroutines_callback(const std::string& protocol) {
  const std::string topic = new_topic(2);
  write_ten_to_each(topic, 2, 0);
  const Settings group = group_settings(protocol, {{"enable.auto.commit", "false"}});
  Member other(group, {topic});
  ProgramLoop loop;
  AsyncConsumer consumer(group, loop.form());
  bool is_done = false;
  const auto step_other = [&] {
    other.poll();
    if (other.held.empty()) return;
    EXPECT_EQ(other.consumer.positions(), (Offsets{{*other.held.begin(), 10}}));
    is_done = true;
  };
  loop.run(hand_over(consumer, topic, step_other, is_done));
  EXPECT_TRUE(other.values.empty());
}

TEST(ClassicGroup, ACommitThatNobodyAwaitsGoesOutBeforeTheRejoin) {
  commits_from_a_coroutines_callback("classic");
}
TEST(ConsumerGroup, ACommitThatNobodyAwaitsGoesOutBeforeTheRejoin) {
  commits_from_a_coroutines_callback("consumer");
}

TEST(ClassicGroup, CallbacksMaySeekPauseCommitAndThrow) {
  const std::string topic = new_topic(2);
  write_ten_to_each(topic, 2, 0);
  const Settings group = group_settings("classic", {{"enable.auto.commit", "false"}});
  Consumer consumer(group);
  const auto on_assigned = [&](const Partitions& partitions) {
    consumer.pause({partitions.at(0)});
    consumer.seek({{partitions.at(1), 7}});
    EXPECT_EQ(kind_thrown_by([&] { consumer.poll(kMoment); }), Kind::invalid);
    throw std::out_of_range("the program's own");
  };
  consumer.subscribe({topic}, {on_assigned, [&](const Partitions&) { consumer.commit({{{topic, 1}, 8}}); }});
  EXPECT_THROW(read(consumer, 1), std::out_of_range);
  EXPECT_EQ(read(consumer, 3), numbers(17, 20));
  EXPECT_EQ(kind_thrown_by([&] { consumer.commit({{{topic, 2}, 1}}); }), Kind::rebalanced);
  consumer.close();
  EXPECT_EQ(Admin(settings()).group_offsets(group.at("group.id")), (Offsets{{{topic, 1}, 8}}));
}

TEST(ClassicGroup, ACallbackThatIsStillQueuedDoesNotRunOnceTheConsumerIsGone) {
  ProgramLoop loop;
  bool was_called = false;
  std::function<void()> callback;
  {
    AsyncConsumer consumer(group_settings("classic"), loop.form());
    std::ignore = consumer.subscribe({new_topic()}, {[&](const Partitions&) { was_called = true; }});
    until([&] { return loop.next() != nullptr; });
    std::ignore = consumer.poll(std::chrono::hours(1));
    until([&] { return (callback = loop.next()) != nullptr; });
  }
  callback();
  EXPECT_FALSE(was_called);
}

TEST(ClassicGroup, IsNamedDefaultAndUsesTheAssignorThatIsAskedFor) {
  Member member(settings({{"partition.assignment.strategy", "roundrobin"}}), {new_topic()});
  poll_until({&member}, [&] { return member.held.size() == 1; });
  EXPECT_EQ(Admin(settings()).describe_group("default").assignor, "roundrobin");
}

TEST(ClassicGroup, ALastingRefusalComesOutOfPoll) {
  Member hasty(group_settings("classic", {{"session.timeout.ms", "101"}}), {new_topic()});
  EXPECT_NE(std::string(error_from_polling(hasty.consumer).what()).find("session.timeout.ms"),
            std::string::npos);
  Member misspelt(group_settings("classic"), {"no spaces"});
  EXPECT_NE(std::string(error_from_polling(misspelt.consumer).what()).find("no spaces"), std::string::npos);
}

TEST(ConsumerGroup, AsksForTheBrokersAssignorByName) {
  const std::string topic = new_topic();
  const Settings group = group_settings("consumer", {{"group.remote.assignor", "range"}});
  Member member(group, {topic});
  poll_until({&member}, [&] { return member.held.size() == 1; });
  EXPECT_EQ(Admin(settings()).describe_group(group.at("group.id")).assignor, "range");
  Member unknown(group_settings("consumer", {{"group.remote.assignor", "fairest"}}), {topic});
  EXPECT_EQ(error_from_polling(unknown.consumer).kind(), Kind::refused);
}

}  // namespace
}  // namespace millrace::testing
