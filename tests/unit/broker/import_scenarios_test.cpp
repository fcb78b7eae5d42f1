#include "cluster_fixture.h"
#include "protocol/import_batches.h"
#include "protocol/steer_import.h"
#include "records/control.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

constexpr int8_t kBegin = 1, kRaise = 2, kCutOver = 3;

// Copies a made-up source into a cluster, as `millrace migrate` would.
template <typename Base>
class Copier : public Base {
 public:
  explicit Copier(uint64_t seed) : Base(ClusterOptions{.seed = seed}) {
    Offset next(0);
    int32_t epoch = 0;
    for (Tag tag = 1; tag <= 120; ++tag) {
      const bool transactional = tag % 3 == 0;
      epoch += static_cast<int32_t>(tag % 25 == 0 ? 40 : 0);
      next = next + static_cast<int64_t>(tag % 4 == 0 ? this->world().below(9) : 0);
      add(make_batch({.tag = tag,
                      .records = 3,
                      .producer = ProducerId(transactional ? 7 : 8),
                      .sequence = 0,
                      .transactional = transactional},
                     this->world().wall_ms()),
          next, epoch);
      if (tag % 6 == 0)
        add(records::marker_batch({ProducerId(7), 0, 0, tag % 12 == 0}, this->world().wall_ms()), next,
            epoch);
    }
    source_end = next;
    steer(kBegin, 0);
  }

  void steer(int8_t action, int32_t epoch) {
    const protocol::SteerImportRequest request{
        action,
        {{.name = "t", .source = "there", .leader_epoch = epoch, .partitions = 1, .replication_factor = 3}}};
    for (int attempt = 0; attempt < 100; ++attempt) {
      const auto reply = this->wait(this->call(1 + attempt % 3, request, 0));
      if (reply && reply->body.topics.at(0).error_code == ErrorCode::none) return;
      this->run_for(200ms);
    }
    ADD_FAILURE() << "no controller took action " << int{action};
  }

  // Sends a few batches, and calls `meanwhile` before it takes the answer.
  void step(const std::function<void()>& meanwhile = [] {}) {
    Bytes bytes;
    int32_t epoch = 0;
    for (const SharedBytes& batch : source) {
      const records::BatchView view(batch.view());
      if (view.next_offset() <= std::max(end, source_start) || bytes.size() > 500) continue;
      bytes.insert(bytes.end(), batch.view().begin(), batch.view().end());
      epoch = view.leader_epoch().value;
    }
    const protocol::ImportBatchesRequest request{
        5000, {{this->id_of("t").topic, 0, end.value, source_start.value, -1, SharedBytes::copy_of(bytes)}}};
    const auto pending = this->call(std::max(this->leader("t"), 1), request, 0);
    meanwhile();
    const auto reply = this->wait(pending);
    const ErrorCode code = reply ? reply->body.partitions.at(0).error_code : ErrorCode::network_exception;
    if (code == ErrorCode::unknown_leader_epoch) steer(kRaise, epoch);
    if (code != ErrorCode::none && code != ErrorCode::out_of_order_sequence_number)
      return this->run_for(300ms);
    end = Offset(reply->body.partitions.at(0).end_offset);
    EXPECT_GE(end, acknowledged);
    if (code == ErrorCode::none) acknowledged = end;
  }

  // Every few steps, the leader dies at some point of the request.
  void copy_through_crashes(Offset until) {
    for (int round = 0; acknowledged < until; ++round) {
      ASSERT_LT(round, 1000);
      if (round % 5 != 2 || !this->is_whole()) {
        step();
        continue;
      }
      Machine& victim = this->broker(this->leader("t"));
      step([&] {
        this->run_for(std::chrono::microseconds(this->world().below(4000)));
        if (this->world().below(2) == 0) {
          victim.lose_power();
        } else {
          victim.kill();
        }
        this->run_for(io::Millis(this->world().below(12'000)));
        victim.start();
      });
      ASSERT_TRUE(this->run_until([&] { return victim.is_serving() && this->is_whole(); }));
      ++crashes;
    }
  }

  void expect_copy_and_cut_over() {
    EXPECT_GE(crashes, 3);
    steer(kCutOver, 160);
    this->run_for(3s);
    ASSERT_TRUE(this->run_until([&] { return this->is_whole(); }));
    std::vector<std::pair<Offset, uint32_t>> wanted;
    for (const SharedBytes& batch : source) {
      const records::BatchView view(batch.view());
      if (view.next_offset() > source_start) wanted.emplace_back(view.base_offset(), view.crc());
    }
    for (const int32_t id : {1, 2, 3}) {
      std::vector<std::pair<Offset, uint32_t>> held;
      for (const Batch& batch : this->replica(id, "t").batches) {
        if (!batch.records.empty()) held.emplace_back(batch.base, batch.crc);
      }
      EXPECT_EQ(held, wanted) << "on broker " << id;
    }
    EXPECT_GT(this->state("t").leader_epoch, LeaderEpoch(160));
    EXPECT_EQ(this->wait(this->produce(this->leader("t"), "t", 999)).offset, source_end);
  }

  std::vector<SharedBytes> source;
  Offset source_start, source_end;
  Offset end{0}, acknowledged{0};
  int crashes = 0;

 private:
  void add(SharedBytes batch, Offset& next, int32_t epoch) {
    records::stamp_base_offset(batch.span(), next);
    records::stamp_leader_epoch(batch.span(), LeaderEpoch(epoch));
    next = records::BatchView(batch.view()).next_offset();
    source.push_back(std::move(batch));
  }
};

TEST(ImportScenarios, KillsAndPowerLossesOfTheLeaderLoseAndRepeatNothing) {
  Copier<CheckedCluster> cluster(1);
  cluster.copy_through_crashes(Offset(200));
  EXPECT_EQ(cluster.wait(cluster.produce(cluster.leader("t"), "t", 998)).error, ErrorCode::policy_violation);
  cluster.copy_through_crashes(cluster.source_end);
  cluster.expect_copy_and_cut_over();
}

// The invariants know only logs that every offset from 0 on has passed through.
TEST(ImportScenarios, ASourceWhoseStartOvertakesTheCopyIsFollowedThroughCrashes) {
  Copier<Cluster> cluster(4);
  for (const size_t first : {10, 40, 70}) {
    cluster.source_start = records::BatchView(cluster.source.at(first).view()).last_offset();
    cluster.broker(cluster.leader("t"))
        .crash_in_disk_work(Machine::Crash::power_loss, cluster.world().below(12));
    cluster.step([&] {
      cluster.run_for(1s);
      for (const int32_t id : {1, 2, 3}) {
        cluster.broker(id).cancel_crash();
        cluster.broker(id).start();
      }
    });
    cluster.copy_through_crashes(cluster.source_start + 30);
  }
  cluster.copy_through_crashes(cluster.source_end);
  cluster.expect_copy_and_cut_over();
}

}  // namespace
}  // namespace millrace::sim
