// Why retention has taken records, or has not. No API shows where segments begin, or who moved a log's start.
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

// Less than this is two clocks that disagree.
constexpr int64_t kFarFutureMs = 3'600'000;

std::optional<int64_t> leader_bytes(const TopicFacts& facts, int32_t index) {
  const auto leader = facts.brokers.find(facts.partitions.at(index).state.leader);
  const Folder* folder = leader == facts.brokers.end() ? nullptr : leader->second.folder_of(index);
  return folder != nullptr ? std::optional(folder->replica_bytes.at(index)) : std::nullopt;
}

bool trims_by_size(const Cleanup& cleanup) {
  return cleanup.trims_segments && cleanup.segment_bytes == Cleanup::kDefaultSegmentBytes;
}

bool trims_by_time(const Cleanup& cleanup) {
  return trims_by_size(cleanup) && cleanup.segment_ms == Cleanup::kDefaultSegmentMs;
}

std::string next_check(const Cleanup& cleanup) {
  return fmt::format("the next check, which log.retention.check.interval.ms sets{}",
                     cleanup.check_interval_ms ? " to every " + span(*cleanup.check_interval_ms) : "");
}

// Of the partitions that are too large, the largest speaks for all.
void find_oversized(const TopicFacts& facts, Findings& findings) {
  const Cleanup& cleanup = facts.cleanup;
  std::vector<TopicPartition> names;
  int64_t largest = 0;
  for (const auto& [index, partition] : facts.partitions) {
    const int64_t bytes = leader_bytes(facts, index).value_or(0);
    if (bytes - cleanup.retention_bytes <= cleanup.retention_bytes / 5) continue;
    names.push_back({facts.question.topic, index});
    largest = std::max(largest, bytes);
  }
  if (names.empty()) return;
  Finding finding{Severity::note, "over_size",
                  fmt::format("There is up to {} in {}, though retention.bytes is {} a partition. ",
                              volume(largest), named(names), volume(cleanup.retention_bytes)),
                  "", names};
  if (trims_by_size(cleanup) || largest - cleanup.retention_bytes > cleanup.segment_bytes) {
    finding.text += fmt::format("The excess goes at {}.", next_check(cleanup));
  } else {
    finding.text +=
        fmt::format("A segment goes only when those after it hold that much, and segment.bytes is {}.",
                    volume(cleanup.segment_bytes));
    finding.fix = fmt::format(
        "For a closer limit, run {}. It applies to new segments.",
        alter_command(facts, fmt::format("segment.bytes={}",
                                         std::max<int64_t>(cleanup.retention_bytes / 10, 1 << 20))));
  }
  findings.push_back(std::move(finding));
}

// The oldest record speaks for all partitions that have some past their time.
void find_expired(const TopicFacts& facts, Findings& findings) {
  const int64_t limit = facts.cleanup.retention_ms;
  std::vector<TopicPartition> names;
  std::optional<std::pair<int32_t, TimedOffset>> worst;
  for (const auto& [index, partition] : facts.partitions) {
    const std::optional<TimedOffset>& oldest = partition.oldest;
    // Every partition in use is a little over.
    if (!oldest || facts.now_ms - oldest->timestamp - limit <= limit / 5) continue;
    names.push_back({facts.question.topic, index});
    if (!worst || oldest->timestamp < worst->second.timestamp) worst = {index, *oldest};
  }
  if (!worst) return;
  Finding& finding = findings.emplace_back(why_overdue(facts, worst->first, worst->second));
  if (names.size() > 1)
    finding.text +=
        fmt::format(" In all, {} have records past their time.", amount(std::ssize(names), "partition"));
  finding.partitions = std::move(names);
}

void find_future(const TopicFacts& facts, Findings& findings) {
  std::optional<Finding> finding;
  for (const auto& [index, partition] : facts.partitions) {
    if (!partition.newest || partition.newest->timestamp - facts.now_ms < kFarFutureMs) continue;
    if (!finding) {
      finding = {
          Severity::problem, "future_timestamp",
          fmt::format("Offset {} of partition {} has a timestamp {} in the future. Until that is older than "
                      "retention.ms, neither it nor any record after it expires.",
                      partition.newest->offset, index, span(partition.newest->timestamp - facts.now_ms)),
          fmt::format("Mend the producer's clock or units, or run {}. `millrace topic trim` deletes the "
                      "record, with all before it.",
                      alter_command(facts, "message.timestamp.type=LogAppendTime"))};
    }
    finding->partitions.push_back({facts.question.topic, index});
  }
  if (finding) findings.push_back(std::move(*finding));
}

}  // namespace

std::string alter_command(const TopicFacts& facts, std::string_view setting) {
  return fmt::format("`millrace topic alter {} --config {}`", facts.question.topic, setting);
}

std::string what_is_kept(const Cleanup& cleanup) {
  std::vector<std::string> limits;
  if (cleanup.by_time()) limits.push_back("for " + span(cleanup.retention_ms));
  if (cleanup.by_size())
    limits.push_back(fmt::format("up to {} a partition", volume(cleanup.retention_bytes)));
  return fmt::format("It keeps {} {}", cleanup.compacts ? "the newest record of each key" : "records",
                     limits.empty() ? "for ever" : listed(limits));
}

Finding why_gone(const TopicFacts& facts, int32_t index) {
  const Cleanup& cleanup = facts.cleanup;
  const PartitionFacts& partition = facts.partitions.at(index);
  Finding finding{Severity::note,
                  "deleted",
                  fmt::format("Partition {} begins at offset {}. ", index, partition.extent->start),
                  "",
                  {{facts.question.topic, index}}};
  // Retention by size never leaves less than its limit.
  const std::optional<int64_t> bytes = leader_bytes(facts, index);
  if (cleanup.by_size() && (!bytes || *bytes >= cleanup.retention_bytes - cleanup.retention_bytes / 10)) {
    finding.text +=
        fmt::format("It is at its retention.bytes of {}, so older records made room for newer ones.",
                    volume(cleanup.retention_bytes));
    finding.fix = "To keep more from now on, raise retention.bytes.";
  } else if (cleanup.by_time()) {
    finding.text += fmt::format("Records expire once their timestamp is {} old (retention.ms)",
                                span(cleanup.retention_ms));
    if (partition.oldest && partition.oldest->timestamp <= facts.now_ms)
      finding.text +=
          fmt::format(", and the oldest left is {} old", span(facts.now_ms - partition.oldest->timestamp));
    finding.text +=
        ". If those before were younger than the limit, someone trimmed the partition, or the limit was "
        "lower then.";
    finding.fix =
        "To keep more from now on, raise retention.ms. Check that producers do not set old timestamps.";
  } else {
    finding.text += fmt::format(
        "Its retention would not have taken the records before that, so {}, or its settings were different "
        "then.",
        cleanup.compacts ? "compaction emptied their segments" : "someone trimmed it (DeleteRecords)");
  }
  return finding;
}

Finding why_overdue(const TopicFacts& facts, int32_t index, TimedOffset record) {
  const Cleanup& cleanup = facts.cleanup;
  const std::optional<TimedOffset>& kept = facts.partitions.at(index).first_kept;
  Finding finding{
      Severity::note,
      "overdue",
      fmt::format("Offset {} of partition {} is {} old, past the retention.ms of {}. ", record.offset, index,
                  span(facts.now_ms - record.timestamp), span(cleanup.retention_ms)),
      "",
      {{facts.question.topic, index}}};
  if (kept && kept->offset < record.offset) {
    finding.text += fmt::format(
        "Records go only in order, and offset {} before it has a timestamp that expires in {}.", kept->offset,
        span(std::max<int64_t>(cleanup.retention_ms - (facts.now_ms - kept->timestamp), 0)));
    finding.fix = "Give records timestamps in order, or set message.timestamp.type=LogAppendTime.";
  } else if (!kept) {
    finding.text += fmt::format("All records there have expired, and go at {}.", next_check(cleanup));
  } else if (trims_by_time(cleanup)) {
    finding.text += fmt::format("It goes at {}, once it is a tenth over and all of its batch has expired.",
                                next_check(cleanup));
  } else {
    finding.text += fmt::format(
        "Only whole segments go, once their newest record has expired, and it may share one with offset {}, "
        "which has not. A segment is closed after {} (segment.ms) or at {} (segment.bytes).",
        kept->offset, span(cleanup.segment_ms), volume(cleanup.segment_bytes));
    finding.fix = fmt::format(
        "For a closer limit, run {}. `millrace topic trim` deletes records now.",
        alter_command(facts,
                      fmt::format("segment.ms={}", std::max<int64_t>(cleanup.retention_ms / 10, 1000))));
  }
  return finding;
}

void find_overdue_records(const TopicFacts& facts, Findings& findings) {
  const Cleanup& cleanup = facts.cleanup;
  if (cleanup.by_time()) {
    find_future(facts, findings);
    find_expired(facts, findings);
  }
  if (cleanup.by_size()) find_oversized(facts, findings);
  if (cleanup.compacts && !cleanup.cleaner_enabled) {
    findings.push_back({Severity::problem, "cleaner_off",
                        "It is never compacted, because its leader has log.cleaner.enable=false.",
                        "Take that setting out, and restart the broker."});
  }
  if (const std::optional<int32_t> index = facts.question.partition) {
    const std::optional<Extent>& extent = facts.partitions.at(*index).extent;
    if (extent && extent->start > 0) findings.push_back(why_gone(facts, *index));
  }
}

}  // namespace millrace::explain
