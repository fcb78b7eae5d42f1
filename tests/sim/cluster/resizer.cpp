#include "protocol/move_kinds.h"
#include "protocol/plan_moves.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {
namespace {

using protocol::MoveAction;
using protocol::MoveGoal;

// Starts the spare broker, and then drains one and brings it back, over and over. It is always the same one,
// so that no request that arrives late can leave fewer brokers than the run began with.
class Resizer {
 public:
  explicit Resizer(Workload& workload)
      : workload_(workload),
        cluster_(workload.cluster),
        dice_(workload.dice),
        spare_(cluster_.size()),
        leaver_(dice_.one_in(3) ? spare_ : workload.any_broker()),
        client_(cluster_.client_network(), std::chrono::seconds(2)) {}

  io::Task<> run() {
    co_await pause();
    log::info("resizer: broker {} joins", spare_);
    cluster_.broker(spare_).shelved = false;
    while (!workload_.finishing()) {
      co_await pause();
      if (cluster_.image().find_retirement(BrokerId(leaver_)) != nullptr) {
        co_await bring_back();
      } else if (cluster_.image().is_draining(BrokerId(leaver_))) {
        if (dice_.one_in(6)) co_await cancel_drain();
      } else if (dice_.one_in(4)) {
        co_await ask(MoveGoal::balance, dice_.one_in(4) ? MoveAction::cancel : MoveAction::start);
      } else if (std::cmp_equal(cluster_.image().staying_brokers(), cluster_.size()) && dice_.one_in(2)) {
        co_await drain();
      }
    }
    // It may hold the only copy of something.
    cluster_.broker(leaver_).shelved = false;
  }

 private:
  io::Task<> pause() { co_await io::sleep(dice_.up_to(workload_.plan.chaos / 8)); }

  io::Task<> drain() {
    co_await ask(MoveGoal::drain, MoveAction::start);
    if (!cluster_.image().is_draining(BrokerId(leaver_)) || !dice_.one_in(3)) co_return;
    if (workload_.sparing_processes) co_return;
    log::info("resizer: broker {} dies, and stays down", leaver_);
    cluster_.broker(leaver_).kill();
    cluster_.broker(leaver_).shelved = true;
  }

  io::Task<> cancel_drain() {
    cluster_.broker(leaver_).shelved = false;
    return ask(MoveGoal::drain, MoveAction::cancel);
  }

  io::Task<> bring_back() {
    if (dice_.one_in(2)) co_return co_await cancel_drain();
    Machine& machine = cluster_.broker(leaver_);
    // One that runs may be registering anew, and so be trusted with data at any moment.
    if (machine.is_running() || machine.disk().has_hung_volume()) co_return;
    log::info("resizer: broker {} comes back empty", leaver_);
    machine.shelved = false;
    machine.wipe();
    machine.start();
  }

  io::Task<> ask(MoveGoal goal, MoveAction action) {
    log::info("resizer: {} {}", action == MoveAction::start ? "start" : "cancel",
              goal == MoveGoal::drain ? fmt::format("the drain of {}", leaver_) : "a balance");
    const protocol::PlanMovesRequest request{std::to_underlying(goal), std::to_underlying(action), leaver_};
    co_await client_.call(workload_.any_broker(), request, 0);
    workload_.excite();
  }

  Workload& workload_;
  Cluster& cluster_;
  Dice& dice_;
  const int32_t spare_;
  const int32_t leaver_;
  Client client_;
};

}  // namespace

io::Task<> resize(Workload& workload) {
  Resizer resizer(workload);
  co_await resizer.run();
}

}  // namespace millrace::sim
