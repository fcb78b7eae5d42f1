#include "cli/cluster_moves.h"

#include <algorithm>

#include "cli/inner_admin.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/progress.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "client/admin/moves.h"
#include "protocol/move_kinds.h"

namespace millrace::cli {
namespace {

using protocol::BrokerStanding;
using protocol::MoveAction;
using protocol::MoveGoal;
using Report = protocol::PlanMovesResponse;

struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  int32_t broker = -1;
  bool cancel = false;
  bool no_wait = false;
};

std::string bar(int64_t done, int64_t total) {
  constexpr int64_t kWidth = 30;
  const int64_t filled = kWidth * done / std::max<int64_t>(total, 1);
  return fmt::format("[{:#<{}}{:.<{}}] {} of {}", "", filled, "", kWidth - filled, done,
                     kit::counted(total, "partition"));
}

// The requests about one goal.
class Errand {
 public:
  Errand(const kit::ClientFlags& flags, protocol::PlanMovesRequest request, bool answered = false)
      : admin_(flags), request_(std::move(request)), answered_(answered) {}

  // A cluster that has answered once gets the time to replace its controller.
  Report ask(MoveAction action, io::Millis pause = {}) {
    request_.action = std::to_underlying(action);
    return admin_.call<Report>(std::exchange(answered_, true), client::admin::plan_moves, request_, pause);
  }

  // Until the goal is reached or given up.
  Report follow(Report report) {
    kit::Progress progress;
    std::string obstacle;
    for (int32_t total = 0; report.under_way; report = watch()) {
      total = std::max(total, report.remaining);
      if (std::exchange(obstacle, report.obstacle) != report.obstacle && !obstacle.empty())
        kit::note(fmt::format("Waiting, as {}.", obstacle));
      progress.show(bar(total - report.remaining, total));
    }
    return report;
  }

 private:
  Report watch() {
    constexpr io::Millis kPause(250);
    try {
      return ask(MoveAction::watch, kPause);
    } catch (const ClientError&) {
      kit::note("Lost sight of the moves. They go on; run the command again to watch them.");
      throw;
    }
  }

  InnerAdmin admin_;
  protocol::PlanMovesRequest request_;
  bool answered_;
};

const Report::Broker* find_broker(const Report& report, int32_t id) {
  const auto found = std::ranges::find(report.brokers, id, &Report::Broker::broker_id);
  return found != report.brokers.end() ? &*found : nullptr;
}

std::string state_of(const Report::Broker& broker) {
  const auto standing = static_cast<BrokerStanding>(broker.standing);
  const std::string life = broker.live ? "live" : "down";
  if (standing == BrokerStanding::draining) return life + ",draining";
  return standing == BrokerStanding::newcomer ? life + ",new" : life;
}

void print_brokers(const Report& report) {
  const auto change = [](int32_t now, int32_t after) {
    return now == after ? std::to_string(now) : fmt::format("{} -> {}", now, after);
  };
  kit::Table table({"BROKER", "STATE", "RACK", "REPLICAS", "PREFERRED-LEADERS"});
  for (const Report::Broker& broker : report.brokers) {
    table.add({std::to_string(broker.broker_id), state_of(broker), broker.rack.value_or(""),
               change(broker.replicas, broker.replicas_after),
               change(broker.preferred_leaders, broker.preferred_leaders_after)});
  }
  table.print();
}

void print_moves(const Report& report) {
  if (report.topics.empty()) return;
  kit::Table table({"TOPIC", "PARTITION", "FROM", "TO"});
  for (const auto& [name, moves] : report.topics) {
    for (const auto& [index, from, to] : moves) {
      table.add({name, std::to_string(index), fmt::to_string(fmt::join(from, ",")),
                 fmt::to_string(fmt::join(to, ","))});
    }
  }
  table.print();
  kit::say("");
}

// "copy 3 replicas and change 2 preferred leaders"
std::string work_of(const Report& plan) {
  int64_t copies = 0;
  int64_t leaders = 0;
  for (const Report::Topic& topic : plan.topics) {
    for (const Report::Move& move : topic.moves) {
      copies +=
          std::ranges::count_if(move.to, [&](int32_t id) { return std::ranges::count(move.from, id) == 0; });
      leaders += !move.to.empty() && !move.from.empty() && move.to.front() != move.from.front() ? 1 : 0;
    }
  }
  return fmt::format("copy {} and change {}", kit::counted(copies, "replica"),
                     kit::counted(leaders, "preferred leader"));
}

kit::JsonObject to_json(std::string_view state, const Report& plan, const Report& last) {
  kit::JsonArray moves;
  for (const auto& [name, partitions] : plan.topics) {
    for (const auto& [index, from, to] : partitions) {
      moves.push_back(kit::JsonObject{{"topic", name},
                                      {"partition", index},
                                      {"from", kit::JsonArray(from.begin(), from.end())},
                                      {"to", kit::JsonArray(to.begin(), to.end())}});
    }
  }
  kit::JsonArray brokers;
  for (const Report::Broker& broker : last.brokers) {
    const auto standing = static_cast<BrokerStanding>(broker.standing);
    brokers.push_back(kit::JsonObject{{"broker", broker.broker_id},
                                      {"live", broker.live},
                                      {"draining", standing == BrokerStanding::draining},
                                      {"new", standing == BrokerStanding::newcomer},
                                      {"rack", kit::or_null(broker.rack)},
                                      {"replicas", broker.replicas},
                                      {"replicas_after", broker.replicas_after},
                                      {"preferred_leaders", broker.preferred_leaders},
                                      {"preferred_leaders_after", broker.preferred_leaders_after}});
  }
  return {{"state", std::string(state)},
          {"remaining", last.remaining},
          {"moves", std::move(moves)},
          {"brokers", std::move(brokers)}};
}

// Ends a command: with JSON, or else with `line`.
int conclude(const Options& options, std::string_view state, const Report& plan, const Report& last,
             std::string_view line) {
  options.client.json ? kit::print_json(to_json(state, plan, last)) : kit::say(line);
  return kit::kSuccess;
}

int cancel(const Options& options, Errand& errand, std::string_view done, std::string_view needless) {
  if (options.consent.dry_run) throw kit::UsageError("--cancel has no dry run");
  const Report report = errand.ask(MoveAction::cancel);
  return conclude(options, report.under_way ? "cancelled" : "unchanged", {}, report,
                  report.under_way ? done : needless);
}

void show_plan(const Options& options, const Report& plan) {
  if (options.client.json) return;
  if (options.consent.dry_run) print_moves(plan);
  print_brokers(plan);
  kit::say("");
}

int balance(const Options& options) {
  Errand errand(options.client, {.goal = std::to_underlying(MoveGoal::balance)});
  if (options.cancel) {
    return cancel(options, errand, "Cancelled the balance. Moves that have begun will finish.",
                  "No balance is under way.");
  }
  const Report plan = errand.ask(MoveAction::show);
  show_plan(options, plan);
  if (options.consent.dry_run) {
    return conclude(
        options, "planned", plan, plan,
        plan.remaining == 0 ? "The cluster is balanced." : fmt::format("Would {}.", work_of(plan)));
  }
  const Report started = errand.ask(MoveAction::start);
  if (options.no_wait) return conclude(options, "started", plan, started, "Began to balance the cluster.");
  if (!options.client.json && !plan.topics.empty())
    kit::note(fmt::format("Going to {}. Ctrl-C ends only the watching; --cancel stops it.", work_of(plan)));
  errand.follow(started);
  // It also ends when it is cancelled.
  const Report last = errand.ask(MoveAction::show);
  if (!last.topics.empty())
    throw std::runtime_error("moves are left: the balance was cancelled, or the cluster has changed since");
  return conclude(options, "balanced", plan, last, "The cluster is balanced.");
}

int drain(const Options& options) {
  const int32_t id = options.broker;
  if (id < 0) throw kit::UsageError("a broker's id is 0 or more");
  Errand errand(options.client, {.goal = std::to_underlying(MoveGoal::drain), .broker_id = id});
  if (options.cancel) {
    return cancel(options, errand,
                  fmt::format("Cancelled the drain. Broker {} may run and take replicas.", id),
                  fmt::format("Broker {} is not being drained.", id));
  }
  const Report plan = errand.ask(MoveAction::show);
  if (find_broker(plan, id) == nullptr)
    return conclude(options, "unregistered", {}, plan, fmt::format("Broker {} is unregistered already.", id));
  show_plan(options, plan);
  const std::string work = fmt::format("{}, then unregister broker {}", work_of(plan), id);
  // One that is under way is only watched.
  if (plan.under_way ? options.consent.dry_run
                     : !options.consent.given(fmt::format("This will {}. Go on?", work)))
    return conclude(options, "planned", plan, plan, fmt::format("Would {}.", work));
  const Report started = plan.under_way ? plan : errand.ask(MoveAction::start);
  if (options.no_wait)
    return conclude(options, "started", plan, started, fmt::format("Draining broker {}.", id));
  if (!options.client.json)
    kit::note(fmt::format("Draining broker {}. Ctrl-C ends only the watching; --cancel stops it.", id));
  const Report last = errand.follow(started);
  if (find_broker(last, id) != nullptr)
    throw std::runtime_error(fmt::format("broker {} is still registered: the drain was cancelled", id));
  return conclude(options, "unregistered", plan, last,
                  fmt::format("Drained and unregistered broker {}.", id));
}

protocol::PlanMovesRequest factor_request(const std::string& topic, int16_t factor) {
  return {
      .goal = std::to_underlying(MoveGoal::replication_factor), .topic = topic, .replication_factor = factor};
}

}  // namespace

void add_move_commands(kit::Command& cluster) {
  auto& options = cluster.keep<Options>();
  const auto add_shared = [&](kit::Command& command, const char* cancel_help) {
    command.flag("--no-wait", options.no_wait, "Start it, and do not watch");
    command.flag("--cancel", options.cancel, cancel_help);
    kit::add_client_flags(command, options.client);
  };
  kit::Command& balancing = cluster.subcommand("balance", "Even out replicas and leaders over the brokers");
  balancing.flag("--dry-run", options.consent.dry_run, "Only show the plan");
  add_shared(balancing, "Begin no further moves, for a new broker either");
  balancing.runs([&options] { return balance(options); });

  kit::Command& draining = cluster.subcommand("drain", "Move a broker's replicas away, and unregister it");
  draining.option("broker", options.broker, "Its id; it may be dead").required().shown_as("ID");
  kit::add_consent_flags(draining, options.consent);
  add_shared(draining, "Stop draining it, or let it start again once drained");
  draining.footer("A drained broker that still runs stops by itself.");
  draining.runs([&options] { return drain(options); });
}

void check_replication_factor(const kit::ClientFlags& flags, const std::string& topic, int16_t factor) {
  Errand(flags, factor_request(topic, factor)).ask(MoveAction::watch);
}

std::string change_replication_factor(const kit::ClientFlags& flags, const std::string& topic, int16_t factor,
                                      bool waits) {
  Errand errand(flags, factor_request(topic, factor), /*answered=*/true);
  const std::string what =
      fmt::format("{} {}", client::topic_subject(topic), kit::counted(factor, "replica"));
  const Report started = errand.ask(MoveAction::start);
  if (!waits && started.under_way) return fmt::format("Began to give {}.", what);
  if (errand.follow(started).remaining > 0)
    throw std::runtime_error("the reassignment was cancelled before it finished");
  return fmt::format("Gave {}.", what);
}

}  // namespace millrace::cli
