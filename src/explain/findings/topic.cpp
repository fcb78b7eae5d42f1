#include "explain/findings.h"
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

// A busy transactional producer always has one open, so a young one is not worth a word.
constexpr int64_t kNoticeableMs = 1000;
constexpr int64_t kTooLongMs = 10'000;

void find_transactions(const TopicFacts& facts, Findings& findings) {
  const std::optional<int64_t> offset = facts.question.offset;
  std::vector<OpenTransaction> told;
  for (const OpenTransaction& open : facts.transactions) {
    const bool hides_offset = offset && open.first_offset <= *offset;
    if (hides_offset || open.age_ms >= kNoticeableMs || open.standing == OpenTransaction::Standing::hanging)
      told.push_back(open);
  }
  std::ranges::move(blocking_transactions(told, kTooLongMs), std::back_inserter(findings));
}

}  // namespace

Report explain(const TopicFacts& facts) {
  const auto& [topic, partition, offset] = facts.question;
  Findings findings;
  find_replica_trouble(facts, findings);
  if (offset) {
    find_record(facts, findings);
  } else {
    find_overdue_records(facts, findings);
  }
  find_transactions(facts, findings);

  const bool in_sync = std::ranges::all_of(facts.partitions, [](const auto& entry) {
    return entry.second.state.in_sync.size() >= entry.second.state.replicas.size();
  });
  std::string health = partition ? "" : amount(std::ssize(facts.partitions), "partition") + ", ";
  health +=
      fmt::format("every {}replica in sync. {}", in_sync ? "" : "settled ", what_is_kept(facts.cleanup));
  return conclude(partition ? capitalised(named({{topic, *partition}})) : "Topic " + in_quotes(topic), health,
                  findings, facts.unseen);
}

}  // namespace millrace::explain
