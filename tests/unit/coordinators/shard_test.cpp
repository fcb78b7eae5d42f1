#include "coordinators/shard.h"

#include "group_rig.h"
#include "records/batch.h"

namespace millrace::coordinators {
namespace {

// A partition whose appends finish when, and how, the test says.
struct FakePartition {
  std::vector<SharedBytes> batches;
  Offset end{0};
  Offset durable{0};
  bool cut_off = false;
  std::optional<io::Promise<Result<>>> appending;

  void replicate() {
    durable = end;
    if (appending) std::exchange(appending, std::nullopt)->set({});
  }
  void time_out() {
    std::exchange(appending, std::nullopt)->set(fail(Errc::timed_out, "no replica answered"));
  }
  void truncate_last() {
    end = records::BatchView(batches.back().view()).base_offset();
    batches.pop_back();
  }
};

class FakeLog final : public StateLog {
 public:
  explicit FakeLog(FakePartition& partition) : partition_(partition) {}

  Offset start_offset() const override { return Offset(0); }
  Offset end_offset() const override { return partition_.end; }
  size_t max_batch_bytes() const override { return 400; }
  bool is_cut_off() const override { return partition_.cut_off; }

  io::Task<> catch_up() override {
    while (partition_.durable < partition_.end) co_await io::sleep(5ms);
  }

  io::Task<Result<SharedBytes>> read(Offset from) override {
    for (const SharedBytes& batch : partition_.batches) {
      if (records::BatchView(batch.view()).last_offset() >= from) co_return batch;
    }
    co_return SharedBytes();
  }

  io::Task<Result<>> append(SharedBytes batch) override {
    EXPECT_LE(batch.size(), max_batch_bytes());
    EXPECT_FALSE(partition_.appending.has_value());
    records::stamp_base_offset(batch.span(), partition_.end);
    partition_.end = records::BatchView(batch.view()).next_offset();
    partition_.batches.push_back(batch);
    co_return co_await partition_.appending.emplace().future();
  }

 private:
  FakePartition& partition_;
};

// A register that keeps the last value set, and that can hold a reply until a deadline.
struct Register final : StateMachine {
  Result<> replay(ByteView, std::optional<ByteView> stored) override {
    value = as_text(*stored);
    return {};
  }
  void start(Step&) override {}
  std::optional<io::Instant> next_deadline() const override { return due; }
  void expire(Step& step) override {
    if (!due || step.now < *due) return;
    due.reset();
    step.answer(held, value);
  }

  std::string value = "unset";
  std::optional<io::Instant> due;
  Reply<std::string> held;
};

struct Shards : testing::Test {
  Shards() { reopen(); }

  void reopen() {
    shard.emplace(world, "the register", std::make_unique<FakeLog>(partition),
                  [] { return std::make_unique<Register>(); });
  }

  template <typename Work>
  Inbox<std::string> submit(const Work& work) {
    Inbox<std::string> inbox;
    shard->submit(inbox.reply(), [work](StateMachine& machine, Step& step, Reply<std::string> reply) {
      work(static_cast<Register&>(machine), step, reply);
    });
    world.settle();
    return inbox;
  }

  Inbox<std::string> get() {
    return submit([](Register& state, Step& step, auto& reply) { step.answer(reply, state.value); });
  }

  Inbox<std::string> set(const std::string& value) {
    return submit([value](Register& state, Step& step, auto& reply) {
      state.value = value;
      step.writes.push_back({{bytes_of("key"), bytes_of(value)}});
      step.answer(reply, value);
    });
  }

  Inbox<std::string> hold(io::Duration delay) {
    return submit([delay](Register& state, Step& step, auto& reply) {
      state.due = step.now + delay;
      state.held = std::move(reply);
    });
  }

  void replicate() {
    partition.replicate();
    world.settle();
  }

  sim::SimWorld world;
  FakePartition partition;
  std::optional<Shard> shard;
};

TEST_F(Shards, NothingIsRevealedBeforeItIsDurable) {
  EXPECT_EQ(*get(), "unset");
  const auto written = set("one");
  const auto read = get();
  EXPECT_FALSE(written.arrived());
  EXPECT_FALSE(read.arrived());
  replicate();
  EXPECT_EQ(*written, "one");
  EXPECT_EQ(*read, "one");
}

TEST_F(Shards, OneThatIsCutOffAnswersNotEvenAQuestion) {
  EXPECT_EQ(*get(), "unset");
  partition.cut_off = true;
  EXPECT_EQ(get().refusal(), Refusal::not_coordinator);
  partition.cut_off = false;
  EXPECT_EQ(*get(), "unset");
}

TEST_F(Shards, WritesThatWaitShareBatchesUpToTheLimit) {
  set("first");
  set("a");
  set(std::string(200, 'b'));
  const auto last = set(std::string(200, 'c'));
  replicate();
  replicate();
  EXPECT_FALSE(last.arrived());
  replicate();
  EXPECT_TRUE(last.arrived());
  ASSERT_EQ(partition.batches.size(), 3);
  EXPECT_EQ(records::BatchView(partition.batches[1].view()).record_count(), 2);
}

TEST_F(Shards, AFailedAppendLeavesNoStateThatTheLogLacks) {
  set("kept");
  replicate();
  const auto held = hold(1h);
  const auto lost = set("lost");
  const auto behind = set("behind");
  partition.truncate_last();
  partition.time_out();
  world.settle();
  EXPECT_EQ(lost.refusal(), Refusal::not_coordinator);
  EXPECT_EQ(behind.refusal(), Refusal::not_coordinator);
  EXPECT_EQ(held.refusal(), Refusal::not_coordinator);

  const auto read = get();
  world.run_for(1s);
  EXPECT_EQ(*read, "kept");
}

TEST_F(Shards, AnAppendThatTimedOutCountsOnceItIsDurable) {
  set("late");
  partition.time_out();
  world.run_for(1s);
  const auto read = get();
  EXPECT_FALSE(read.arrived());
  replicate();
  EXPECT_EQ(*read, "late");
}

TEST_F(Shards, ANewLeaderLoadsEverythingFirstAndRequestsWaitOnlySoLong) {
  set("one");
  replicate();
  const auto deposed = set("two");
  reopen();
  EXPECT_EQ(deposed.refusal(), Refusal::not_coordinator);

  const auto early = get();
  world.run_for(Shard::kLoadWait - 1s);
  const auto later = get();
  world.run_for(1s);
  EXPECT_EQ(early.refusal(), Refusal::loading);
  replicate();
  EXPECT_EQ(*later, "two");
}

TEST_F(Shards, ADamagedLogIsNeverServed) {
  set("one");
  replicate();
  partition.batches[0].span().back() ^= 1;
  reopen();
  const auto read = get();
  world.run_for(Shard::kLoadWait);
  EXPECT_EQ(read.refusal(), Refusal::loading);
}

TEST_F(Shards, DeadlinesFire) {
  const auto held = hold(10s);
  world.run_for(9s);
  EXPECT_FALSE(held.arrived());
  world.run_for(1s);
  EXPECT_EQ(*held, "unset");
}

TEST_F(Shards, ABacklogPushesBack) {
  set("stuck");
  for (size_t count = 1; count < Shard::kMaxWaiting; ++count) {
    shard->submit(Reply<int>([](Outcome<int>) {}),
                  [](StateMachine&, Step& step, Reply<int> reply) { step.answer(reply, 0); });
  }
  EXPECT_EQ(get().refusal(), Refusal::overloaded);
  replicate();
  EXPECT_EQ(*get(), "stuck");
}

}  // namespace
}  // namespace millrace::coordinators
