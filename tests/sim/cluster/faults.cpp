// What the nemesis can do. Each task lasts as long as its fault.
#include "sim/cluster/nemesis.h"

namespace millrace::sim {

using protocol::ApiKey;

io::Task<> Nemesis::keep_down(int32_t victim) {
  kept_down_.insert(victim);
  co_await io::sleep(draw_duration());
  kept_down_.erase(kept_down_.find(victim));
  if (kept_down_.contains(victim)) co_return;
  restart(cluster_, victim);
  aim_at(victim);
}

io::Task<> Nemesis::kill(int32_t victim) {
  count(Event::kill);
  log::info("nemesis: kill {}", victim);
  cluster_.broker(victim).kill();
  return keep_down(victim);
}

io::Task<> Nemesis::stop(int32_t victim) {
  count(Event::stop);
  log::info("nemesis: stop {}", victim);
  cluster_.broker(victim).stop();
  return keep_down(victim);
}

io::Task<> Nemesis::cut_power(int32_t victim) {
  if (!plan_.flushes && !may_lose_data(victim)) return kill(victim);
  log::info("nemesis: cut the power of {}", victim);
  count(plan_.tears_writes ? Event::torn_power_loss : Event::power_loss);
  cluster_.broker(victim).lose_power();
  return keep_down(victim);
}

io::Task<> Nemesis::wipe(int32_t victim) {
  if (!may_lose_data(victim)) return kill(victim);
  count(Event::wipe);
  log::info("nemesis: wipe {}", victim);
  cluster_.broker(victim).wipe();
  return keep_down(victim);
}

io::Task<> Nemesis::crash_in_disk_work(int32_t victim) {
  const bool power = dice_.one_in(2) && (plan_.flushes || may_lose_data(victim));
  log::info("nemesis: {} {} in disk work", power ? "cut the power of" : "kill", victim);
  cluster_.broker(victim).crash_in_disk_work(power ? Machine::Crash::power_loss : Machine::Crash::kill,
                                             static_cast<uint64_t>(dice_.between(0, 12)));
  co_await keep_down(victim);
  cluster_.broker(victim).cancel_crash();
}

io::Task<> Nemesis::crash_all(int32_t victim) {
  if (plan_.flushes) count(Event::blackout);
  for (int32_t id = 1; id <= cluster_.size(); ++id) {
    if (id != victim) tasks_.spawn(cut_power(id));
  }
  return cut_power(victim);
}

io::Task<> Nemesis::pause(int32_t victim) {
  Process* process = cluster_.broker(victim).process();
  if (process == nullptr) co_return;
  count(Event::pause);
  log::info("nemesis: pause {}", victim);
  process->pause();
  co_await io::sleep(draw_duration());
  log::info("nemesis: resume {}", victim);
  process->resume();
}

io::Task<> Nemesis::slow_disk(int32_t victim) {
  Process* process = cluster_.broker(victim).process();
  if (process == nullptr) co_return;
  count(Event::slow_disk);
  log::info("nemesis: slow the disk of {}", victim);
  process->slowest_job = dice_.one_of<io::Duration>({io::Millis(50), plan_.session_timeout});
  co_await io::sleep(2 * draw_duration());
  process->slowest_job = io::Millis(1);
}

io::Task<> Nemesis::stall_loop(int32_t victim) {
  Process* process = cluster_.broker(victim).process();
  if (process == nullptr) co_return;
  const int32_t loop = dice_.between(0, static_cast<int32_t>(plan_.cluster.loops));
  const io::Duration duration = draw_duration();
  count(Event::stalled_loop);
  log::info("nemesis: stall loop {} of {} for {} ms", loop, victim, duration / io::Millis(1));
  process->stall_loop(static_cast<size_t>(loop), duration);
  co_await io::sleep(duration);
}

// What was held then arrives late, or never.
io::Task<> Nemesis::hold(std::vector<std::pair<int32_t, int32_t>> links, std::optional<ApiKey> api) {
  const io::Duration duration = draw_duration();
  const bool lost = dice_.one_in(4);
  std::string names;
  for (const auto& [from, to] : links) {
    cluster_.hold(from, to, api);
    names += fmt::format(" {}>{}", host_of(from), host_of(to));
  }
  count(Event::silence);
  log::info("nemesis: {} {} on{} for {} ms", lost ? "lose" : "hold", api ? name(*api) : "all", names,
            duration / io::Millis(1));
  co_await io::sleep(duration);
  for (const auto& [from, to] : links) {
    if (lost) cluster_.drop(from, to, api);
    cluster_.release(from, to, api);
  }
  workload_.excite();
}

// From the other brokers; sometimes in one direction only, and sometimes from ZooKeeper too.
io::Task<> Nemesis::isolate(int32_t victim) {
  const int32_t directions = dice_.one_of({1, 2, 3, 3, 3});
  std::vector<std::pair<int32_t, int32_t>> links;
  for (int32_t other = 1; other <= cluster_.size(); ++other) {
    if (other != victim && (directions & 1) != 0) links.emplace_back(victim, other);
    if (other != victim && (directions & 2) != 0) links.emplace_back(other, victim);
  }
  const bool from_zookeeper = !dice_.one_in(3);
  if (from_zookeeper) {
    log::info("nemesis: cut {} from ZooKeeper too", victim);
    cluster_.zookeeper().set_cut(victim, true);
  }
  co_await hold(std::move(links));
  if (from_zookeeper) cluster_.zookeeper().set_cut(victim, false);
}

io::Task<> Nemesis::cut_link(int32_t victim) {
  const int32_t other = dice_.one_in(5) ? Cluster::kClients : draw_other(victim);
  if (dice_.one_in(2)) return hold({{victim, other}, {other, victim}});
  return dice_.one_in(2) ? hold({{victim, other}}) : hold({{other, victim}});
}

// One kind of connection stalls while the rest go on, so messages overtake each other by seconds.
io::Task<> Nemesis::delay_one_api(int32_t victim) {
  const ApiKey api = dice_.one_of(
      {ApiKey::fetch, ApiKey::fetch, ApiKey::alter_isr, ApiKey::alter_isr, ApiKey::member_heartbeat});
  const bool outward = dice_.one_in(2);
  const int32_t spared = api == ApiKey::fetch && dice_.one_in(2) ? draw_other(victim) : victim;
  std::vector<std::pair<int32_t, int32_t>> links;
  for (int32_t other = 1; other <= cluster_.size(); ++other) {
    if (other != victim && other != spared)
      links.emplace_back(outward ? victim : other, outward ? other : victim);
  }
  return hold(std::move(links), api);
}

// One follower misses the leader's last writes, so the logs differ when the leader goes.
io::Task<> Nemesis::fail_over_unevenly(int32_t victim) {
  const metadata::Partition state = cluster_.state(kLastingTopic, dice_.between(0, plan_.partitions - 1));
  const int32_t leader = state.leader.valid() ? state.leader.value : victim;
  const int32_t follower = dice_.one_of(state.replicas).value;
  if (follower != leader) tasks_.spawn(hold({{leader, follower}}, ApiKey::fetch));
  workload_.excite();
  co_await io::sleep(dice_.up_to(12 * plan_.latency));
  co_await (this->*dice_.one_of({&Nemesis::kill, &Nemesis::cut_power, &Nemesis::isolate, &Nemesis::pause}))(
      leader);
}

io::Task<> Nemesis::reset_connections(int32_t victim) {
  count(Event::reset);
  log::info("nemesis: reset connections of {}", victim);
  for (int32_t other = Cluster::kClients; other <= cluster_.size(); ++other) {
    if (!dice_.one_in(3)) cluster_.drop(victim, other);
  }
  co_return;
}

io::Task<> Nemesis::stop_zookeeper(int32_t /*victim*/) {
  count(Event::zookeeper_fault);
  log::info("nemesis: ZooKeeper goes down");
  cluster_.zookeeper().set_down(true);
  co_await io::sleep(2 * draw_duration());
  log::info("nemesis: ZooKeeper is back");
  cluster_.zookeeper().set_down(false);
}

io::Task<> Nemesis::cut_zookeeper(int32_t victim) {
  count(Event::zookeeper_fault);
  log::info("nemesis: cut {} from ZooKeeper", victim);
  cluster_.zookeeper().set_cut(victim, true);
  co_await io::sleep(2 * draw_duration());
  log::info("nemesis: {} reaches ZooKeeper again", victim);
  cluster_.zookeeper().set_cut(victim, false);
}

io::Task<> Nemesis::break_zookeeper_writes(int32_t /*victim*/) {
  count(Event::zookeeper_fault);
  log::info("nemesis: ZooKeeper lags and loses replies");
  cluster_.zookeeper().behaviour() = {.max_latency = io::Millis(dice_.one_of({2, 100})),
                                      .max_staleness = io::Millis(500),
                                      .broken_writes_per_thousand = 400};
  cluster_.zookeeper().lose_next_reply();
  co_await io::sleep(2 * draw_duration());
  cluster_.zookeeper().behaviour() = {};
}

io::Task<> Nemesis::expire_session(int32_t victim) {
  count(Event::zookeeper_fault);
  log::info("nemesis: expire the session of {}", victim);
  cluster_.zookeeper().expire_session(victim);
  co_return;
}

}  // namespace millrace::sim
