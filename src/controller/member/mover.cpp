#include "controller/member/mover.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "controller/duties.h"

namespace millrace::controller {
namespace {

using metadata::Duty;

bool has_duty(const metadata::Image& image, Duty duty) {
  return std::ranges::any_of(image.duties(), [&](const auto& entry) { return entry.second == duty; });
}

}  // namespace

Mover::Premises Mover::Premises::of(const metadata::Image& image) {
  Premises premises{image.duties(), {}};
  for (const auto& [id, broker] : image.brokers()) premises.brokers.push_back(id);
  return premises;
}

Mover::Mover(const Context& context, Applied applied) : context_(context), applied_(std::move(applied)) {
  scope_.spawn(run());
}

io::Task<> Mover::run() {
  while (true) {
    if (context_.image().duties().empty()) {
      plan_.reset();
      uptimes_.clear();
      emptied_in_.clear();
      co_await context_.changes().wait();
      continue;
    }
    const metadata::LogIndex seen = context_.follower.index();
    co_await step();
    // Each step reads every partition, so changes are taken together.
    co_await io::sleep(context_.timing.retry());
    if (context_.follower.index() == seen) co_await context_.changes().wait(context_.timing.heartbeat);
  }
}

io::Task<> Mover::step() {
  const config::BrokerConfig& config = context_.config;
  const bool was_asked = has_duty(context_.image(), Duty::balancing);
  if (!config.auto_replica_balance_enable && !was_asked && has_duty(context_.image(), Duty::newcomer)) {
    co_await conclude(false, [](Draft& draft) {
      if (!has_duty(draft.image(), Duty::balancing))
        end_balance(draft, "new brokers get no share, as auto.replica.balance.enable is false");
    });
    co_return;
  }
  if (unready_newcomers().size() == context_.image().duties().size()) co_return;
  co_await finish_drains();
  if (needs_plan()) co_await make_plan();
  const Replicas unready = unready_newcomers();
  if (!plan_->moves.empty()) co_return co_await begin_some(unready);

  const metadata::Image& image = context_.image();
  if (!plan_->is_empty || !unready.empty() || moves_in_progress(image) > 0) co_return;
  if (!was_asked && !has_duty(image, Duty::newcomer)) co_return;
  co_await conclude(
      was_asked || config.auto_leader_rebalance_enable, [plan = plan_, was_asked](Draft& draft) {
        if (Premises::of(draft.image()) == plan->premises)
          end_balance(draft, was_asked ? "the cluster is balanced" : "the new brokers have their share");
      });
}

// Those that this controller has not seen up for replica.balance.delay.ms without a break.
Replicas Mover::unready_newcomers() {
  const metadata::Image& image = context_.image();
  std::map<BrokerId, Uptime> uptimes;
  Replicas unready;
  for (const auto& [id, duty] : image.duties()) {
    if (duty != Duty::newcomer) continue;
    Uptime uptime{image.find_broker(id)->epoch, context_.now()};
    if (const auto known = uptimes_.find(id); known != uptimes_.end() && known->second.epoch == uptime.epoch)
      uptime = known->second;
    if (image.is_eligible(id)) uptimes.emplace(id, uptime);
    const int64_t up_ms = (context_.now() - uptime.since) / io::Millis(1);
    if (!image.is_eligible(id) || up_ms < context_.config.replica_balance_delay_ms) unready.push_back(id);
  }
  uptimes_ = std::move(uptimes);
  return unready;
}

bool Mover::needs_plan() const {
  if (!plan_ || plan_->premises != Premises::of(context_.image())) return true;
  if (plan_->made_in == context_.follower.index()) return false;
  // What is held up must not hide work that has come since.
  if (context_.now() - last_progress_ >= context_.timing.patience()) return true;
  return plan_->moves.empty() && moves_in_progress(context_.image()) == 0;
}

io::Task<> Mover::make_plan() {
  const metadata::View view = context_.follower.view();
  Plan plan{Premises::of(*view.image), view.position.index};
  plan.moves =
      co_await io::run_on(context_.runtime.pool, [image = view.image] { return plan_duties(*image); });
  plan.is_empty = plan.moves.empty();
  if (!plan.is_empty && (!plan_ || plan_->premises != plan.premises))
    log::info("planned moves between brokers (partitions: {})", plan.moves.size());
  plan_ = std::make_shared<Plan>(std::move(plan));
  last_progress_ = context_.now();
}

io::Task<> Mover::begin_some(Replicas unready) {
  const Result<bool> begun = co_await context_.sequencer.decide([&config = context_.config, plan = plan_,
                                                                 unready = std::move(unready)](Draft& draft) {
    return Premises::of(draft.image()) == plan->premises && begin_moves(draft, config, plan->moves, unready);
  });
  if (begun && *begun) last_progress_ = context_.now();
  if (begun) co_return;
  // The moves that were taken off it may not have begun.
  plan_.reset();
  co_await io::sleep(context_.timing.heartbeat);
}

// A broker that runs first learns that it is empty, and so deletes its logs.
io::Task<> Mover::finish_drains() {
  std::map<BrokerId, metadata::LogIndex> emptied_in;
  Replicas ready;
  for (const auto& [id, duty] : context_.image().duties()) {
    if (duty != Duty::draining || replicas_on(context_.image(), id) > 0) continue;
    const metadata::LogIndex index = emptied_in_.try_emplace(id, context_.follower.index()).first->second;
    emptied_in.emplace(id, index);
    if (!context_.image().is_live(id) || applied_(id) >= index) ready.push_back(id);
  }
  emptied_in_ = std::move(emptied_in);
  if (ready.empty()) co_return;
  co_await conclude(context_.config.auto_leader_rebalance_enable, [ready](Draft& draft) {
    for (const BrokerId id : ready) finish_drain(draft, id);
  });
}

// The leaders go first, so that whoever sees the end sees them in place. What fails is tried by the next
// step.
template <typename Finish>
io::Task<> Mover::conclude(bool moves_leaders, Finish finish) {
  const Result<bool> decided =
      co_await context_.sequencer.decide([&context = context_, moves_leaders, finish](Draft& draft) {
        const ReplicaHealth& health = context.sequencer.positions().health();
        if (!moves_leaders || rebalance_leaders(draft, context.config, health) == Progress::done)
          finish(draft);
        return true;
      });
  if (!decided) co_await io::sleep(context_.timing.heartbeat);
}

}  // namespace millrace::controller
