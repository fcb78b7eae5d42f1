#include "controller/member/warden.h"

#include <algorithm>

#include "base/log.h"
#include "controller/brokers.h"
#include "controller/reconcile.h"

namespace millrace::controller {
namespace {

// A dying process closes its sockets one by one, so its port may outlive its connection for a moment.
constexpr int kProbesAfterClose = 10;
constexpr std::chrono::minutes kWarningInterval{5};

}  // namespace

Warden::Warden(const Context& context, BrokerId deposed, metadata::BrokerEpoch deposed_epoch)
    : context_(context),
      liveness_(context.timing, context.now()),
      last_peer_heard_(context.now()),
      next_warning_(context.now() + context.timing.patience()),
      mover_(context, [this](BrokerId broker) { return sessions_[broker].applied; }) {
  // Otherwise the time that it took to replace it and a fresh timer would add up.
  if (deposed.valid()) fence(deposed, deposed_epoch, "it was the controller, and could not be reached");
  context_.sequencer.reconcile_soon();
  scope_.spawn(patrol());
  if (context_.config.auto_leader_rebalance_enable) scope_.spawn(rebalance());
}

Warden::Session& Warden::session_of(BrokerId broker, metadata::BrokerEpoch epoch) {
  Session& session = sessions_[broker];
  if (session.epoch != epoch) session = {.epoch = epoch};
  return session;
}

void Warden::on_heartbeat(const metadata::Broker& broker, const Beat& beat) {
  if (broker.id != context_.self()) last_peer_heard_ = context_.now();
  liveness_.heard(broker.id, beat.stuck_for, context_.now());
  Session& session = session_of(broker.id, broker.epoch);
  session.applied = beat.applied;
  if (!broker.fenced) {
    session.catch_up_to = {};
    if (beat.stopping) see_out(broker, session);
    return;
  }
  if (!session.catch_up_to.valid()) session.catch_up_to = context_.follower.index();
  if (beat.applied >= session.catch_up_to && !beat.stopping && !liveness_.is_stuck(beat.stuck_for)) {
    change(broker.id, broker.epoch, unfence_broker, {});
  }
}

// It stays until the others know of its successors, so that none sends a client back to it.
void Warden::see_out(const metadata::Broker& broker, Session& session) {
  if (!broker.stopping) return change(broker.id, broker.epoch, begin_shutdown, {});
  if (!session.handed_over_in.valid()) {
    if (!has_handed_over(context_.image(), broker.id)) return;
    session.handed_over_in = context_.follower.index();
    session.handed_over_at = context_.now();
  }
  const bool all_know = std::ranges::all_of(context_.image().brokers(), [&](const auto& entry) {
    const auto other = sessions_.find(entry.first);
    return entry.second.fenced ||
           (other != sessions_.end() && other->second.applied >= session.handed_over_in);
  });
  if (all_know || context_.now() - session.handed_over_at >= 2 * context_.timing.overdue()) {
    change(broker.id, broker.epoch, fence_broker, {});
  }
}

void Warden::fence(BrokerId broker, metadata::BrokerEpoch epoch, std::string_view why) {
  const metadata::Broker* registered = context_.image().find_broker(broker);
  if (registered == nullptr || registered->fenced || registered->epoch != epoch) return;
  change(broker, epoch, fence_broker, fmt::format("broker {} is gone: {}", broker, why));
}

void Warden::change(BrokerId broker, metadata::BrokerEpoch epoch, Decision decision, std::string event) {
  if (changing_.insert(broker).second) scope_.spawn(commit_change(broker, epoch, decision, std::move(event)));
}

// What fails is asked for again by the next heartbeat or inspection.
io::Task<> Warden::commit_change(BrokerId broker, metadata::BrokerEpoch epoch, Decision decision,
                                 std::string event) {
  const auto done = co_await context_.sequencer.decide(
      [=](Draft& draft) { return decision(draft, broker, epoch); }, Sequencer::Priority::urgent);
  if (done && *done && !event.empty()) log::warn("{}", event);
  changing_.erase(broker);
}

io::Task<> Warden::patrol() {
  while (true) {
    inspect();
    for (const BrokerId broker : liveness_.overdue(context_.now())) {
      // Its own broker needs no probe, unless that is still registered as the single node that it was.
      const bool own = broker == context_.self() && context_.address_of(broker);
      if (!own && !probing_.contains(broker)) scope_.spawn(probe(broker, 1));
    }
    warn_of_internal_topics();
    co_await context_.changes().wait(context_.timing.heartbeat);
  }
}

void Warden::inspect() {
  std::vector<BrokerId> unfenced;
  for (const auto& [id, broker] : context_.image().brokers()) {
    if (!broker.fenced) unfenced.push_back(id);
  }
  liveness_.watch(unfenced, context_.now());
  liveness_.set_store_reachable(context_.follower.reads_store(), context_.now());
  for (const auto& [broker, cause] : liveness_.tick(context_.now())) {
    fence(broker, context_.image().find_broker(broker)->epoch, describe(cause));
  }
}

void Warden::on_heartbeats_ended(BrokerId broker) {
  if (context_.image().find_broker(broker) != nullptr) scope_.spawn(probe(broker, kProbesAfterClose));
}

io::Task<> Warden::probe(BrokerId broker, int attempts) {
  probing_.insert(broker);
  const io::Instant asked = context_.now();
  for (; attempts > 0 && !liveness_.heard_since(broker, asked); --attempts) {
    const std::optional<io::Address> address = context_.address_of(broker);
    bool refused = !address;
    if (address) {
      const auto stream = co_await context_.runtime.network.connect(*address, context_.timing.overdue());
      refused = !stream && stream.error().code == Errc::connection_refused;
    }
    if (refused) {
      liveness_.refused(broker, asked);
      inspect();
    }
    co_await io::sleep(context_.timing.retry());
  }
  probing_.erase(broker);
}

bool Warden::in_touch() const {
  return !invites_takeover() || context_.now() - last_peer_heard_ <= context_.timing.overdue();
}

bool Warden::is_newest_isr_request(BrokerId broker, metadata::BrokerEpoch epoch, int64_t sequence) {
  Session& session = session_of(broker, epoch);
  if (sequence <= session.isr_sequence) return false;
  session.isr_sequence = sequence;
  return true;
}

io::Task<> Warden::rebalance() {
  while (true) {
    co_await io::sleep(std::chrono::seconds(context_.config.leader_imbalance_check_interval_seconds));
    for (Result<Progress> progress = Progress::more; progress && *progress == Progress::more;) {
      progress = co_await context_.sequencer.decide([&context = context_](Draft& draft) {
        return rebalance_leaders(draft, context.config, context.sequencer.positions().health());
      });
    }
  }
}

void Warden::warn_of_internal_topics() {
  if (context_.now() < next_warning_) return;
  const std::optional<std::string> warning = internal_topics_warning(context_.image(), context_.config);
  if (warning) log::warn("{}", *warning);
  next_warning_ = context_.now() + (warning ? kWarningInterval : context_.timing.patience());
}

}  // namespace millrace::controller
