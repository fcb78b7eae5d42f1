#include "sim/cluster/nemesis.h"

#include <algorithm>

namespace millrace::sim {

Nemesis::Nemesis(Workload& workload)
    : workload_(workload), cluster_(workload.cluster), dice_(workload.dice), plan_(workload.plan) {
  draw_mix();
  cluster_.on_committed = [this](const auto& before, const auto& after) { on_committed(before, after); };
  cluster_.world().network().on_request = [this](const SimNetwork::Link& link) { on_request(link); };
  tasks_.spawn(strike_at_random());
  tasks_.spawn(supervise());
}

Nemesis::~Nemesis() {
  log::info("nemesis: healing");
  tasks_.cancel();
  cluster_.on_committed = {};
  cluster_.world().network().on_request = {};
  cluster_.heal();
  cluster_.zookeeper().set_down(false);
  cluster_.zookeeper().behaviour() = {};
  heal_disks();
  for (int32_t id = 1; id <= cluster_.size(); ++id) {
    cluster_.broker(id).cancel_crash();
    if (Process* process = cluster_.broker(id).process()) {
      process->slowest_job = io::Millis(1);
      process->resume();
      process->end_stalls();
    }
  }
}

// Most kinds are left out of any one run, so that the others meet each other often.
void Nemesis::draw_mix() {
  const std::pair<Fault, int32_t> kinds[] = {{&Nemesis::kill, 6},
                                             {&Nemesis::stop, 3},
                                             {&Nemesis::cut_power, 4},
                                             {&Nemesis::wipe, 2},
                                             {&Nemesis::crash_in_disk_work, 3},
                                             {&Nemesis::crash_all, 1},
                                             {&Nemesis::pause, 4},
                                             {&Nemesis::slow_disk, 2},
                                             {&Nemesis::stall_loop, 2},
                                             {&Nemesis::isolate, 5},
                                             {&Nemesis::cut_link, 4},
                                             {&Nemesis::delay_one_api, 6},
                                             {&Nemesis::reset_connections, 2},
                                             {&Nemesis::stop_zookeeper, 1},
                                             {&Nemesis::cut_zookeeper, 2},
                                             {&Nemesis::break_zookeeper_writes, 2},
                                             {&Nemesis::expire_session, 1},
                                             {&Nemesis::fail_over_unevenly, 5},
                                             {&Nemesis::rot_log, 5},
                                             {&Nemesis::rot_every_replica, 3},
                                             {&Nemesis::rot_index, 1},
                                             {&Nemesis::fill_disk, 4},
                                             {&Nemesis::fail_sync, 4},
                                             {&Nemesis::fail_directory, 2},
                                             {&Nemesis::hang_directory, 1}};
  if (plan_.picks_on_disks) {
    mix_ = {&Nemesis::cut_power,         &Nemesis::crash_in_disk_work, &Nemesis::rot_log,
            &Nemesis::rot_every_replica, &Nemesis::rot_index,          &Nemesis::fill_disk,
            &Nemesis::fail_sync,         &Nemesis::fail_directory};
  }
  while (mix_.size() < 8) {
    for (const auto& [fault, weight] : kinds) {
      if (dice_.one_in(3)) mix_.insert(mix_.end(), static_cast<size_t>(weight), fault);
    }
  }
  if (plan_.flushes && dice_.one_in(2)) mix_.insert(mix_.end(), mix_.size() / 4, &Nemesis::crash_all);
  aims_one_in_ = dice_.one_of<uint64_t>({2, 4, 10});
  most_active_ = dice_.one_of<size_t>({2, 3, 3, 5});
}

io::Task<> Nemesis::strike_at_random() {
  const io::Duration pace = plan_.chaos / dice_.one_of({3, 6, 10, 25});
  while (true) {
    co_await io::sleep(dice_.up_to(pace));
    tasks_.spawn(strike(draw_victim(), dice_.up_to(8 * plan_.latency)));
  }
}

// Restarts what has ended, and renews the allowance for lost data.
io::Task<> Nemesis::supervise() {
  while (true) {
    co_await io::sleep(io::Millis(100));
    for (int32_t id = 1; id <= cluster_.size(); ++id) {
      if (!kept_down_.contains(id)) restart(cluster_, id);
    }
    if (lossy_.empty() || !kept_down_.empty() || !cluster_.is_whole() || !all_are_intact()) continue;
    lossy_.clear();
    workload_.sparing_processes = false;
  }
}

void Nemesis::on_committed(const metadata::Image& before, const metadata::Image& after) {
  for (const metadata::TopicChange& change : metadata::changed_topics(before, after)) {
    if (!change.before || !change.after) continue;
    for (size_t index = 0; index < change.before->partitions.size(); ++index) {
      const metadata::Partition& was = change.before->partitions[index];
      const metadata::Partition& is = change.after->partitions[index];
      if (was == is || !is.leader.valid()) continue;
      aim_at(dice_.one_in(3) ? dice_.one_of(is.replicas).value : is.leader.value);
    }
  }
}

void Nemesis::on_request(const SimNetwork::Link& link) {
  if (link.api != static_cast<int16_t>(protocol::ApiKey::alter_isr)) return;
  for (int32_t id = 1; id <= cluster_.size(); ++id) {
    if (host_of(id) == link.from || host_of(id) == link.to) aim_at(id);
  }
}

// It may be called within a broker, so the rest happens on the world's loop.
void Nemesis::aim_at(int32_t victim) {
  cluster_.world().loop().post([this, victim, alive = std::weak_ptr(alive_)] {
    if (alive.expired()) return;
    if (!dice_.one_in(aims_one_in_)) return workload_.excite();
    tasks_.spawn(strike(victim, dice_.up_to(plan_.latency * dice_.one_of({0, 4, 20}) +
                                            io::Millis(dice_.one_of({0, 0, 5, 300})))));
  });
}

io::Task<> Nemesis::strike(int32_t victim, io::Duration delay) {
  if (active_ == most_active_) co_return;
  ++active_;
  workload_.excite();
  if (delay.count() > 0) co_await io::sleep(delay);
  const Fault fault = workload_.sparing_processes
                          ? dice_.one_of({&Nemesis::pause, &Nemesis::isolate, &Nemesis::cut_link,
                                          &Nemesis::reset_connections})
                          : dice_.one_of(mix_);
  co_await (this->*fault)(victim);
  --active_;
}

int32_t Nemesis::draw_victim() {
  const int32_t leader = cluster_.leader(kLastingTopic, dice_.between(0, plan_.partitions - 1));
  const int32_t chosen = dice_.one_of({leader, leader, cluster_.controller(), -1, -1});
  return chosen > 0 ? chosen : workload_.any_broker();
}

int32_t Nemesis::draw_other(int32_t victim) {
  return (victim + dice_.between(0, cluster_.size() - 2)) % cluster_.size() + 1;
}

// Too short to be noticed, about as long as it takes to notice, or longer.
io::Duration Nemesis::draw_duration() {
  const io::Duration session = plan_.session_timeout;
  return dice_.one_of<io::Duration>({dice_.up_to(io::Millis(50)), dice_.up_to(session),
                                     session + dice_.up_to(session / 2), session + dice_.up_to(2 * session)});
}

// The promise's limit: fewer than min ISR replicas lose data before the cluster is whole again.
bool Nemesis::may_lose_data(int32_t victim) {
  if (!lossy_.contains(victim) && std::ssize(lossy_) + 1 >= plan_.min_isr) return false;
  lossy_.insert(victim);
  return true;
}

void restart(Cluster& cluster, int32_t id) {
  Machine& machine = cluster.broker(id);
  if (machine.is_running()) return;
  const std::optional<Error>& error = machine.exit_error();
  if (error && !(cluster.was_ever_unregistered(id) && error->message.contains("unregistered")))
    cluster.violations().add("broker-gave-up", "broker {}: {}", id, error->message);
  if (cluster.is_wanted(id)) machine.start();
}

}  // namespace millrace::sim
