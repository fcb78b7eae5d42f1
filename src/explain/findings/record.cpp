// Why the record at one offset is still there, or gone.
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

using What = Sighting::What;

Finding note(std::string code, std::string text, std::string fix = "") {
  return {Severity::note, std::move(code), std::move(text), std::move(fix)};
}

Finding by_retention(const TopicFacts& facts, int32_t index, const Sighting& seen) {
  const Cleanup& cleanup = facts.cleanup;
  const int64_t age = facts.now_ms - seen.timestamp;
  const bool has_time = seen.timestamp >= 0;
  if (cleanup.by_time() && has_time && age > cleanup.retention_ms)
    return why_overdue(facts, index, {seen.offset, seen.timestamp});

  std::string text = fmt::format("Offset {} is still there. ", seen.offset);
  if (!cleanup.deletes) {
    text += "retention.ms and retention.bytes do not apply, because cleanup.policy lacks `delete`.";
  } else if (!cleanup.by_time()) {
    text += "Its age does not count, because retention.ms is -1.";
  } else if (!has_time) {
    text += "It has no timestamp, so it expires with its segment.";
  } else {
    text += fmt::format("Its timestamp is {} {}, and retention.ms keeps it until that is {} old.",
                        span(std::abs(age)), age < 0 ? "in the future" : "old", span(cleanup.retention_ms));
  }
  if (cleanup.by_size())
    text +=
        fmt::format(" It goes if {} is written after it (retention.bytes).", volume(cleanup.retention_bytes));
  return note("kept", std::move(text));
}

Finding awaiting_compaction(const TopicFacts& facts, const Sighting& seen) {
  const Cleanup& cleanup = facts.cleanup;
  Finding finding = note(
      "awaits_compaction",
      seen.what == What::tombstone && !seen.replaced_at
          ? fmt::format(
                "It is a tombstone, which stays for {} (delete.retention.ms) after it is first compacted. ",
                span(cleanup.delete_retention_ms))
          : fmt::format("Offset {} has the same key, so compaction will remove it. ", *seen.replaced_at));
  if (!cleanup.cleaner_enabled) {
    finding.text += "But its leader has log.cleaner.enable=false.";
    finding.fix = "Take that setting out, and restart the broker.";
  } else if (seen.timestamp >= 0 && facts.now_ms - seen.timestamp < cleanup.min_compaction_lag_ms) {
    finding.text += fmt::format("Nothing is compacted until it is {} old (min.compaction.lag.ms).",
                                span(cleanup.min_compaction_lag_ms));
    finding.fix = "Wait, or lower min.compaction.lag.ms.";
  } else {
    finding.text += fmt::format(
        "Compaction reads only closed segments, and one is closed after at most {} (segment.ms) or at {} "
        "(segment.bytes). It starts once {} of their bytes are new (min.cleanable.dirty.ratio)",
        span(cleanup.segment_ms), volume(cleanup.segment_bytes), cleanup.dirty_ratio);
    if (cleanup.max_compaction_lag_ms == INT64_MAX) {
      finding.text += '.';
      finding.fix =
          fmt::format("To bound the wait, run {}.", alter_command(facts, "max.compaction.lag.ms=1h"));
    } else {
      finding.text += fmt::format(", or a record has waited {} (max.compaction.lag.ms).",
                                  span(cleanup.max_compaction_lag_ms));
    }
  }
  return finding;
}

Finding by_compaction(const TopicFacts& facts, const Extent& extent, const Sighting& seen) {
  if (!seen.key) return note("awaits_compaction", "It has no key, so compaction will remove it.");
  if (seen.replaced_at || seen.what == What::tombstone) return awaiting_compaction(facts, seen);
  return note("newest_of_key",
              seen.read_to >= extent.stable
                  ? "It is the newest committed record of its key, so compaction keeps it."
                  : fmt::format("No record before offset {} has its key, and the search ended there. "
                                "Compaction keeps it unless a later one has.",
                                seen.read_to),
              "To delete it, write its key with a null value.");
}

Findings about_sighting(const TopicFacts& facts, int32_t index, const Extent& extent, const Sighting& seen) {
  const int64_t offset = seen.offset;
  switch (seen.what) {
    case What::gap:
      return {note(
          "compacted",
          facts.cleanup.compacts
              ? fmt::format(
                    "Offset {} is gone: compaction removed it. A later record had its key, or it was a "
                    "tombstone past delete.retention.ms, or part of an aborted or finished transaction.",
                    offset)
              : fmt::format(
                    "Offset {} is gone from the middle of the log, so the topic was compacted at some time.",
                    offset),
          facts.cleanup.compacts ? "To keep every record for a time, set min.compaction.lag.ms." : "")};
    case What::lost:
      return {{Severity::problem, "lost",
               fmt::format("Offset {} was damaged on disk, and was given up as lost.", offset),
               "Produce it again from its source."}};
    case What::marker:
      return {note("marker", fmt::format("Offset {} is the marker that ended a transaction. It takes an "
                                         "offset, but no consumer gets it.",
                                         offset))};
    case What::aborted:
      return {note("aborted", fmt::format("Offset {} is in the log, but its transaction was aborted, so "
                                          "consumers with isolation.level=read_committed skip it.",
                                          offset))};
    case What::record:
    case What::tombstone:
      break;
  }
  Findings findings{by_retention(facts, index, seen)};
  if (facts.cleanup.compacts && offset < extent.stable)
    findings.push_back(by_compaction(facts, extent, seen));
  return findings;
}

}  // namespace

void find_record(const TopicFacts& facts, Findings& findings) {
  const auto& [index, partition] = *facts.partitions.begin();
  if (!partition.extent) return;
  const int64_t offset = *facts.question.offset;
  Findings found;
  if (offset < partition.extent->start) {
    found = {why_gone(facts, index)};
    found[0].text = fmt::format("Offset {} is gone. {}", offset, found[0].text);
  } else if (offset >= partition.extent->end) {
    found = {note(
        "not_written",
        fmt::format(
            "Offset {} has not been written, or not yet replicated: consumers can read only below offset {}.",
            offset, partition.extent->end))};
  } else if (facts.sighting) {
    found = about_sighting(facts, index, *partition.extent, *facts.sighting);
  }
  for (Finding& finding : found) {
    finding.partitions = {{facts.question.topic, index}};
    findings.push_back(std::move(finding));
  }
}

}  // namespace millrace::explain
