// What the nemesis can do to a disk that keeps its power.
#include <algorithm>

#include "sim/cluster/nemesis.h"
#include "sim/cluster/replica_files.h"

namespace millrace::sim {
namespace {

// Until a checkpoint lists a batch's epoch, only a sound next batch can show recovery that it is damaged.
bool has_witness(const StoredFile& file, const PlacedBatch& batch) {
  const ByteView bytes = ByteView(file.bytes).subspan(batch.position);
  const auto next = records::BatchView::parse_header(bytes.subspan(batch.size));
  const uint64_t end = batch.position + batch.size;
  return next && next->leader_epoch() == records::BatchView(bytes).leader_epoch() &&
         file.decay.lower_bound(end) == file.decay.lower_bound(end + next->size());
}

using Offsets = std::pair<Offset, Offset>;

// A damaged batch does not say where it began or ended, so the gaps on both its sides are in doubt with it.
// So is a next batch that leads on to a gap, since neither neighbour bears its offset out.
Offsets doubted_with(const std::vector<PlacedBatch>& batches, size_t index) {
  const auto leads_to_gap = [&](size_t i) {
    return i + 1 < batches.size() && batches[i].end < batches[i + 1].base;
  };
  const size_t last = !leads_to_gap(index) && leads_to_gap(index + 1) ? index + 1 : index;
  return {index > 0 ? batches[index - 1].end : Offset(0),
          leads_to_gap(last) ? batches[last + 1].base : batches[last].end};
}

}  // namespace

std::vector<Nemesis::Replica> Nemesis::replicas_on(int32_t broker) {
  std::vector<Replica> replicas;
  for (const metadata::TopicPtr& topic : cluster_.image().topics()) {
    for (int32_t index = 0; const metadata::Partition* state = topic->find_partition(index); ++index) {
      if (std::ranges::find(state->replicas, BrokerId(broker)) != state->replicas.end())
        replicas.push_back({broker, topic->name, index});
    }
  }
  return replicas;
}

std::vector<PlacedBatch> Nemesis::committed_batches(const Replica& replica) {
  const std::string folder = cluster_.folder(replica.broker, replica.topic, replica.index);
  if (folder.empty()) return {};
  const ReplicaState& state = cluster_.replica(replica.broker, replica.topic, replica.index);
  std::vector<PlacedBatch> batches = place_batches(cluster_.broker(replica.broker).disk(), folder);
  std::erase_if(batches, [&](const PlacedBatch& batch) {
    return batch.end <= state.start || batch.end > state.high_watermark;
  });
  return batches;
}

bool Nemesis::all_are_intact() {
  for (int32_t id = 1; id <= cluster_.size(); ++id) {
    for (const Replica& replica : replicas_on(id)) {
      if (std::ranges::any_of(committed_batches(replica), &PlacedBatch::decayed)) return false;
    }
  }
  return true;
}

// Often in the first fields, which the CRC leaves out.
void Nemesis::flip_bit_of(int32_t broker, const PlacedBatch& batch, Offset committed_end) {
  if (witnesses_.contains({broker, batch.path, batch.position})) return;
  uint64_t within = cluster_.world().below(dice_.one_in(2) ? records::field::kCrc : batch.size);
  const bool in_epoch = within >= records::field::kLeaderEpoch && within < records::field::kMagic;
  if (in_epoch && batch.end < committed_end &&
      has_witness(*cluster_.broker(broker).disk().peek(batch.path), batch)) {
    witnesses_.emplace(broker, batch.path, batch.position + batch.size);
  } else if (in_epoch) {
    within = records::field::kMagic;
  }
  const int32_t bit = dice_.between(0, 7);
  log::info("nemesis: flip bit {} of byte {} of the batch at offset {} in {} on {}", bit, within, batch.base,
            batch.path, broker);
  cluster_.broker(broker).disk().flip_bit(batch.path, batch.position + within, bit);
  count(Event::flipped_bit);
}

io::Task<> Nemesis::rot_log(int32_t victim) {
  const std::vector<Replica> replicas = replicas_on(victim);
  if (replicas.empty() || plan_.moves_between_disks) co_return;
  const std::vector<PlacedBatch> batches = committed_batches(dice_.one_of(replicas));
  if (batches.empty() || !may_lose_data(victim)) co_return;
  for (int32_t left = dice_.one_of({1, 1, 3}); left > 0; --left)
    flip_bit_of(victim, dice_.one_of(batches), batches.back().end);
}

// Each replica at other offsets. Recovery may cut a log at fresh damage, and take the only good copy of a
// later batch with it, so no broker is ended until all is mended.
io::Task<> Nemesis::rot_every_replica(int32_t victim) {
  const int32_t index = dice_.between(0, plan_.partitions - 1);
  const metadata::Partition state = cluster_.state(kLastingTopic, index);
  if (active_ > 1 || plan_.min_isr < 2 || !lossy_.empty() || !kept_down_.empty() || !cluster_.is_whole() ||
      state.reassigning() || plan_.moves_between_disks) {
    co_return co_await rot_log(victim);
  }
  std::vector<Offsets> taken;
  for (const BrokerId broker : state.replicas) {
    const std::vector<PlacedBatch> batches = committed_batches({broker.value, kLastingTopic, index});
    std::vector<size_t> choices;
    for (size_t i = 0; i < batches.size(); ++i) {
      const auto [from, to] = doubted_with(batches, i);
      if (std::ranges::none_of(taken, [&](Offsets other) { return other.first < to && from < other.second; }))
        choices.push_back(i);
    }
    if (choices.empty()) continue;
    const size_t chosen = dice_.one_of(choices);
    taken.push_back(doubted_with(batches, chosen));
    flip_bit_of(broker.value, batches[chosen], batches.back().end);
    lossy_.insert(broker.value);
    workload_.sparing_processes = true;
  }
}

io::Task<> Nemesis::rot_index(int32_t victim) {
  SimDisk& disk = cluster_.broker(victim).disk();
  std::vector<std::string> indexes;
  for (const Replica& replica : replicas_on(victim)) {
    const std::string folder = cluster_.folder(victim, replica.topic, replica.index);
    if (folder.empty()) continue;
    for (const std::string& name : disk.names_in(folder)) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if (name.ends_with("index") && !disk.peek(path)->bytes.empty()) indexes.push_back(path);
    }
  }
  if (indexes.empty()) co_return;
  const std::string path = dice_.one_of(indexes);
  log::info("nemesis: flip a bit of {} on {}", path, victim);
  disk.flip_bit(path, cluster_.world().below(disk.peek(path)->bytes.size()), dice_.between(0, 7));
  count(Event::flipped_bit);
}

// Not before a broker's first start, which may be refused then.
io::Task<> Nemesis::fill_disk(int32_t victim) {
  Machine& machine = cluster_.broker(victim);
  if (!machine.is_serving()) co_return;
  const std::string log_dir = dice_.one_of(machine.log_dirs());
  const int64_t left = dice_.one_of({0, 0, 300, 5000});
  log::info("nemesis: leave {} bytes in {} on {}", left, log_dir, victim);
  count(Event::full_disk);
  Volume& volume = machine.disk().volume(log_dir);
  volume.foreign_bytes = 0;
  if (plan_.disk_bytes < 0) {
    machine.disk().fill(log_dir, left);
  } else {
    volume.capacity = plan_.disk_bytes;
    volume.foreign_bytes = plan_.disk_bytes - machine.disk().used_bytes(log_dir) - left;
  }
  co_await io::sleep(2 * draw_duration());
  log::info("nemesis: {} on {} has room again", log_dir, victim);
  volume.capacity = plan_.disk_bytes;
  volume.foreign_bytes = 0;
}

// The bytes that it dropped may still be in the cache when the broker is back.
io::Task<> Nemesis::fail_sync(int32_t victim) {
  if (sick_.contains(victim) || !may_lose_data(victim)) co_return;
  Machine& machine = cluster_.broker(victim);
  Volume& volume = sicken(victim, "fail a sync in");
  volume.failing_syncs = 1;
  const io::Instant deadline = cluster_.world().now() + 4 * plan_.session_timeout;
  while (volume.failing_syncs > 0 && cluster_.world().now() < deadline) co_await io::sleep(io::Millis(20));
  if (std::exchange(volume.failing_syncs, 0) == 0) count(Event::failed_sync);
  co_await io::sleep(draw_duration());
  co_await shut_down(victim);
  if (dice_.one_in(2)) machine.disk().drop_cache();
  start_despite_disk(victim);
  co_await io::sleep(draw_duration());
  machine.disk().drop_cache();
  end_sickness(victim);
}

io::Task<> Nemesis::fail_directory(int32_t victim) {
  if (sick_.contains(victim)) co_return;
  count(Event::failed_directory);
  Volume& volume = sicken(victim, "fail");
  volume.state = dice_.one_of({Volume::State::failed, Volume::State::read_only});
  co_await io::sleep(2 * draw_duration());
  co_await shut_down(victim);
  if (dice_.one_in(3) && may_lose_data(victim)) {
    log::info("nemesis: replace {} on {}", sick_.at(victim), victim);
    count(Event::wipe);
    cluster_.broker(victim).wipe(sick_.at(victim));
  }
  volume.state = Volume::State::working;
  start_despite_disk(victim);
  end_sickness(victim);
}

io::Task<> Nemesis::hang_directory(int32_t victim) {
  if (sick_.contains(victim)) co_return;
  count(Event::hung_directory);
  Volume& volume = sicken(victim, "hang");
  volume.state = Volume::State::hung;
  co_await io::sleep(2 * draw_duration());
  if (dice_.one_in(2)) cluster_.broker(victim).kill();
  volume.state = Volume::State::working;
  co_await io::sleep(draw_duration());
  co_await shut_down(victim);
  start_despite_disk(victim);
  end_sickness(victim);
}

// While a disk is sick its broker may end by itself, and only this fault starts it again.
Volume& Nemesis::sicken(int32_t victim, std::string_view how) {
  Machine& machine = cluster_.broker(victim);
  const std::string& log_dir = sick_[victim] = dice_.one_of(machine.log_dirs());
  log::info("nemesis: {} {} on {}", how, log_dir, victim);
  kept_down_.insert(victim);
  return machine.disk().volume(log_dir);
}

void Nemesis::end_sickness(int32_t victim) {
  sick_.erase(victim);
  kept_down_.erase(kept_down_.find(victim));
}

// A failed directory stays so until a restart.
io::Task<> Nemesis::shut_down(int32_t victim) {
  Machine& machine = cluster_.broker(victim);
  log::info("nemesis: restart {} for its disk", victim);
  if (dice_.one_in(2)) {
    machine.stop();
    for (int wait = 0; wait < 40 && machine.is_running(); ++wait) co_await io::sleep(io::Millis(50));
  }
  machine.kill();
}

void Nemesis::start_despite_disk(int32_t victim) {
  Machine& machine = cluster_.broker(victim);
  if (machine.exit_error() && machine.exit_error()->code == Errc::io_failure) machine.start();
  restart(cluster_, victim);
}

void Nemesis::heal_disks() {
  for (int32_t id = 1; id <= cluster_.size(); ++id) {
    Machine& machine = cluster_.broker(id);
    if (sick_.contains(id)) machine.kill();
    for (const std::string& log_dir : machine.log_dirs())
      machine.disk().volume(log_dir) = {.capacity = plan_.disk_bytes};
    machine.disk().drop_cache();
    if (sick_.contains(id)) start_despite_disk(id);
  }
}

}  // namespace millrace::sim
