// Why a group rebalances, and who holds it up.
#include <ranges>

#include "explain/findings/parts.h"
#include "protocol/rebalance_kind.h"

namespace millrace::explain {
namespace {

using protocol::RebalanceKind;
using Rebalance = protocol::DescribeRebalancesResponse::Rebalance;

constexpr int64_t kRecentMs = 600'000;
// Members hear of a rebalance at their next heartbeat, every 3 or 5 seconds by default.
constexpr int64_t kLongWaitMs = 10'000;

constexpr std::string_view kPollSooner =
    "A member takes part in a rebalance only when it polls. Make it poll sooner: lower max.poll.records, or "
    "move slow work out of the poll loop and the rebalance callbacks.";

bool is(const Rebalance& rebalance, RebalanceKind kind) { return rebalance.kind == std::to_underlying(kind); }

// Such a member leaves by itself, and only its own reason tells that from a shutdown.
bool polled_too_late(const Rebalance& rebalance) {
  return is(rebalance, RebalanceKind::left) &&
         (rebalance.event.contains("poll timeout") || rebalance.event.contains("max.poll.interval.ms"));
}

struct Pattern {
  std::string_view code;
  bool (*matches)(const Rebalance&);
  int64_t least;  // So many recent rebalances of this sort are a problem.
  std::string_view what;
  std::string_view fix;
};

constexpr Pattern kPatterns[] = {
    {"member_silent", [](const Rebalance& each) { return is(each, RebalanceKind::silent); }, 1,
     "a member stopped sending heartbeats",
     "See whether its process crashed, froze or lost the network. Close consumers when they stop. If such "
     "pauses "
     "are normal, raise session.timeout.ms, or in the consumer protocol the group's "
     "consumer.session.timeout.ms."},
    {"member_slow",
     [](const Rebalance& each) { return is(each, RebalanceKind::slow) || polled_too_late(each); }, 1,
     "a member took too long between polls",
     "Lower max.poll.records, or raise max.poll.interval.ms above the time that one poll's records take."},
    {"members_churn",
     [](const Rebalance& each) { return is(each, RebalanceKind::left) && !polled_too_late(each); }, 3,
     "a member left",
     "Unless this was a deployment, look for a consumer that restarts, is made anew for each task, or "
     "overruns "
     "max.poll.interval.ms. With a group.instance.id, a member can restart without a rebalance."},
    {"members_resubscribe",
     [](const Rebalance& each) {
       // A cooperative member joins again to hand over what it gave up, which is part of any rebalance.
       return is(each, RebalanceKind::asked) && !each.event.contains("revoke");
     },
     4, "a member asked for it",
     "Unless members were just started, make sure that each subscribes once, and that no pattern matches "
     "topics "
     "that come and go."},
};

std::string cause_of(const GroupInfo& group, const Rebalance& rebalance) {
  if (rebalance.member_id.empty()) return rebalance.event;
  return fmt::format("{} {}", member_called(group, rebalance.member_id), rebalance.event);
}

std::string story_of(const GroupInfo& group, const Rebalance& rebalance) {
  std::string story =
      fmt::format("It rebalanced {} ago, because {}.", span(rebalance.age_ms), cause_of(group, rebalance));
  if (rebalance.held_by.empty()) return story;
  return fmt::format("{} That took {}, of which it waited {} for {}.", story, span(rebalance.took_ms),
                     span(rebalance.held_for_ms), member_called(group, rebalance.held_by));
}

Finding under_way(const GroupFacts& facts) {
  Finding finding{.code = "rebalancing",
                  .text = fmt::format("It is rebalancing (state {}).", facts.info.state),
                  .fix = "Look again in a few seconds."};
  if (!facts.rebalances) return finding;
  if (const auto& running = facts.rebalances->running) {
    finding.text = fmt::format("It has been rebalancing for {}, because {}.", span(running->took_ms),
                               cause_of(facts.info, *running));
  }
  std::vector<std::string> awaited;
  for (const std::string& id : facts.rebalances->awaited) awaited.push_back(member_called(facts.info, id));
  if (awaited.empty()) return finding;
  finding.text += fmt::format(" It is waiting for {}.", listed(awaited));
  finding.fix = fmt::format("If this lasts, restart the member that it waits for. {}", kPollSooner);
  return finding;
}

void find_patterns(const GroupInfo& group, const std::vector<Rebalance>& recent, Findings& findings) {
  for (const Pattern& pattern : kPatterns) {
    const int64_t count = std::ranges::count_if(recent, pattern.matches);
    if (count < pattern.least) continue;
    const Rebalance& last = *std::ranges::find_if(recent | std::views::reverse, pattern.matches);
    findings.push_back({.code = std::string(pattern.code),
                        .text = fmt::format("It rebalanced {} in the last {} because {}. {} ago, {}.",
                                            count == 1 ? "once" : amount(count, "time"), span(kRecentMs),
                                            pattern.what, span(last.age_ms), cause_of(group, last)),
                        .fix = std::string(pattern.fix)});
  }
  const auto slowest = std::ranges::max_element(recent, {}, &Rebalance::held_for_ms);
  if (slowest == recent.end() || slowest->held_for_ms < kLongWaitMs) return;
  findings.push_back({.code = "rebalance_held_up",
                      .text = fmt::format("{} held up a rebalance for {}, {} ago.",
                                          capitalised(member_called(group, slowest->held_by)),
                                          span(slowest->held_for_ms), span(slowest->age_ms)),
                      .fix = fmt::format("{} If it had died, close consumers when they stop.", kPollSooner)});
}

}  // namespace

bool is_rebalancing(const GroupInfo& group) { return !group.members.empty() && group.state != "Stable"; }

void find_rebalances(const GroupFacts& facts, Findings& findings) {
  const size_t known = findings.size();
  if (is_rebalancing(facts.info)) findings.push_back(under_way(facts));
  if (!facts.rebalances || facts.rebalances->finished.empty()) return;

  const std::vector<Rebalance>& finished = facts.rebalances->finished;
  std::vector<Rebalance> told;
  std::ranges::copy_if(finished, std::back_inserter(told),
                       [](const Rebalance& each) { return each.age_ms <= kRecentMs; });
  find_patterns(facts.info, told, findings);
  if (findings.size() == known || told.empty()) told = {finished.back()};
  for (const Rebalance& rebalance : told | std::views::reverse)
    findings.push_back({Severity::note, "rebalanced", story_of(facts.info, rebalance)});
}

}  // namespace millrace::explain
