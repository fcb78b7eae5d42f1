// Members of both protocols share a group through lost answers, crashes, compaction and changes of topics.
#include "consumer_rig.h"

namespace millrace::coordinators {
namespace {

// It uses a partition as soon as it is given one, and may take long to let go.
struct Process {
  bool is_classic = false;
  bool is_eager = false;
  Beater self;
  Partitions told;
  bool must_join = true;
  std::optional<Inbox<protocol::JoinGroupResponse>> joining;
  std::optional<Inbox<protocol::SyncGroupResponse>> syncing;

  void take(Partitions partitions) {
    told = std::move(partitions);
    self.held.insert(self.held.end(), told.begin(), told.end());
    make_set(self.held);
  }

  void lose_all() {
    self.held = told = {};
    must_join = true;
  }
};

class Crowd : public ConsumerRig {
 public:
  explicit Crowd(uint64_t seed) : ConsumerRig(seed), mixed_(seed % 2 == 0) {
    broker_config.group_consumer_assignment_interval_ms = seed % 3 == 0 ? 1000 : 0;
    create_topic("other", 4);
    processes_.resize(4);
    for (Process& process : processes_) start_afresh(process);
  }

  void act() {
    Process& process = processes_[world.below(processes_.size())];
    const uint64_t choice = world.below(100);
    if (choice < 65) {
      process.is_classic ? step_classic(process) : step(process, true);
    } else if (choice < 78) {
      let_go(process);
    } else if (choice < 85) {
      replace(process);
    } else if (choice < 88 && !process.is_classic) {
      subscribe(process);
    } else if (choice < 90) {
      grow_topic("orders", static_cast<int32_t>(image->find_topic("orders")->partitions.size()) + 1);
    } else if (choice < 94) {
      reload();
    } else {
      pass(io::Millis(world.below(choice < 98 ? 1000 : 40'000)));
    }
    expect_single_owners();
  }

  // Once nothing goes wrong any more, each partition that is wanted finds an owner.
  void calm_down() {
    for (int round = 0; round < 40; ++round, pass(5s)) {
      for (Process& process : processes_) {
        let_go(process);
        process.is_classic ? step_classic(process) : step(process, false);
        expect_single_owners();
      }
    }
    std::set<std::string> wanted;
    size_t held = 0;
    for (const Process& process : processes_) {
      wanted.insert(process.self.topics.begin(), process.self.topics.end());
      if (process.self.pattern != "") wanted.insert({"orders", "other"});
      held += process.self.held.size();
    }
    for (const std::string& name : wanted) held -= image->find_topic(name)->partitions.size();
    EXPECT_EQ(held, 0);
    EXPECT_EQ(groups->list(GroupFilter({})).at(0).group_state, "Stable");
  }

  size_t conversions = 0;

 private:
  void start_afresh(Process& process) {
    process = {.is_classic = mixed_ && world.below(3) > 0, .is_eager = world.below(2) == 0};
    process.self.pattern = "";
    if (process.is_classic) return;
    process.self.id = fmt::format("member-{}", ++started_);
    if (!mixed_ && world.below(3) == 0)
      process.self.instance_id = fmt::format("host-{}", &process - processes_.data());
    process.self.assignor = std::array{"uniform", "range", "roundrobin"}[world.below(3)];
    subscribe(process);
  }

  void subscribe(Process& process) {
    process.self.topics.clear();
    for (const char* name : {"orders", "other"}) {
      if (world.below(3) > 0) process.self.topics.emplace_back(name);
    }
    process.self.pattern = world.below(5) == 0 ? "o.*" : "";
  }

  void replace(Process& process) {
    const bool says_so = world.below(4) > 0;
    if (says_so && process.is_classic) leave({.id = process.self.id});
    if (says_so && !process.is_classic) quit(process.self, process.self.instance_id ? kAwayEpoch : -1);
    start_afresh(process);
  }

  static void let_go(Process& process) {
    if (process.self.held == process.told) return;
    process.self.held = process.told;
    process.must_join = true;
  }

  void step(Process& process, bool may_fail) {
    const size_t writes = write_ends.size();
    const BeatResponse response = send(process.self.request());
    if (may_fail && world.below(8) == 0) {
      if (write_ends.size() > writes && writes > 0)
        crash_after(writes + world.below(write_ends.size() - writes));
    } else if (response.error_code == ErrorCode::none) {
      process.self.epoch = response.member_epoch;
      process.take(partitions_in(response.assignment.value().topic_partitions));
      for (const PartitionId& partition : process.told) {
        EXPECT_TRUE(process.self.pattern != "" ||
                    std::ranges::count(process.self.topics, image->find_topic(partition.topic)->name) == 1);
      }
    } else {
      process.lose_all();
      process.self.epoch = 0;
    }
  }

  // Answers that the lost writes had released were never sent.
  void crash_after(size_t writes) {
    write_ends.resize(writes);
    log.resize(write_ends.back());
    restart();
  }

  void reload() {
    const auto before = described();
    if (world.below(2) == 0) compact();
    restart();
    if (before.error_code == ErrorCode::none) EXPECT_TRUE(described() == before);
  }

  void step_classic(Process& process) {
    Beater& self = process.self;
    if (process.joining) {
      if (process.joining->arrived()) on_joined(process, *std::exchange(process.joining, std::nullopt));
    } else if (process.syncing) {
      if (process.syncing->arrived()) on_synced(process, *std::exchange(process.syncing, std::nullopt));
    } else if (process.must_join) {
      if (process.is_eager) process.lose_all();
      let_go(process);
      std::vector<int32_t> owned;
      for (const PartitionId& partition : self.held) owned.push_back(partition.index);
      const protocol::JoinGroupRequest request{"g",
                                               45'000,
                                               60'000,
                                               self.id,
                                               std::nullopt,
                                               "consumer",
                                               {{"range", bytes_of(subscription_to("orders", owned))}}};
      run([&](Step& step) {
        groups->join(step, {9, "classic", ""}, request, process.joining.emplace().reply());
      });
    } else if (!has_failed(process, heartbeat({.id = self.id, .generation = self.epoch}))) {
      // As a leader does when a topic grows.
      process.must_join = type() == "classic" && assigned_ != image->find_topic("orders")->partitions.size();
    }
  }

  static bool has_failed(Process& process, ErrorCode error) {
    if (error == ErrorCode::unknown_member_id) process.self.id.clear();
    if (error == ErrorCode::unknown_member_id || error == ErrorCode::illegal_generation) process.lose_all();
    process.must_join |= error != ErrorCode::none;
    return error != ErrorCode::none;
  }

  void on_joined(Process& process, const Inbox<protocol::JoinGroupResponse>& joined) {
    if (joined.refusal()) return;
    process.self.id = joined->member_id;
    if (has_failed(process, joined->error_code)) return;
    process.self.epoch = joined->generation_id;
    const protocol::SyncGroupRequest request{.group_id = "g",
                                             .generation_id = joined->generation_id,
                                             .member_id = joined->member_id,
                                             .assignments = assign(*joined)};
    run([&](Step& step) { groups->sync(step, request, process.syncing.emplace().reply()); });
  }

  // A partition that must move is first given to nobody.
  std::vector<protocol::SyncGroupRequest::Assignment> assign(const protocol::JoinGroupResponse& joined) {
    std::map<int32_t, std::string> owners;
    for (const auto& member : joined.members) {
      const auto said = read_payload<protocol::ConsumerProtocolSubscription>(member.metadata);
      for (const int32_t index : said->owned_partitions.at(0).partitions) owners[index] = member.member_id;
    }
    std::vector<protocol::SyncGroupRequest::Assignment> assignments;
    for (const auto& member : joined.members) {
      assigned_ = image->find_topic("orders")->partitions.size();
      std::vector<int32_t> share;
      for (size_t i = assignments.size(); i < assigned_; i += joined.members.size()) {
        const auto index = static_cast<int32_t>(i);
        if (!owners.contains(index) || owners[index] == member.member_id) share.push_back(index);
      }
      assignments.push_back({member.member_id, assignment_of(share)});
    }
    return assignments;
  }

  void on_synced(Process& process, const Inbox<protocol::SyncGroupResponse>& synced) {
    if (synced.refusal() || has_failed(process, synced->error_code)) return;
    Partitions partitions;
    const auto given = read_payload<protocol::ConsumerProtocolAssignment>(synced->assignment);
    for (const auto& [name, indexes] : given.value().assigned_partitions) {
      for (const int32_t index : indexes) partitions.push_back({image->find_topic(name)->id, index});
    }
    process.must_join = false;
    process.take(std::move(partitions));
  }

  // A process that the group has dropped has outlived its timeouts, and so has stopped by itself.
  void expect_single_owners() {
    std::set<std::string> members;
    for (const auto& member : described().members) members.insert(member.member_id);
    for (const auto& member : groups->describe(5, "g").members) members.insert(member.member_id);
    std::set<PartitionId> owned;
    for (Process& process : processes_) {
      if (!members.contains(process.self.id)) process.self.held = process.told = {};
      for (const PartitionId& partition : process.self.held) EXPECT_TRUE(owned.insert(partition).second);
    }
    const std::string now = type();
    conversions += !owned.empty() && now != type_ ? 1 : 0;
    type_ = now;
  }

  bool mixed_;
  std::vector<Process> processes_;
  int started_ = 0;
  size_t assigned_ = 0;
  std::string type_;
};

TEST(ConsumerProperties, NoPartitionHasTwoOwnersAndInTheEndEachHasOne) {
  size_t conversions = 0;
  for (uint64_t seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Crowd crowd(seed);
    for (int action = 0; action < 400 && !HasFailure(); ++action) crowd.act();
    crowd.calm_down();
    conversions += crowd.conversions;
  }
  EXPECT_GT(conversions, 20);
}

}  // namespace
}  // namespace millrace::coordinators
