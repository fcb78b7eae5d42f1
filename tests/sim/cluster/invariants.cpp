#include "sim/cluster/invariants.h"

#include <algorithm>

namespace millrace::sim {
namespace {

bool among(const std::vector<BrokerId>& brokers, BrokerId id) {
  return std::ranges::find(brokers, id) != brokers.end();
}

bool is_well_formed(const metadata::Partition& state) {
  const auto assigned = [&](BrokerId id) { return among(state.replicas, id); };
  const auto in_sync = [&](BrokerId id) { return among(state.isr, id); };
  return (!state.leader.valid() || in_sync(state.leader)) && std::ranges::all_of(state.isr, assigned) &&
         std::ranges::all_of(state.elr, assigned) && std::ranges::none_of(state.elr, in_sync);
}

}  // namespace

std::string describe(const metadata::Partition& state) {
  const auto list = [](const std::vector<BrokerId>& ids) { return fmt::format("[{}]", fmt::join(ids, " ")); };
  return fmt::format("leader {} epoch {}/{} replicas {} isr {} elr {} last known {} min {}", state.leader,
                     state.leader_epoch, state.partition_epoch, list(state.replicas), list(state.isr),
                     list(state.elr), list(state.last_known_elr), state.min_isr);
}

void Invariants::on_committed(metadata::ImagePtr image) {
  const metadata::ImagePtr before = std::exchange(image_, std::move(image));
  for (const metadata::TopicChange& change : metadata::changed_topics(*before, *image_)) {
    if (!change.after) continue;
    const metadata::Topic& topic = *change.after;
    for (int32_t index = 0; const metadata::Partition* state = topic.find_partition(index); ++index) {
      Tracked& partition = partitions_[{topic.id, index}];
      partition.name = fmt::format("{}-{}", topic.name, index);
      note_settings(partition, topic.configs);
      if (!partition.states.empty() && partition.states.rbegin()->second == *state) continue;
      log::info("committed {}: {}", partition.name, describe(*state));
      check_step(partition, *state);
      partition.states[state->partition_epoch] = *state;
      check_candidates(partition);
    }
  }
}

void Invariants::note_settings(Tracked& partition, const metadata::Configs& configs) {
  const auto lower = [&](std::optional<int64_t>& limit, const std::string& name) {
    const auto found = configs.find(name);
    if (found == configs.end() || found->second.starts_with('-')) return;
    limit = std::min<int64_t>(limit.value_or(INT64_MAX), std::stoll(found->second));
  };
  const auto found = configs.find("cleanup.policy");
  const std::string policy = found == configs.end() ? "delete" : found->second;
  partition.ledger.compacted |= policy.contains("compact");
  lower(partition.delete_retention_ms, "delete.retention.ms");
  if (!policy.contains("delete")) return;
  lower(partition.retention_ms, "retention.ms");
  lower(partition.retention_bytes, "retention.bytes");
}

bool Invariants::may_fall_short(const PartitionId& id, const ReplicaState& replica) {
  const Tracked& partition = partitions_[id];
  return partition.damage_expected || (partition.ledger.compacted && replica.end <= partition.ledger.end());
}

const Batch* Invariants::first_lacked(const Tracked& partition, const ReplicaState& replica, Offset limit) {
  if (replica.end < limit) {
    if (const Batch* unreached = partition.ledger.find(replica.end)) return unreached;
  }
  return partition.damage_expected ? nullptr : partition.ledger.first_lacked(replica, limit);
}

void Invariants::check_step(const Tracked& partition, const metadata::Partition& next) {
  if (!is_well_formed(next)) violations_.add("malformed-state", "{} has {}", partition.name, describe(next));
  if (partition.states.empty()) return;
  const metadata::Partition& last = partition.states.rbegin()->second;
  const LeaderEpoch lowest = last.leader_epoch + (next.leader == last.leader ? 0 : 1);
  if (next.partition_epoch <= last.partition_epoch || next.leader_epoch < lowest) {
    violations_.add("epoch-regressed", "{} went from {} to {}", partition.name, describe(last),
                    describe(next));
  }
}

void Invariants::on_applied(BrokerId broker, const metadata::Image& before, const metadata::Image& after) {
  for (const metadata::TopicChange& change : metadata::changed_topics(before, after)) {
    if (!change.after) {
      if (!image_->was_removed(change.before->id))
        violations_.add("metadata-diverged", "broker {} dropped topic {}", broker, change.before->name);
      continue;
    }
    for (int32_t index = 0; const metadata::Partition* state = change.after->find_partition(index); ++index) {
      const Tracked& partition = partitions_[{change.after->id, index}];
      const auto committed = partition.states.find(state->partition_epoch);
      if (committed == partition.states.end() || committed->second != *state) {
        violations_.add("metadata-diverged", "broker {} has {}-{} with {}, which was never committed", broker,
                        change.after->name, index, describe(*state));
      }
      const metadata::Partition* last = change.before ? change.before->find_partition(index) : nullptr;
      if (last != nullptr && state->partition_epoch < last->partition_epoch) {
        violations_.add("epoch-regressed", "broker {} took {} back to {}", broker, partition.name,
                        describe(*state));
      }
    }
  }
}

void Invariants::on_replica_changed(const PartitionId& id, BrokerId broker) {
  Tracked& partition = partitions_[id];
  const ReplicaState& replica = partition.replicas[broker];
  const Offset committed = partition.ledger.end();
  partition.ledger.expired_until_ms = clock_.wall_ms() - partition.delete_retention_ms.value_or(0);
  if (const Batch* lacked = first_lacked(partition, replica, replica.high_watermark)) {
    violations_.add("committed-diverged", "{} on broker {} has high watermark {} without {}", partition.name,
                    broker, replica.high_watermark, lacked->to_string());
  } else {
    extend_ledger(partition, broker);
  }
  if (partition.ledger.compacted && !partition.damage_expected) {
    if (const Batch* orphan = partition.ledger.first_orphan(replica)) {
      violations_.add("resurrected", "{} on broker {} keeps {} without the tombstone or marker that ends it",
                      partition.name, broker, orphan->to_string());
    }
  }
  const Offset undecided = partition.ledger.stable(replica.start);
  if (replica.stable > std::max(undecided, replica.start) && !partition.damage_expected) {
    violations_.add("stable-offset-unfounded",
                    "{} on broker {} has stable offset {}, but a transaction is open at {}", partition.name,
                    broker, replica.stable, undecided);
  }
  check_start(partition, broker);
  // A deleted topic's replicas owe nothing.
  if (image_->was_removed(id.topic)) return;
  check_candidates(partition, partition.ledger.end() == committed ? broker : BrokerId());
}

void Invariants::extend_ledger(Tracked& partition, BrokerId broker) {
  Ledger& ledger = partition.ledger;
  const ReplicaState& replica = partition.replicas[broker];
  for (const Batch& batch : batches_after(replica.batches, ledger.end())) {
    if (batch.base != ledger.end() || batch.end > replica.high_watermark) break;
    if (!ledger.batches.empty() && batch.epoch < ledger.batches.back().epoch) {
      violations_.add("epoch-regressed", "{} has {} after epoch {}", partition.name, batch.to_string(),
                      ledger.batches.back().epoch);
    }
    ledger.append(batch);
    partition.committed_bytes += batch.size;
  }
  if (replica.high_watermark > ledger.end()) {
    violations_.add("watermark-unfounded", "{} on broker {} has high watermark {}, but its batches reach {}",
                    partition.name, broker, replica.high_watermark, ledger.end());
  }
}

// Where the first batch begins that is not too old, followed by retention.bytes, or free for compaction.
Offset Invariants::retention_limit(const Tracked& partition) const {
  auto after = static_cast<int64_t>(partition.most_bytes);
  for (const Batch& batch : partition.ledger.batches) {
    after -= static_cast<int64_t>(batch.size);
    const bool old = partition.retention_ms && batch.timestamp <= clock_.wall_ms() - *partition.retention_ms;
    const bool surplus = partition.retention_bytes && after >= *partition.retention_bytes;
    const bool gone = batch.end <= std::max(partition.deletable_below, partition.ledger.deleted_below);
    const bool emptied = partition.retention_ms && partition.ledger.may_go(batch);
    if (!old && !surplus && !gone && !emptied) return batch.base;
  }
  return partition.ledger.end();
}

void Invariants::check_start(Tracked& partition, BrokerId broker) {
  const ReplicaState& replica = partition.replicas[broker];
  // Past its high watermark, a deposed leader may hold more bytes than were committed at those offsets.
  for (const Offset fork : {partition.ledger.end(), replica.high_watermark}) {
    uint64_t bytes = partition.committed_bytes;
    for (const Batch& batch : batches_after(replica.batches, fork)) bytes += batch.size;
    for (const Batch& batch : batches_after(partition.ledger.batches, fork)) bytes -= batch.size;
    partition.most_bytes = std::max(partition.most_bytes, bytes);
  }

  const Offset start = replica.start;
  if (start <= partition.ledger.deleted_below) return;
  if (start > partition.deletable_below) ++counts[Event::deletion];
  const Offset limit =
      std::max(retention_limit(partition), std::min(partition.ledger.end(), partition.deletable_below));
  if (start > limit) {
    violations_.add("wrongly-deleted", "{} on broker {} starts at {}, past {}", partition.name, broker, start,
                    limit);
  }
  partition.ledger.delete_below(start);
}

void Invariants::check_candidates(Tracked& partition, BrokerId only) {
  if (partition.states.empty()) return;
  const metadata::Partition& state = partition.states.rbegin()->second;
  for (const BrokerId broker : state.replicas) {
    if ((only.valid() && broker != only) || (!among(state.isr, broker) && !among(state.elr, broker)))
      continue;
    if (const Batch* lacked = first_lacked(partition, partition.replicas[broker], partition.ledger.end())) {
      violations_.add("candidate-incomplete", "{} on broker {} lacks committed {}, with {}", partition.name,
                      broker, lacked->to_string(), describe(state));
    }
  }
}

std::optional<std::string> Invariants::stuck_stable_offset() const {
  for (const auto& [id, partition] : partitions_) {
    if (partition.states.empty() || image_->was_removed(id.topic)) continue;
    const Ledger& ledger = partition.ledger;
    if (ledger.stable() < ledger.end())
      return fmt::format("no marker ends {} in {}", ledger.find(ledger.stable())->to_string(),
                         partition.name);
    for (const auto& [broker, replica] : partition.replicas) {
      if (among(partition.states.rbegin()->second.isr, broker) && replica.stable.valid() &&
          replica.high_watermark == ledger.end() && replica.stable < ledger.end()) {
        return fmt::format("{} on broker {} stays at {}, though every transaction has ended", partition.name,
                           broker, replica.stable);
      }
    }
  }
  return std::nullopt;
}

void Invariants::allow_deletion(const PartitionId& id, Offset below) {
  Offset& limit = partitions_[id].deletable_below;
  limit = std::max(limit, below);
}

}  // namespace millrace::sim
