#include "replication/upkeep/scrubber.h"

#include "base/log.h"
#include "replication/upkeep/while_held.h"

namespace millrace::replication {
namespace {

constexpr int64_t kLongestIntervalMs = INT64_MAX / 4;
constexpr int64_t kQuietAfterStartMs = 10'000;
constexpr int64_t kLongestSleepMs = 3'600'000;  // The wall clock may be set meanwhile.
constexpr io::Millis kBetweenSaves{5000};

constexpr int64_t kSlicesPerSecond = 10;
constexpr int64_t kSmallestSlice = 4 << 10;  // Even a smaller read costs the disk a page.
constexpr int64_t kLargestSlice = 1 << 20;

constexpr int kTriesPerSlice = 5;
constexpr io::Millis kBetweenTries{200};

}  // namespace

Scrubber::Scrubber(const Holdings& holdings, Alarms& alarms, size_t loop_index)
    : holdings_(holdings),
      alarms_(alarms),
      interval_ms_(std::min(holdings.config.log_scrub_interval_ms, kLongestIntervalMs)),
      path_(fmt::format("{}/metadata/scrub-{}", holdings.config.log_dir, loop_index)) {}

void Scrubber::start() {
  if (interval_ms_ > 0 && scope_.empty()) scope_.spawn(run());
}

io::Task<> Scrubber::run() {
  co_await io::sleep(as_delay(std::min(interval_ms_, kQuietAfterStartMs)));
  co_await resume();
  while (true) {
    if (!bookmark_.in_pass) co_await await_next_pass();
    co_await finish_pass();
    if (bookmark_.next_pass_ms - wall_ms() >= kBetweenSaves.count()) co_await save();
  }
}

io::Task<> Scrubber::resume() {
  const std::optional<ScrubBookmark> loaded = co_await io::run_on(
      holdings_.runtime.pool,
      [&disk = holdings_.runtime.disk, path = path_] { return load_bookmark(disk, path); });
  const auto loop_count = static_cast<int32_t>(holdings_.runtime.loops.size());
  if (loaded && loaded->loop_count == loop_count) {
    bookmark_ = *loaded;
  } else if (loaded) {
    bookmark_ = {loaded->next_pass_ms, loop_count, loaded->in_pass};
  } else {
    // A turn that depends on the clock alone comes even if no bookmark can ever be saved. Brokers take theirs
    // on different sixteenths of the interval.
    const int64_t phase = interval_ms_ / 16 * (holdings_.config.node_id.value % 16 * 7 % 16);
    bookmark_ = {wall_ms() + interval_ms_ - (wall_ms() + phase) % interval_ms_, loop_count};
  }
  bookmark_.next_pass_ms = std::clamp<int64_t>(bookmark_.next_pass_ms, 0, wall_ms() + interval_ms_);
  if (!loaded || loaded->next_pass_ms != bookmark_.next_pass_ms) co_await save();
}

io::Task<> Scrubber::await_next_pass() {
  do {
    bookmark_.next_pass_ms = std::min(bookmark_.next_pass_ms, wall_ms() + interval_ms_);
    co_await io::sleep(as_delay(std::min(bookmark_.next_pass_ms - wall_ms(), kLongestSleepMs)));
  } while (wall_ms() < bookmark_.next_pass_ms);
  bookmark_ = {.next_pass_ms = wall_ms() + interval_ms_, .loop_count = bookmark_.loop_count, .in_pass = true};
}

io::Task<> Scrubber::finish_pass() {
  const io::Instant began = holdings_.runtime.clock.now();
  const auto& partitions = holdings_.partitions;
  for (auto next = partitions.lower_bound(bookmark_.partition); next != partitions.end();
       next = partitions.upper_bound(bookmark_.partition)) {
    const PartitionPtr partition = next->second;
    if (partition->id() != bookmark_.partition || !bookmark_.end.valid()) {
      bookmark_.partition = partition->id();
      bookmark_.next = Offset(0);
      bookmark_.end = partition->end_offset();
    }
    if (partition->start_offset() < bookmark_.end) co_await scrub(partition);
  }
  bookmark_.in_pass = false;
  const int64_t took_ms = (holdings_.runtime.clock.now() - began) / io::Millis(1);
  if (took_ms > interval_ms_ && !std::exchange(warned_of_pace_, true)) {
    log::warn("a scrub took longer than log.scrub.interval.ms: raise that, or log.scrub.bytes.per.second");
  }
}

io::Task<> Scrubber::scrub(PartitionPtr partition) {
  const int64_t rate = holdings_.share_of(holdings_.config.log_scrub_bytes_per_second);
  const auto slice =
      static_cast<uint64_t>(std::clamp(rate / kSlicesPerSecond, kSmallestSlice, kLargestSlice));
  const io::Clock& clock = holdings_.runtime.clock;
  for (int tries = 1;;) {
    while (partition->repairing()) co_await partition->repaired();
    if (!holdings_.holds(partition)) co_return;
    const Offset from = std::max(bookmark_.next, partition->start_offset());
    if (from >= std::min(bookmark_.end, partition->end_offset())) break;

    const io::Instant began = clock.now();
    const Result<storage::Scrubbed> scrubbed =
        co_await while_held(holdings_, partition, partition->log().scrub(from, slice));
    if (!scrubbed) {
      if (tries++ < kTriesPerSlice) {
        co_await io::sleep(kBetweenTries);
        continue;
      }
      if (!holdings_.holds(partition)) co_return;
      alarms_.raise(partition->id(), UpkeepJob::scrub,
                    fmt::format("{} could not be scrubbed from offset {} on, and waits for the next pass: {}",
                                partition->name(), from, scrubbed.error().message));
      co_return;
    }
    tries = 1;
    bookmark_.next = std::max(scrubbed->next, from + 1);
    if (clock.now() - saved_at_ >= kBetweenSaves) co_await save();
    const std::chrono::duration<double> cost(
        static_cast<double>(std::max<uint64_t>(scrubbed->bytes, kSmallestSlice)) / static_cast<double>(rate));
    const io::Instant paid_at = began + std::chrono::duration_cast<io::Duration>(cost);
    if (paid_at > clock.now()) co_await io::sleep(paid_at - clock.now());
  }
  // A log that has grown meanwhile would keep a copy of an index, to go on with.
  partition->log().scrub(partition->end_offset(), 0);
  alarms_.clear(partition->id(), UpkeepJob::scrub);
}

io::Task<> Scrubber::save() {
  saved_at_ = holdings_.runtime.clock.now();
  const Result<> saved = co_await io::run_on(
      holdings_.runtime.pool, [&disk = holdings_.runtime.disk, path = path_, bookmark = bookmark_] {
        return save_bookmark(disk, path, bookmark);
      });
  if (!saved && !std::exchange(warned_of_saving_, true))
    log::warn("the scrub will lose its place if the broker restarts: {}", saved.error().message);
}

}  // namespace millrace::replication
