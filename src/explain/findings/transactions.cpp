// Which transaction keeps readers waiting, and how to end it.
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

using Standing = OpenTransaction::Standing;

// `open` is one of `partitions`.
Finding finding_for(const OpenTransaction& open, const std::vector<TopicPartition>& partitions) {
  const bool is_alone = partitions.size() == 1;
  const std::string effect =
      fmt::format("Consumers with isolation.level=read_committed cannot pass it in {}{}.", named(partitions),
                  is_alone ? fmt::format(", where it begins at offset {}", open.first_offset) : "");
  const std::string id = in_quotes(open.id);
  Finding finding{.code = "open_transaction", .partitions = partitions};
  switch (open.standing) {
    case Standing::running:
      finding.text = fmt::format("The transaction of {} (producer {}) has been open for {}. {}", id,
                                 open.producer_id, span(open.age_ms), effect);
      finding.fix = fmt::format(
          "Have that producer commit or abort. If it has died, start another with transactional.id {}, which "
          "aborts it at once. Otherwise its timeout aborts it in {}.",
          id, span(std::max<int64_t>(open.timeout_ms - open.age_ms, 0)));
      break;
    case Standing::ending:
      finding.text =
          fmt::format("The transaction of {} (producer {}) is decided, but its marker is not yet written. {}",
                      id, open.producer_id, effect);
      finding.fix =
          "It ends by itself once the partition has enough replicas in sync. Do not abort it by hand.";
      break;
    case Standing::hanging:
      finding.code = "hanging_transaction";
      finding.text = fmt::format(
          "Producer {} left a transaction open that no coordinator knows, so it will never end. Its last "
          "write was {} ago. {}",
          open.producer_id, span(open.age_ms), effect);
      finding.fix = fmt::format(
          "Run `kafka-transactions.sh --bootstrap-server BROKER abort --topic {} --partition {} "
          "--start-offset {}`.{}",
          open.partition.topic, open.partition.partition, open.first_offset,
          is_alone ? "" : " Then look again for the next partition's offset.");
      break;
    case Standing::unknown:
      finding.text = fmt::format(
          "Producer {} has a transaction open, and last wrote {} ago. {} Its coordinator could not be asked "
          "about it.",
          open.producer_id, span(open.age_ms), effect);
      finding.fix =
          "Run `millrace explain topic __transaction_state`. Do not abort it by hand: it may have committed.";
      break;
  }
  return finding;
}

}  // namespace

Findings blocking_transactions(const std::vector<OpenTransaction>& transactions, int64_t problem_from_ms) {
  std::map<std::pair<int64_t, Standing>, std::vector<const OpenTransaction*>> by_producer;
  for (const OpenTransaction& open : transactions)
    by_producer[{open.producer_id, open.standing}].push_back(&open);
  Findings findings;
  for (const auto& [producer, parts] : by_producer) {
    std::vector<TopicPartition> partitions;
    for (const OpenTransaction* part : parts) partitions.push_back(part->partition);
    std::ranges::sort(partitions);
    const OpenTransaction& open = *parts.front();
    Finding& finding = findings.emplace_back(finding_for(open, partitions));
    if (open.standing != Standing::hanging && open.age_ms < problem_from_ms)
      finding.severity = Severity::note;
  }
  return findings;
}

}  // namespace millrace::explain
