#include "explain/findings.h"
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

std::string health_of(const GroupFacts& facts) {
  const auto members = std::ssize(facts.info.members);
  std::string who = members == 0 ? "no members" : amount(members, "member");
  if (facts.partitions.empty()) return who;
  int64_t lag = 0;
  for (const auto& [name, partition] : facts.partitions) {
    const Progress& now = partition.after;
    if (now.committed) lag += std::max<int64_t>(now.extent.end - now.next, 0);
  }
  return fmt::format("{}, {}, {}", who, amount(std::ssize(facts.partitions), "partition"),
                     lag == 0 ? "no lag" : "a lag of " + amount(lag, "record"));
}

}  // namespace

Report explain(const GroupFacts& facts) {
  Findings findings;
  if (facts.coordinator_trouble) {
    findings.push_back(
        {.code = "no_coordinator",
         .text = fmt::format("Its coordinator does not answer, so members can neither join nor commit: {}",
                             ended(*facts.coordinator_trouble)),
         .fix = "Run `millrace explain topic __consumer_offsets`, which holds the groups, and `millrace "
                "explain connection`."});
  } else {
    find_rebalances(facts, findings);
    find_lag(facts, findings);
  }
  return conclude("Group " + in_quotes(facts.info.name), health_of(facts), findings, facts.unseen);
}

}  // namespace millrace::explain
