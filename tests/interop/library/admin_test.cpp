#include <algorithm>
#include <condition_variable>
#include <deque>

#include <millrace/coroutines.h>

#include "rig.h"

namespace millrace::testing {
namespace {

using namespace std::chrono_literals;
using Kind = ClientError::Kind;

template <typename Item>
std::optional<Item> named(const std::vector<Item>& items, const std::string& name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? std::nullopt : std::optional(*found);
}

Config config_of(Admin& admin, Resource resource, const std::string& name, const std::string& key) {
  return named(admin.describe_configs(resource, name), key).value();
}

TEST(Admin, DescribesTheCluster) {
  const ClusterInfo cluster = Admin(settings()).describe_cluster();
  EXPECT_FALSE(cluster.id.empty());
  ASSERT_EQ(cluster.brokers.size(), 3U);
  for (int32_t id = 1; const ClusterInfo::Broker& broker : cluster.brokers) {
    EXPECT_EQ(broker.id, id++);
    EXPECT_TRUE(settings()["bootstrap.servers"].contains(broker.host + ":" + std::to_string(broker.port)));
  }
  EXPECT_TRUE(cluster.controller >= 1 && cluster.controller <= 3);
}

// Each new client may ask another broker.
TEST(Admin, EveryClientSeesAChangeToATopicAtOnce) {
  const std::string name = new_name();
  const auto admin = [] { return Admin(settings()); };
  admin().create_topic({.name = name, .partitions = 2, .replicas = 3});
  const TopicInfo made = admin().describe_topic(name);
  ASSERT_EQ(made.partitions.size(), 2U);
  EXPECT_EQ(made.partitions[1].leader, leader_of(name, 1));
  EXPECT_EQ(made.partitions[1].in_sync, (std::vector{1, 2, 3}));
  EXPECT_FALSE(made.internal);

  admin().grow_topic(name, 5);
  EXPECT_EQ(named(admin().list_topics(), name).value().partitions.size(), 5U);
  admin().delete_topic(name);
  EXPECT_FALSE(named(admin().list_topics(), name));
  admin().create_topic({name});
  EXPECT_NE(admin().describe_topic(name).id, made.id);
  admin().delete_topic(name);
}

TEST(Admin, SaysWhyATopicCannotBeChanged) {
  Admin admin(settings());
  const std::string existing = new_topic(2);
  const std::string absent = new_name();
  EXPECT_EQ(kind_thrown_by([&] { admin.create_topic({existing}); }), Kind::already_exists);
  EXPECT_EQ(kind_thrown_by([&] { admin.create_topic({absent, 0}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { admin.create_topic({absent, 1, 4}); }), Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.create_topic({absent, 1, 1, {{"retention.ms", "x"}}}); }),
            Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.create_topic({"no spaces"}); }), Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.grow_topic(existing, 1); }), Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.grow_topic(absent, 3); }), Kind::not_found);
  EXPECT_EQ(kind_thrown_by([&] { admin.delete_topic(absent); }), Kind::not_found);
  EXPECT_EQ(kind_thrown_by([&] { admin.describe_configs(Resource::topic, absent); }), Kind::not_found);
  EXPECT_EQ(kind_thrown_by([&] { admin.offsets_at({{absent, 0}}, kEnd); }), Kind::not_found);
  EXPECT_EQ(kind_thrown_by([&] { admin.offsets_at({{existing, 2}}, kEnd); }), Kind::not_found);
  // None of those has made it.
  EXPECT_EQ(kind_thrown_by([&] { admin.describe_topic(absent); }), Kind::not_found);
}

TEST(Admin, SetsAndUnsetsConfigs) {
  Admin admin(settings());
  struct Case {
    Resource resource;
    std::string name;
    std::string key;
  };
  for (const auto& [resource, name, key] : {Case{Resource::topic, new_topic(), "retention.ms"},
                                            Case{Resource::group, new_name(), "consumer.session.timeout.ms"},
                                            Case{Resource::broker, "2", "log.cleaner.delete.retention.ms"},
                                            Case{Resource::broker, "", "log.cleaner.delete.retention.ms"}}) {
    SCOPED_TRACE(::testing::Message() << key << " of " << name);
    admin.alter_configs(resource, name, {{key, "50001"}});
    EXPECT_EQ(config_of(admin, resource, name, key).value, "50001");
    EXPECT_TRUE(config_of(admin, resource, name, key).overridden);
    EXPECT_EQ(kind_thrown_by([&] { admin.alter_configs(resource, name, {{key, "soon"}}); }), Kind::refused);
    admin.alter_configs(resource, name, {{key, std::nullopt}});
    EXPECT_FALSE(named(admin.describe_configs(resource, name), key).value_or(Config()).overridden);
  }
  EXPECT_TRUE(config_of(admin, Resource::broker, "1", "log.dirs").read_only);
  EXPECT_EQ(kind_thrown_by([&] { admin.describe_configs(Resource::broker, "first"); }), Kind::invalid);
}

TEST(Admin, FindsOffsetsAndDeletesRecords) {
  constexpr int64_t kStart = 1'700'000'000'000;
  Admin admin(settings());
  const TopicPartition full{new_name(), 0};
  const TopicPartition empty{full.topic, 1};
  admin.create_topic({full.topic, 2, 3, {{"retention.ms", "-1"}}});
  Producer producer(settings());
  for (int i = 0; i < 5; ++i)
    producer.send({.topic = full.topic, .partition = 0, .timestamp = kStart + 10 * i});
  producer.flush();

  EXPECT_EQ(admin.offsets_at({full, empty}, kEnd), (Offsets{{full, 5}, {empty, 0}}));
  EXPECT_EQ(admin.offsets_at({full}, kStart + 11).at(full), 2);
  EXPECT_EQ(admin.offsets_at({full}, kStart + 41).at(full), 5);
  EXPECT_EQ(admin.delete_records({{full, 3}, {empty, 0}}), (Offsets{{full, 3}, {empty, 0}}));
  EXPECT_EQ(admin.offsets_at({full}, kBeginning).at(full), 3);
  EXPECT_EQ(kind_thrown_by([&] { admin.delete_records({{full, 6}}); }), Kind::out_of_range);
  EXPECT_EQ(admin.delete_records({{full, kEnd}}).at(full), 5);

  admin.delete_topic(full.topic);
  admin.create_topic({full.topic, 1, 3});
  EXPECT_EQ(admin.offsets_at({full}, kEnd).at(full), 0);
}

TEST(Admin, EndsBeforeAnOpenTransactionUnderReadCommitted) {
  const TopicPartition partition{new_topic(), 0};
  Producer producer(settings({{"transactional.id", new_name()}}));
  producer.begin_transaction();
  producer.deliver({.topic = partition.topic});
  EXPECT_EQ(Admin(settings()).offsets_at({partition}, kEnd).at(partition), 1);
  EXPECT_EQ(
      Admin(settings({{"isolation.level", "read_committed"}})).offsets_at({partition}, kEnd).at(partition),
      0);
}

TEST(Admin, SetsAndDeletesTheOffsetsOfAGroup) {
  Admin admin(settings());
  const std::string group = new_name();
  const TopicPartition first{new_topic(2), 0};
  const TopicPartition second{first.topic, 1};
  EXPECT_EQ(kind_thrown_by([&] { admin.describe_group(group); }), Kind::not_found);
  EXPECT_TRUE(admin.group_offsets(group).empty());

  admin.set_group_offsets(group, {{first, 7}, {second, 0}});
  EXPECT_EQ(admin.group_offsets(group), (Offsets{{first, 7}, {second, 0}}));
  EXPECT_EQ(admin.describe_group(group).state, "Empty");
  EXPECT_EQ(kind_thrown_by([&] { admin.set_group_offsets(group, {{{first.topic, 2}, 1}}); }),
            Kind::not_found);
  admin.delete_group_offsets(group, {first});
  EXPECT_EQ(admin.group_offsets(group), (Offsets{{second, 0}}));

  admin.delete_group(group);
  EXPECT_FALSE(named(admin.list_groups(), group));
  EXPECT_EQ(kind_thrown_by([&] { admin.delete_group(group); }), Kind::not_found);
}

void expect_member_to_show(const std::string& protocol, const std::string& assignor) {
  Admin admin(settings());
  const std::string group = new_name();
  const std::string topic = new_topic(2);
  const std::vector<TopicPartition> both{{topic, 0}, {topic, 1}};
  Consumer consumer(settings({{"group.id", group}, {"group.protocol", protocol}, {"client.id", "reader"}}));
  consumer.subscribe({topic});
  until([&] { return consumer.poll(20ms).empty() && consumer.assignment() == both; });
  until([&] { return consumer.poll(20ms).empty() && admin.describe_group(group).state == "Stable"; });

  const GroupInfo described = admin.describe_group(group);
  EXPECT_EQ(described.protocol, protocol);
  EXPECT_EQ(described.assignor, assignor);
  ASSERT_EQ(described.members.size(), 1U);
  EXPECT_EQ(described.members[0].id, consumer.membership().member_id);
  EXPECT_EQ(described.members[0].client_id, "reader");
  EXPECT_EQ(described.members[0].partitions, both);
  const GroupInfo listed = named(admin.list_groups(), group).value();
  EXPECT_EQ(std::tie(listed.state, listed.protocol, listed.coordinator),
            std::tie(described.state, described.protocol, described.coordinator));

  EXPECT_EQ(kind_thrown_by([&] { admin.set_group_offsets(group, {{both[0], 0}}); }), Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.delete_group_offsets(group, both); }), Kind::refused);
  EXPECT_EQ(kind_thrown_by([&] { admin.delete_group(group); }), Kind::refused);
  consumer.close();
  admin.set_group_offsets(group, {{both[0], 0}});
  admin.delete_group(group);
}

TEST(Admin, ShowsAClassicGroup) { expect_member_to_show("classic", "range"); }

TEST(Admin, ShowsAGroupOfTheConsumerProtocol) { expect_member_to_show("consumer", "uniform"); }

TEST(Admin, GoesOnWhenItsOnlyContactLeaderAndCoordinatorIsKilled) {
  const std::string group = new_name();
  const std::string topic = new_topic(3);
  const std::vector<TopicPartition> all{{topic, 0}, {topic, 1}, {topic, 2}};
  Admin first(settings());
  first.set_group_offsets(group, {{all[0], 4}});
  const int32_t victim = first.describe_group(group).coordinator;
  const ClusterInfo::Broker contact = first.describe_cluster().brokers.at(static_cast<size_t>(victim - 1));
  Admin admin({{"bootstrap.servers", contact.host + ":" + std::to_string(contact.port)}});
  ASSERT_EQ(admin.offsets_at(all, kEnd).size(), 3U);

  kill_broker(victim);
  EXPECT_EQ(admin.offsets_at(all, kEnd).size(), 3U);
  // Kafka's new coordinator may not show the last commit at first.
  until([&] { return admin.group_offsets(group) == Offsets{{all[0], 4}}; });
  EXPECT_NE(named(admin.list_groups(), group).value().coordinator, victim);
  const std::string name = new_name();
  admin.create_topic({name, 2, 2});
  EXPECT_EQ(admin.describe_topic(name).partitions.size(), 2U);
  admin.delete_topic(name);
}

// The least that a program needs to await calls: a queue of work, and a coroutine that starts at once.
class EventLoop {
 public:
  struct Task {
    struct promise_type {
      Task get_return_object() { return {}; }
      std::suspend_never initial_suspend() { return {}; }
      std::suspend_never final_suspend() noexcept { return {}; }
      void return_void() {}
      void unhandled_exception() { throw; }
    };
  };

  Awaiting form() {
    return Awaiting([this](std::function<void()> work) {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(work));
      filled_.notify_one();
    });
  }

  void run_until(const bool& done) {
    until([&] {
      std::unique_lock lock(mutex_);
      filled_.wait_for(lock, 1s, [&] { return !queue_.empty(); });
      const auto ready = std::exchange(queue_, {});
      lock.unlock();
      for (const auto& work : ready) work();
      return done;
    });
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<std::function<void()>> queue_;
};

EventLoop::Task create_together(AsyncAdmin& admin, std::vector<std::string> names, bool& done) {
  std::vector<Awaitable<void>> calls;
  calls.reserve(names.size());
  for (const std::string& name : names) calls.push_back(admin.create_topic({name, 2, 3}));
  for (Awaitable<void>& call : calls) co_await call;
  const std::vector<TopicInfo> topics = co_await admin.list_topics();
  for (const std::string& name : names) EXPECT_EQ(named(topics, name).value().partitions.size(), 2U);

  co_await admin.delete_topic(names[0]);
  try {
    co_await admin.describe_topic(names[0]);
    ADD_FAILURE() << "it is still there";
  } catch (const ClientError& error) {
    EXPECT_EQ(error.kind(), Kind::not_found);
  }
  done = true;
}

TEST(Admin, RunsAwaitedCallsSideBySide) {
  EventLoop loop;
  AsyncAdmin admin(settings(), loop.form());
  bool done = false;
  create_together(admin, {new_name(), new_name(), new_name()}, done);
  loop.run_until(done);
}

}  // namespace
}  // namespace millrace::testing
