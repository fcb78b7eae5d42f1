#include "unit/replication/rig.h"

#include "base/log.h"
#include "records/reader.h"

namespace millrace::replication {

SharedBytes bytes_of(const io::Payload& payload) {
  const auto* range = std::get_if<io::FileRange>(&payload);
  if (range == nullptr) return std::get<SharedBytes>(payload);
  SharedBytes bytes = SharedBytes::allocate(range->size);
  EXPECT_EQ(range->file->read_at(range->position, bytes.span()).value(), range->size);
  return bytes;
}

Rig::Rig() {
  log::set_level(log::Level::off);
  for (const int broker : {kA, kB, kC}) {
    node(broker).config.node_id = BrokerId(broker);
    node(broker).config.log_dir = fmt::format("/{}", broker);
    EXPECT_TRUE(world.disk().make_folder(node(broker).config.log_dir));
    change(metadata::BrokerRecord{
        {.id = BrokerId(broker), .epoch = metadata::BrokerEpoch(1), .rack = fmt::format("rack-{}", broker)}});
    restart(broker);
  }
  change(metadata::TopicRecord{id.topic, "orders"});
  state.replicas = metadata::to_broker_ids({kA, kB, kC});
  state.min_isr = 2;
  elect(kA, {kA, kB, kC});
}

void Rig::change(const metadata::Record& record) {
  image = metadata::apply_records(image, {&record, 1}).value();
}

void Rig::tell(const std::vector<int>& brokers) {
  const auto shared = std::make_shared<const metadata::Image>(image);
  for (const int broker : brokers) {
    world.wait(node(broker).replicas->remove_deleted(shared));
    world.wait(node(broker).replicas->open_and_update(shared));
  }
}

void Rig::restart(int broker) {
  Node& restarted = node(broker);
  restarted.replicas.reset();
  world.settle();
  restarted.replicas = std::make_unique<Replicas>(world.runtime(), restarted.config, *this, 0, 64);
  restarted.all = restarted.replicas.get();
  tell({broker});
}

void Rig::elect(int leader, const std::vector<int>& isr, const std::vector<int>& told) {
  state.leader = BrokerId(leader);
  state.leader_epoch = state.leader_epoch + 1;
  state.partition_epoch = state.partition_epoch + 1;
  state.isr = metadata::to_broker_ids(isr);
  change(metadata::PartitionRecord{id, state});
  tell(told);
}

void Rig::set_isr(const std::vector<int>& isr) {
  state.partition_epoch = state.partition_epoch + 1;
  state.isr = metadata::to_broker_ids(isr);
  change(metadata::PartitionRecord{id, state});
  tell({state.leader.value});
}

io::Future<Result<Appended>> Rig::produce(int broker, std::string_view value, Acks acks, int sequence) {
  records::BatchOptions options;
  if (sequence >= 0) options = {.producer_id = ProducerId(7), .producer_epoch = 0, .base_sequence = sequence};
  const SharedBytes batch =
      records::BatchBuilder(options).add(world.wall_ms(), std::nullopt, as_bytes(value)).build();
  auto answer = replica(broker).append(batch, acks);
  world.run_for({});
  return answer;
}

std::string Rig::values(int broker) {
  std::string all;
  Partition& partition = replica(broker);
  for (Offset next = partition.start_offset(); next < partition.end_offset();) {
    const storage::Fetched fetched = world.wait(partition.read(next, 1 << 20, true, true)).value();
    const SharedBytes bytes = bytes_of(fetched.batches);
    for (const records::BatchView batch : records::Batches(bytes.view())) {
      EXPECT_TRUE(records::for_each_record(batch, [&](const records::Record& record) {
        all += as_text(*record.value);
        return true;
      }));
    }
    next = fetched.next_offset;
  }
  return all;
}

FetchPlan Rig::plan_of(int follower) {
  Partition& partition = replica(follower);
  return {.items = {{id, partition.end_offset(), 1 << 20, partition.leader_epoch(),
                     partition.log().last_batch_epoch(), partition.start_offset()}},
          .max_bytes = 1 << 20,
          .by = {BrokerId(follower), metadata::BrokerEpoch(1)}};
}

FetchOutcome Rig::read(int broker, FetchPlan plan) {
  return world.wait(fetch({&node(broker).all, 1}, std::move(plan))).front();
}

bool Rig::pull(int follower, int leader) {
  Partition& partition = replica(follower);
  const FetchOutcome outcome = read(leader, plan_of(follower));
  EXPECT_FALSE(outcome.error);
  if (outcome.diverged) {
    EXPECT_TRUE(world.wait(partition.truncate(partition.end_of_common_prefix(*outcome.diverged))));
  } else {
    EXPECT_TRUE(
        partition.replicate(bytes_of(outcome.batches), outcome.high_watermark, outcome.log_start_offset));
  }
  return outcome.diverged.has_value();
}

void Rig::catch_up(int follower, int leader) {
  for (int round = 0; round < 8; ++round) pull(follower, leader);
}

io::Future<std::vector<Result<metadata::Partition>>> Rig::alter_isr(
    std::vector<controller::IsrChange> changes) {
  return asked.emplace_back(changes.at(0)).promise.future();
}

}  // namespace millrace::replication
