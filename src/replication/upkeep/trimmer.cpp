#include "replication/upkeep/trimmer.h"

#include "replication/upkeep/while_held.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kWhileBusy{1000};

}  // namespace

void Trimmer::start() {
  if (scope_.empty()) scope_.spawn(run());
}

io::Task<> Trimmer::run() {
  const io::Clock& clock = holdings_.runtime.clock;
  const io::Millis interval = as_delay(holdings_.config.log_retention_check_interval_ms);
  for (io::Instant next_check = clock.now() + interval;;) {
    co_await io::sleep(std::max(next_check - clock.now(), io::Duration(0)));
    next_check = clock.now() + interval;
    std::vector<PartitionId> due;
    for (const auto& [id, partition] : holdings_.partitions) {
      if (is_due(*partition)) {
        due.push_back(id);
      } else {
        alarms_.clear(id, UpkeepJob::trim);
      }
    }
    while (true) {
      for (const PartitionId& id : std::exchange(due, {})) {
        if (co_await trim(id)) due.push_back(id);
      }
      if (due.empty() || clock.now() + kWhileBusy >= next_check) break;
      co_await io::sleep(kWhileBusy);
    }
  }
}

bool Trimmer::is_due(Partition& partition) const {
  return partition.log().needs_trim(partition.high_watermark());
}

io::Task<bool> Trimmer::trim(PartitionId id) {
  const PartitionPtr partition = holdings_.find(id);
  if (!partition || !is_due(*partition) || alarms_.is_resting(id, UpkeepJob::trim)) co_return false;
  if (partition->repairing()) co_return true;
  const Result<> trimmed =
      co_await while_held(holdings_, partition, partition->log().trim(partition->high_watermark()));
  if (!holdings_.holds(partition)) co_return false;
  if (trimmed) {
    alarms_.clear(id, UpkeepJob::trim);
  } else if (!means_later(trimmed.error())) {
    alarms_.raise(id, UpkeepJob::trim,
                  fmt::format("{} keeps more than its retention allows, since its first segment could not be "
                              "trimmed; it will be tried again: {}",
                              partition->name(), trimmed.error().message));
  }
  co_return !trimmed && means_later(trimmed.error());
}

}  // namespace millrace::replication
