#include "http/health.h"

#include "broker/broker.h"
#include "io/signal.h"

namespace millrace::http {
namespace {

using broker::Broker;

constexpr std::chrono::seconds kTimeForLoops{5};

}  // namespace

// Recovery, and the wait for ZooKeeper, may take any time, and a restart would only begin them again.
io::Task<Verdict> health_of(const Broker& broker) {
  if (broker.stage() != Broker::Stage::serving) co_return Verdict{true, "ok"};
  if (const io::Duration hung = broker.hung_for(); hung > io::Duration()) {
    co_return Verdict{false, fmt::format("a data folder has not answered for {} s",
                                         std::chrono::floor<std::chrono::seconds>(hung).count())};
  }
  const io::Runtime& runtime = broker.node().runtime;
  const io::Instant deadline = runtime.clock.now() + kTimeForLoops;
  std::vector<io::Future<io::Done>> answers;
  answers.reserve(runtime.loops.size());
  for (io::Loop* loop : runtime.loops) answers.push_back(io::run_on(*loop, [] {}));
  for (size_t loop = 0; loop < answers.size(); ++loop) {
    if (!co_await io::within(std::max(deadline - runtime.clock.now(), io::Duration()), answers[loop]))
      co_return Verdict{false, fmt::format("loop {} has not answered for {} s", loop, kTimeForLoops.count())};
  }
  co_return Verdict{true, "ok"};
}

// A broker that has lost the controller still serves, and they would all lose it together.
Verdict readiness_of(const Broker& broker) {
  if (broker.stage() == Broker::Stage::stopping) return {false, "stopping"};
  if (broker.stage() == Broker::Stage::starting) {
    const size_t opened = broker.folders().logs_opened;
    const size_t wanted = broker.folders().logs_wanted;
    if (opened < wanted)
      return {false, fmt::format("starting: recovery has checked {} of {} logs", opened, wanted)};
    return {false, broker.node().config.zookeeper_connect
                       ? "starting: waiting for ZooKeeper and the controller"
                       : "starting"};
  }
  if (!broker.image()->is_live(broker.node().config.node_id))
    return {false, "fenced: the controller does not list this broker"};
  return {true, "ready"};
}

}  // namespace millrace::http
