#include "controller/member/follower.h"

#include "base/log.h"

namespace millrace::controller {
namespace {

constexpr size_t kMaxRecentBytes = size_t{4} << 20;
constexpr size_t kMaxRecentEntries = 10'000;
constexpr size_t kBytesPerReply = size_t{1} << 20;

}  // namespace

io::Task<Result<>> Follower::read_store() {
  const metadata::Position asked = view_.position;
  Result<metadata::Tail> tail = co_await store_.tail(asked);
  // Entries that came another way meanwhile may have overtaken the snapshot.
  if (tail && tail->snapshot && view_.position != asked && tail->snapshot->index <= index()) {
    tail->snapshot.reset();
  }
  const Result<> applied = tail ? apply(*tail) : fail(tail.error());
  if (applied) {
    claim_ = tail->claim;
    claimant_present_ = tail->claimant_present;
  }
  note_read(applied);
  changes_.notify();
  co_return applied;
}

void Follower::note_read(const Result<>& outcome) {
  read_ok_ = outcome.has_value();
  if (!shared_) return;
  if (outcome) {
    if (diverged_ || logged_outage_) log::info("the metadata in ZooKeeper can be read again");
    diverged_ = false;
    logged_outage_.reset();
  } else if (outcome.error().code != metadata::kDiverged) {
    if (std::exchange(logged_outage_, outcome.error().code) == outcome.error().code) return;
    log::warn("cannot read the metadata in ZooKeeper, and will keep trying: {}", outcome.error().message);
  } else if (!std::exchange(diverged_, true)) {
    log::error(
        "ZooKeeper lacks metadata that this broker has applied ({}). No data is deleted and no metadata "
        "changes until it is back: check zookeeper.connect or, if ZooKeeper was wiped or rolled back, run "
        "`millrace metadata restore` with a backup or a broker's data folder",
        outcome.error().message);
  }
}

io::Task<> Follower::follow() {
  while (true) {
    co_await read_store();
    co_await store_.changed();
  }
}

Result<> Follower::apply(const metadata::Tail& tail) {
  Result<metadata::View> next = metadata::advance(view_, tail);
  if (!next) {
    if (next.error().code != metadata::kDiverged) defect_ = next.error();
    return fail(std::move(next.error()));
  }
  const metadata::LogIndex known = tail.snapshot ? tail.snapshot->index : index();
  if (tail.snapshot) {
    recent_.clear();
    recent_bytes_ = 0;
    note_snapshot(tail.snapshot->records.size());
  }
  for (const metadata::Entry& entry : tail.entries) {
    if (entry.index > known) remember(entry);
  }
  view_ = std::move(*next);
  return {};
}

void Follower::accept(const metadata::Tail& shipped) {
  if (diverged_ || (shipped.snapshot ? shipped.snapshot->index <= index() : shipped.entries.empty())) return;
  if (apply(shipped) || defect_) changes_.notify();
}

void Follower::commit(metadata::Entry entry, const metadata::Image& image) {
  // The store may have shown it first.
  if (entry.index - 1 != index()) return;
  view_ = {entry.position(), entry.epoch, std::make_shared<const metadata::Image>(image)};
  remember(std::move(entry));
  changes_.notify();
}

void Follower::hear_of(metadata::Claim claim) {
  if (reads_store() || diverged_ || claim.epoch <= claim_.epoch) return;
  claim_ = claim;
  claimant_present_ = true;
  changes_.notify();
}

void Follower::remember(metadata::Entry entry) {
  bytes_since_snapshot_ += entry.records.size();
  if (!shared_) return;
  recent_bytes_ += entry.records.size();
  recent_.push_back(std::move(entry));
  for (; recent_bytes_ > kMaxRecentBytes || recent_.size() > kMaxRecentEntries; recent_.pop_front()) {
    recent_bytes_ -= recent_.front().records.size();
  }
}

void Follower::note_snapshot(size_t bytes) {
  snapshot_bytes_ = bytes;
  bytes_since_snapshot_ = 0;
}

bool Follower::contradicts(metadata::Position position) const {
  if (recent_.empty() || position.index >= index() || position.index + 1 < recent_.front().index)
    return false;
  return !metadata::follows(position,
                            recent_[static_cast<size_t>(position.index + 1 - recent_.front().index)]);
}

std::vector<metadata::Entry> Follower::entries_after(metadata::Position position) const {
  std::vector<metadata::Entry> entries;
  if (recent_.empty() || position.index >= index() || position.index + 1 < recent_.front().index)
    return entries;
  auto next = recent_.begin() + (position.index + 1 - recent_.front().index);
  if (!metadata::follows(position, *next)) return entries;
  for (size_t bytes = 0; next != recent_.end() && bytes < kBytesPerReply; ++next) {
    bytes += entries.emplace_back(*next).records.size();
  }
  return entries;
}

}  // namespace millrace::controller
