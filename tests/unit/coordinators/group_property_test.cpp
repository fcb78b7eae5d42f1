#include <deque>

#include "group_rig.h"

namespace millrace::coordinators {
namespace {

// Clients that do anything at any time, in two groups, while topics come and go.
class Mayhem : public GroupRig {
 public:
  explicit Mayhem(uint64_t seed) : GroupRig(seed) {
    settings.initial_rebalance_delay = io::Millis(world.below(2) * 3000);
    broker_config.offsets_retention_check_interval_ms = 3'600'000;
    settings.max_size = 2 + world.below(4);
    restart();
    for (int count = 0; count < 6; ++count) active_.push_back(&new_client());
  }
  ~Mayhem() { groups.reset(); }

  void act() {
    Client*& client = active_[world.below(active_.size())];
    const uint64_t choice = world.below(100);
    if (choice < 35) {
      if (client->joined.arrived() && client->joined->error_code == ErrorCode::unknown_member_id)
        client->id = "";
      join(*client);
      joins.push_back(client->joined);
    } else if (choice < 58) {
      sync(*client);
      syncs.push_back(client->synced);
    } else if (choice < 65) {
      heartbeat(*client);
    } else if (choice < 77) {
      commit(*client, "orders", static_cast<int32_t>(world.below(3)),
             static_cast<int64_t>(world.below(1000)));
    } else if (choice < 81) {
      leave(*client);
    } else if (choice < 86) {
      client = &new_client();
    } else if (choice < 88) {
      run([&](Step& step) { groups->erase(step, client->group); });
    } else if (choice < 90) {
      delete_topic("orders");
      create_topic("orders", 3);
    } else {
      pass(io::Millis(world.below(8000)));
    }
  }

  std::vector<Inbox<protocol::JoinGroupResponse>> joins;
  std::vector<Inbox<protocol::SyncGroupResponse>> syncs;

 private:
  Client& new_client() {
    Client& client = clients_.emplace_back("client");
    client.group = world.below(4) == 0 ? "other" : "g";
    if (world.below(3) == 0) client.instance_id = std::to_string(world.below(2));
    if (world.below(3) == 0) client.protocols = {"sticky", "range"};
    if (world.below(10) == 0) client.protocols = {"sticky"};
    client.version = static_cast<int16_t>(client.instance_id ? 5 + world.below(5) : world.below(10));
    client.rebalance_timeout = io::Millis(world.below(3) * 7000);
    return client;
  }

  std::deque<Client> clients_;
  std::vector<Client*> active_;
};

void expect_log_matches_state(const Mayhem& mayhem) {
  StoredGroups replayed;
  for (const Record& record : mayhem.log) ASSERT_TRUE(replayed.apply(record.key, record.value));
  EXPECT_TRUE(replayed.groups() == mayhem.groups->stored().groups());
  EXPECT_TRUE(replayed.topic_use() == mayhem.groups->stored().topic_use());
}

// A stable group must look the same to a broker that has only the log.
void expect_stable_group_is_stored(Mayhem& mayhem) {
  GroupCoordinator loaded(mayhem.settings, mayhem.world, mayhem.image);
  for (const Record& record : mayhem.log) ASSERT_TRUE(loaded.replay(record.key, record.value));
  Step step;
  loaded.start(step);
  const auto members = [](const GroupCoordinator& groups) {
    std::map<std::string, Bytes> assignments;
    for (auto& member : groups.describe(6, "g").members)
      assignments[member.member_id] = member.member_assignment;
    return assignments;
  };
  // Late static members can carry a group past its size, and then the loaded one rebalances.
  if (loaded.describe(6, "g").members.size() > mayhem.settings.max_size) return;
  EXPECT_EQ(members(loaded), members(*mayhem.groups));
}

TEST(GroupProperties, TheLogHoldsTheStateAndEveryRequestIsAnswered) {
  size_t stable_moments = 0;
  for (uint64_t seed = 1; seed <= 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Mayhem mayhem(seed);
    for (int action = 1; action <= 300; ++action) {
      mayhem.act();
      if (action % 50 == 0) expect_log_matches_state(mayhem);
      if (mayhem.state() != "Stable") continue;
      ++stable_moments;
      expect_stable_group_is_stored(mayhem);
    }

    // A reply cannot be sent twice, and one that is dropped arrives as a refusal.
    mayhem.pass(5min);
    for (const auto& join : mayhem.joins) EXPECT_TRUE(join.arrived() && !join.refusal());
    for (const auto& sync : mayhem.syncs) EXPECT_TRUE(sync.arrived() && !sync.refusal());
    EXPECT_TRUE(mayhem.is_idle());
    EXPECT_TRUE(mayhem.groups->describe(6, "g").members.empty());
    expect_log_matches_state(mayhem);
  }
  EXPECT_GT(stable_moments, 200);
}

}  // namespace
}  // namespace millrace::coordinators
