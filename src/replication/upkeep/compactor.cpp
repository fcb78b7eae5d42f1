#include "replication/upkeep/compactor.h"

#include "base/log.h"
#include "replication/upkeep/while_held.h"

namespace millrace::replication {

void Compactor::update(const Partition& partition) {
  if (!holdings_.config.log_cleaner_enable || !partition.config().compacts) {
    forget(partition.id());
    alarms_.clear(partition.id(), UpkeepJob::compaction);
    return;
  }
  compacted_.insert(partition.id());
  if (scope_.empty()) scope_.spawn(run());
}

io::Task<> Compactor::run() {
  while (!compacted_.empty()) {
    co_await io::sleep(as_delay(holdings_.config.log_cleaner_backoff_ms));
    while (co_await round()) {
    }
  }
}

io::Task<bool> Compactor::round() {
  const CleanedOffsets cleaned = co_await CleanedOffsets::fetch(holdings_, awaiting_expiry());
  std::vector<std::pair<double, PartitionId>> due;
  for (const PartitionId& id : compacted_) {
    const PartitionPtr partition = find_ready(id);
    if (!partition) continue;
    if (const double need = partition->log().compaction_need(bounds_of(*partition, cleaned)); need > 0) {
      due.emplace_back(need, id);
    } else {
      alarms_.clear(id, UpkeepJob::compaction);  // What failed is no longer wanted.
    }
  }
  std::ranges::sort(due, std::greater());
  bool got_further = false;
  for (const auto& [need, id] : due) {
    const PartitionPtr partition = find_ready(id);
    if (!partition) continue;
    const storage::CompactionBounds bounds = bounds_of(*partition, cleaned);
    if (partition->log().compaction_need(bounds) > 0 && co_await compact(partition, bounds))
      got_further = true;
  }
  co_return got_further;
}

io::Task<bool> Compactor::compact(PartitionPtr partition, storage::CompactionBounds bounds) {
  const Offset before = partition->log().clean_state().offset;
  working_on_ = partition->id();
  const Result<storage::CompactionReport> report =
      co_await while_held(holdings_, partition, partition->log().compact(bounds));
  working_on_.reset();
  if (!holdings_.holds(partition)) co_return false;
  if (!report) {
    if (!means_later(report.error())) {
      alarms_.raise(partition->id(), UpkeepJob::compaction,
                    fmt::format("{} could not be compacted, and grows until a later try succeeds: {}",
                                partition->name(), report.error().message));
    }
    co_return false;
  }
  const Offset after = partition->log().clean_state().offset;
  if (alarms_.clear(partition->id(), UpkeepJob::compaction))
    log::info("{} is being compacted again", partition->name());
  log::debug("{} is compacted up to offset {}: {} bytes became {}", partition->name(), after,
             report->bytes_before, report->bytes_after);
  co_return after > before || report->bytes_after < report->bytes_before;
}

PartitionPtr Compactor::find_ready(const PartitionId& id) const {
  PartitionPtr partition = holdings_.find(id);
  if (!partition || partition->repairing() || alarms_.is_resting(id, UpkeepJob::compaction)) return nullptr;
  return partition;
}

std::vector<PartitionId> Compactor::awaiting_expiry() const {
  const int64_t now_ms = holdings_.runtime.clock.wall_ms();
  std::vector<PartitionId> waiting;
  for (const PartitionId& id : compacted_) {
    const PartitionPtr partition = find_ready(id);
    if (partition && partition->log().clean_state().next_expiry_ms <= now_ms) waiting.push_back(id);
  }
  return waiting;
}

storage::CompactionBounds Compactor::bounds_of(Partition& partition, const CleanedOffsets& cleaned) const {
  const int64_t rate = holdings_.config.log_cleaner_io_max_bytes_per_second;
  return {
      .stable = partition.stable_offset(),
      .cleaned_everywhere =
          partition.keeps_tombstones() ? Offset(0) : cleaned.everywhere(holdings_, partition),
      .map_bytes = static_cast<size_t>(holdings_.share_of(holdings_.config.log_cleaner_dedupe_buffer_size)),
      .bytes_per_second = rate == INT64_MAX ? 0 : static_cast<double>(holdings_.share_of(rate)),
      .traffic = [writes = holdings_.writes] { return *writes; }};
}

}  // namespace millrace::replication
