#include "replication/fetch_rules.h"

#include <algorithm>

namespace millrace::replication {
namespace {

Result<Partition*> find_for(const Replicas& replicas, const Fetching& by, const FetchPlan::Item& item) {
  if (by.from_any_replica) return replicas.find_replica(item.partition, item.current_leader_epoch);
  MILLRACE_TRY_VALUE(partition, replicas.find(item.partition, item.current_leader_epoch));
  if (!by.follower.valid()) return partition;
  const auto& followers = partition->leadership()->followers();
  if (!item.current_leader_epoch.valid() ||
      std::ranges::count(followers, by.follower, &Leadership::Follower::id) == 0) {
    return fail(Errc::not_leader, "broker {} does not follow {}", by.follower, partition->name());
  }
  return partition;
}

// Whether the reader's log, which ends at `item.offset` in `item.last_fetched_epoch`, is a prefix of this
// one.
void compare_logs(Partition& partition, const Fetching& by, const FetchPlan::Item& item,
                  FetchOutcome& outcome) {
  const Offset start = partition.start_offset();
  if (item.offset < start) {
    outcome.error = Errc::offset_out_of_range;
  } else if (item.last_fetched_epoch.valid()) {
    const storage::EpochEnd end = by.follower.valid()
                                      ? partition.log().end_of_epoch(item.last_fetched_epoch)
                                      : partition.end_of_readers_epoch(item.last_fetched_epoch);
    // What lies before the oldest epoch cannot be compared, and a follower's producer state was built from
    // it. In a log that began afresh in a gap, that epoch begins after the start.
    const bool unverifiable = by.follower.valid() && item.offset <= end.end_offset &&
                              item.last_fetched_epoch < partition.log().epoch_of(end.end_offset) &&
                              !partition.log().epoch_of(end.end_offset - 1).valid();
    if (!end.epoch.valid() || unverifiable) {
      outcome.error = Errc::offset_out_of_range;
    } else if (end.epoch < item.last_fetched_epoch || end.end_offset < item.offset) {
      outcome.diverged = end;
    }
  }
  if (!outcome.urgent() && item.offset > partition.end_offset()) outcome.error = Errc::offset_out_of_range;
}

// The furthest follower in sync in that rack which has the offset, unless the leader is there itself.
BrokerId replica_in_rack(const metadata::Image& image, const Leadership& leadership, const std::string& rack,
                         Offset offset) {
  const auto is_there = [&](BrokerId id) { return image.is_live(id) && image.find_broker(id)->rack == rack; };
  if (is_there(leadership.state().leader)) return {};
  const Leadership::Follower* best = nullptr;
  for (const Leadership::Follower& follower : leadership.followers()) {
    if (!is_there(follower.id) || !leadership.in_isr(follower.id)) continue;
    if (offset < follower.start_offset || offset > follower.end_offset) continue;
    if (best == nullptr || follower.end_offset > best->end_offset) best = &follower;
  }
  return best != nullptr ? best->id : BrokerId();
}

}  // namespace

Partition* inspect(const Replicas& replicas, const Fetching& by, const FetchPlan::Item& item,
                   FetchOutcome& outcome) {
  const Result<Partition*> found = find_for(replicas, by, item);
  if (!found) {
    outcome.error = found.error().code;
    return nullptr;
  }
  Partition& partition = **found;
  outcome.leader_epoch = partition.leader_epoch();
  outcome.high_watermark = partition.high_watermark();
  outcome.stable_offset = partition.stable_offset();
  outcome.log_start_offset = partition.start_offset();
  compare_logs(partition, by, item, outcome);
  if (partition.leadership() == nullptr) {
    // A follower may merely be behind, or forked itself: only the leader may make a consumer give up its
    // place.
    if (outcome.urgent()) outcome = {.error = Errc::not_leader};
  } else if (outcome.urgent()) {
    // The consumer may have read on from a successor.
    if (replicas.may_be_deposed(partition) && !by.follower.valid() && item.offset >= partition.start_offset())
      outcome = {.error = Errc::not_leader};
  } else if (!by.rack.empty()) {
    outcome.preferred_replica =
        replica_in_rack(replicas.image(), *partition.leadership(), by.rack, item.offset);
  }
  return outcome.urgent() ? nullptr : &partition;
}

void report_positions(const Replicas& replicas, const Fetching& by, std::span<const FetchPlan::Item> items) {
  const metadata::Broker* broker = replicas.image().find_broker(by.follower);
  const bool eligible = broker != nullptr && broker->eligible() && broker->epoch == by.follower_epoch;
  for (const FetchPlan::Item& item : items) {
    FetchOutcome outcome;
    if (Partition* partition = inspect(replicas, by, item, outcome)) {
      partition->on_follower_fetch(
          {by.follower, by.follower_epoch, item.offset, item.log_start_offset, eligible});
    }
  }
}

}  // namespace millrace::replication
