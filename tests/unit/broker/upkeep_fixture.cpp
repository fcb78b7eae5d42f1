#include "upkeep_fixture.h"

#include <algorithm>

#include "broker/broker.h"
#include "protocol/fetch.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

constexpr io::Millis kSegmentAge{1000};
constexpr std::string_view kFillerKey = "filler";

ClusterOptions with_eager_upkeep(ClusterOptions options) {
  options.settings.insert(options.settings.begin(),
                          {"log.cleaner.backoff.ms=200", "log.retention.check.interval.ms=200",
                           "log.scrub.interval.ms=2000", "auto.leader.rebalance.enable=false"});
  return options;
}

io::Task<Result<replication::Appended>> await_append(io::Future<Result<replication::Appended>> appended) {
  co_return co_await appended;
}

}  // namespace

UpkeepCluster::UpkeepCluster(ClusterOptions options)
    : CheckedCluster(with_eager_upkeep(std::move(options))) {}

void UpkeepCluster::add_topic(const std::string& name, const std::vector<int32_t>& replicas,
                              metadata::Configs configs) {
  configs.try_emplace("segment.ms", std::to_string(kSegmentAge.count()));
  create_topic(name, replicas, configs);
}

void UpkeepCluster::add_compacted_topic(const std::string& name, const std::vector<int32_t>& replicas,
                                        metadata::Configs configs) {
  configs.try_emplace("cleanup.policy", "compact");
  configs.try_emplace("min.cleanable.dirty.ratio", "0.001");
  add_topic(name, replicas, std::move(configs));
}

void UpkeepCluster::alter(const std::string& topic, const metadata::Configs& configs) {
  const auto reply = wait(call(leader(topic), alter_topic_request(topic, configs), 1));
  ASSERT_TRUE(reply);
  EXPECT_EQ(reply->body.responses.at(0).error_code, ErrorCode::none);
}

Offset UpkeepCluster::write(const std::string& topic, BatchSpec spec, int16_t acks) {
  spec.tag = ++last_tag_;
  const auto request =
      produce_request(id_of(topic), make_batch(spec, world().wall_ms()), acks, std::chrono::seconds(30));
  const auto reply = wait(call(leader(topic), request, kProduceVersion));
  EXPECT_TRUE(reply) << "write " << spec.tag;
  if (!reply) return {};
  const auto& answer = reply->body.responses.at(0).partition_responses.at(0);
  EXPECT_EQ(answer.error_code, ErrorCode::none) << "write " << spec.tag;
  return Offset(answer.base_offset);
}

Offset UpkeepCluster::put(const std::string& topic, const std::string& key, int16_t acks) {
  return write(topic, {.updates = {{key}}}, acks);
}

Offset UpkeepCluster::erase(const std::string& topic, const std::string& key) {
  return write(topic, {.updates = {{key, true}}});
}

Offset UpkeepCluster::close_segment(const std::string& topic, int16_t acks) {
  run_for(kSegmentAge + io::Millis(100));
  return put(topic, fmt::format("{}{}", kFillerKey, last_tag_), acks);
}

Offset UpkeepCluster::append_on_leader(const std::string& topic, const Append& append) {
  const PartitionId id = id_of(topic);
  const broker::Node& node = broker(leader(topic)).broker()->node();
  replication::Replicas& replicas = *node.replicas[replication::loop_index_of(id, node.replicas.size())];
  const auto appended = wait(io::ask<Result<replication::Appended>>(replicas.loop(), [&](auto promise) {
    replicas.scope().spawn(await_append(append(*replicas.share(id))), std::move(promise));
  }));
  EXPECT_TRUE(appended) << appended.error().message;
  return appended ? appended->base_offset : Offset();
}

Offset UpkeepCluster::put_in_transaction(const std::string& topic, const std::string& key,
                                         ProducerId producer, int32_t sequence) {
  const SharedBytes batch = make_batch({.tag = ++last_tag_,
                                        .producer = producer,
                                        .sequence = sequence,
                                        .transactional = true,
                                        .updates = {{key}}},
                                       world().wall_ms());
  return append_on_leader(topic, [&](replication::Partition& partition) {
    return partition.append(batch, replication::Acks::all, std::chrono::seconds(30),
                            partition.guard_transaction(producer, 0).value());
  });
}

Offset UpkeepCluster::end_transaction(const std::string& topic, ProducerId producer, bool commits) {
  return append_on_leader(topic, [&](replication::Partition& partition) {
    return partition.append_marker({producer, 0, 0, commits}, false, std::chrono::seconds(30));
  });
}

UpkeepCluster::Read UpkeepCluster::read(const std::string& topic, Offset from) {
  Read seen;
  while (true) {
    const protocol::FetchRequest request{
        .isolation_level = 1,
        .topics = {{.topic_id = id_of(topic).topic,
                    .partitions = {{.fetch_offset = from.value, .partition_max_bytes = 1 << 20}}}}};
    const auto reply = wait(call(leader(topic), request, 16));
    if (!reply) return {ErrorCode::network_exception};
    const auto& answer = reply->body.responses.at(0).partitions.at(0);
    seen.error = answer.error_code;
    if (seen.error != ErrorCode::none || from.value >= answer.last_stable_offset) return seen;

    auto aborted = answer.aborted_transactions.value_or(decltype(answer.aborted_transactions)::value_type());
    const Offset asked = from;
    for (const records::BatchView view : records::Batches(std::get<ByteView>(answer.records))) {
      EXPECT_TRUE(view.crc_ok());
      const Batch batch = Batch::of(view);
      from = batch.end;
      const auto is_its = [&](const auto& each) {
        return each.producer_id == batch.producer.value && each.first_offset < batch.end.value;
      };
      if (batch.kind == Batch::Kind::abort) std::erase_if(aborted, is_its);
      if (batch.is_marker() || batch.records.empty()) continue;
      if (!view.is_transactional() || std::ranges::none_of(aborted, is_its)) seen.batches.push_back(batch);
    }
    EXPECT_GT(from, asked) << "a consumer would be stuck";
    if (from <= asked) return seen;
  }
}

UpkeepCluster::Table UpkeepCluster::table(const std::string& topic) {
  const Read all = read(topic, Offset(0));
  EXPECT_EQ(all.error, ErrorCode::none);
  Table newest;
  for (const Batch& batch : all.batches) {
    for (const KeptRecord& record : batch.records) {
      if (record.is_tombstone) {
        newest.erase(record.key);
      } else if (!record.key.starts_with(kFillerKey)) {
        newest[record.key] = batch.tag;
      }
    }
  }
  return newest;
}

bool UpkeepCluster::holds(int32_t id, const std::string& topic, Offset offset) {
  return replica(id, topic).holds_record(offset);
}

bool UpkeepCluster::none_holds(const std::vector<int32_t>& ids, const std::string& topic, Offset offset) {
  return std::ranges::none_of(ids, [&](int32_t id) { return holds(id, topic, offset); });
}

bool UpkeepCluster::all_are_intact(const std::string& topic) {
  return std::ranges::all_of(state(topic).replicas, [&](BrokerId id) { return is_intact(id.value, topic); });
}

PlacedBatch UpkeepCluster::place_of(int32_t id, const std::string& topic, Offset offset) {
  const std::vector<PlacedBatch> placed = place_batches(broker(id).disk(), folder(id, topic));
  const auto found = std::ranges::upper_bound(placed, offset, {}, &PlacedBatch::end);
  MILLRACE_CHECK(found != placed.end() && found->base <= offset);
  return *found;
}

std::vector<replication::Alarm> UpkeepCluster::alarms(int32_t id) {
  std::vector<replication::Alarm> all;
  for (const replication::Replicas* replicas : broker(id).broker()->node().replicas)
    std::ranges::copy(replicas->upkeep().alarms(), std::back_inserter(all));
  return all;
}

void UpkeepCluster::damage(int32_t id, const std::string& topic, Offset offset, size_t byte) {
  const PlacedBatch batch = place_of(id, topic, offset);
  broker(id).disk().flip_bit(batch.path, batch.position + byte);
}

void UpkeepCluster::refuse_new_files(int32_t id, const std::string& topic) {
  broker(id).fault = [folder = folder(id, topic) + "/"](SimDisk::Operation operation,
                                                        const std::string& path) {
    const bool refused =
        operation == SimDisk::Operation::write && path.starts_with(folder) && path.ends_with(".swap");
    return refused ? std::optional(Errc::no_space) : std::nullopt;
  };
}

void UpkeepCluster::shut_down(int32_t id) {
  broker(id).stop();
  ASSERT_TRUE(run_until([&] { return !broker(id).is_running(); }));
}

void UpkeepCluster::start_all() {
  for (int32_t id = 1; id <= size(); ++id) broker(id).start();
  ASSERT_TRUE(run_until([&] { return is_whole(); }, std::chrono::minutes(2)));
  world().settle();
}

void UpkeepCluster::leave_alone(int32_t id, const std::string& topic) {
  for (const BrokerId other : state(topic).replicas) {
    if (other.value != id) shut_down(other.value);
  }
  ASSERT_TRUE(run_until([&] { return leader(topic) == id && state(topic).isr.size() == 1; }));
  run_for(io::Millis(500));
}

}  // namespace millrace::sim
