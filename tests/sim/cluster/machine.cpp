#include "sim/cluster/machine.h"

#include "broker/broker.h"
#include "config/load.h"
#include "sim/cluster/client.h"
#include "sim/cluster/inspector.h"

namespace millrace::sim {

// What a process owns.
struct Machine::Life {
  Life(Process& host, const config::BrokerConfig& config, const Surroundings& around)
      : process(host),
        broker(host.runtime(), config),
        inspector(broker, around.disk, around.invariants, around.violations) {}

  void ask_to_stop() {
    if (std::exchange(stopping, true)) return;
    broker.interrupt();
    if (stop_signal) stop_signal->set({});
  }

  Process& process;
  broker::Broker broker;
  Inspector inspector;
  bool started = false;
  bool stopping = false;
  std::optional<io::Promise<io::Done>> stop_signal;
  io::Scope tasks;
};

Machine::Machine(Surroundings surroundings, int32_t id, size_t loops, size_t log_dirs,
                 std::vector<std::string> common_settings)
    : settings{fmt::format("broker.id={}", id), fmt::format("broker.rack=r{}", id),
               fmt::format("listeners=PLAINTEXT://{}:{}", host_of(id), kBrokerPort),
               "zookeeper.connect=zookeeper:2181"},
      around_(surroundings),
      id_(id),
      loops_(loops) {
  for (size_t number = 1; number <= log_dirs; ++number) {
    disk().volume(
        log_dirs_.emplace_back(number == 1 ? kDataFolder : fmt::format("{}{}", kDataFolder, number)));
  }
  settings.push_back(fmt::format("log.dirs={}", fmt::join(log_dirs_, ",")));
  disk().block_while = [this](const std::function<bool()>& condition) {
    if (life_ && Process::running_host() == host_of(id_.value)) life_->process.block_while(condition);
  };
  settings.insert(settings.end(), common_settings.begin(), common_settings.end());
  disk().fault = [this](SimDisk::Operation operation, const std::string& path) {
    const std::optional<Errc> crashed = on_disk_operation(operation);
    return crashed || !fault || Process::running_host().empty() ? crashed : fault(operation, path);
  };
}

Machine::~Machine() {
  kill();
  disk().fault = {};
  disk().block_while = [](const std::function<bool()>&) {};
}

bool Machine::is_serving() const {
  return life_ && life_->started && !life_->stopping && !life_->process.frozen();
}
Process* Machine::process() { return life_ ? &life_->process : nullptr; }
const broker::Broker* Machine::broker() const { return life_ ? &life_->broker : nullptr; }
metadata::ImagePtr Machine::image() const { return life_ ? life_->broker.image() : nullptr; }

void Machine::start() {
  if (life_) return;
  exit_error_.reset();
  if (shelved) return;
  const Result<config::Loaded> loaded = config::load({.overrides = settings});
  if (!loaded) return around_.violations.add("bad-settings", "{}", loaded.error().message);
  around_.world.network().set_power(host_of(id_.value), true);
  Process& process =
      *processes_.emplace_back(std::make_unique<Process>(around_.world, host_of(id_.value), disk(), loops_));
  process.runtime().zookeeper = &around_.connector;
  life_ = std::make_unique<Life>(process, loaded->config, around_);
  process.may_block = [this] { return disk().has_hung_volume(); };
  process.after_callback = [this](size_t loop) { life_->inspector.inspect(loop); };
  process.runtime().control.post([this] { life_->tasks.spawn(live(*life_)); });
}

io::Task<> Machine::live(Life& life) {
  log::info("starting");
  const Result<> started = co_await life.broker.start();
  if (life.process.frozen()) co_return;
  if (!started && !life.stopping) exit_error_ = started.error();
  if (started && !life.stopping) {
    log::info("serving");
    life.started = true;
    io::Scope watching;
    watching.spawn(exit_on_failure(life));
    if (!life.stopping) co_await life.stop_signal.emplace().future();
  }
  life.stopping = true;
  const bool clean = co_await life.broker.stop();
  log::info("stopped{}{}", clean ? "" : " uncleanly", exit_error_ ? ": " + exit_error_->message : "");
  life.process.freeze();
  around_.world.loop().post([this, process = &life.process] {
    if (this->process() == process) end();
  });
}

io::Task<> Machine::exit_on_failure(Life& life) {
  Error error = co_await life.broker.failure();
  if (!life.stopping && !life.process.frozen()) exit_error_ = std::move(error);
  life.ask_to_stop();
}

void Machine::stop() {
  if (life_) life_->process.runtime().control.post([this] { life_->ask_to_stop(); });
}

void Machine::kill() {
  if (!life_) return;
  around_.zookeeper.crash(id_.value);
  end();
}

void Machine::end() {
  fuse_.reset();
  life_->process.end([this] { life_.reset(); });
}

void Machine::lose_power() {
  around_.world.network().set_power(host_of(id_.value), false);
  kill();
  disk().lose_power();
}

void Machine::wipe() {
  for (const std::string& log_dir : log_dirs_) wipe(log_dir);
}

void Machine::wipe(const std::string& log_dir) {
  kill();
  disk().volume(log_dir) = {};
  MILLRACE_CHECK(disk().remove(log_dir) && disk().sync_folder("/"));
}

void Machine::crash_in_disk_work(Crash crash, uint64_t changes) {
  if (life_) fuse_ = {crash, changes};
}

// The callback that is running cannot be cut short, so all that it goes on to do fails.
std::optional<Errc> Machine::on_disk_operation(SimDisk::Operation operation) {
  if (Process::running_host().empty() || !life_) return std::nullopt;
  if (life_->process.frozen())
    return operation == SimDisk::Operation::read ? std::nullopt : std::optional(Errc::io_failure);
  if (!fuse_ || operation == SimDisk::Operation::read || operation == SimDisk::Operation::open)
    return std::nullopt;
  if (fuse_->changes-- > 0) return std::nullopt;
  ++around_.invariants.counts[Event::crash_in_disk_work];
  log::info("crashing in disk work");
  life_->process.freeze();
  around_.zookeeper.crash(id_.value);
  around_.world.loop().post([this, crash = fuse_->crash, process = &life_->process] {
    if (this->process() == process) crash == Crash::kill ? kill() : lose_power();
  });
  return Errc::io_failure;
}

}  // namespace millrace::sim
