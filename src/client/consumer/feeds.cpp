#include "client/consumer/feeds.h"

namespace millrace::client {

Feed* Feeds::Locked::find(const TopicPartition& partition) const {
  const auto found = feeds_.map_.find(partition);
  return found == feeds_.map_.end() ? nullptr : found->second.get();
}

void Feeds::add(const Partitions& partitions, bool from_commit) {
  const std::lock_guard lock(mutex_);
  for (const TopicPartition& partition : partitions) {
    if (!map_.contains(partition)) map_[partition] = std::make_shared<Feed>(partition, rules_, from_commit);
  }
}

void Feeds::remove(const Partitions& partitions) {
  const std::lock_guard lock(mutex_);
  for (const TopicPartition& partition : partitions) {
    const auto found = map_.find(partition);
    if (found == map_.end()) continue;
    if (found == turn_) ++turn_;
    map_.erase(found);
  }
}

Partitions Feeds::names() {
  Partitions names;
  for (const auto& [name, feed] : lock()) names.insert(names.end(), name);
  return names;
}

void Feeds::mark_handled() {
  const std::lock_guard lock(mutex_);
  ++poll_;
}

// A partition keeps its turn while it holds a decompressed batch, so there is only ever one such. It then
// gives way at the end of that batch, and is visited again last.
Feeds::Taken Feeds::take() {
  const std::lock_guard lock(mutex_);
  Parcel parcel(rules_.max_records);
  bool has_work = false;
  for (size_t visits = 0; !map_.empty() && visits <= map_.size() && parcel.wants_batch(); ++visits) {
    if (turn_ == map_.end()) turn_ = map_.begin();
    Feed& feed = *turn_->second;
    const size_t fetches = feed.backlog().fetches();
    const uint64_t version = feed.version();
    feed.read(parcel, poll_);
    has_work |= feed.version() != version || (awaits_room_ && feed.backlog().fetches() < fetches);
    const bool has_problem = feed.has_problem() && !feed.is_paused();
    if (feed.backlog().holds_expanded_batch() || (has_problem && !parcel.empty())) break;
    ++turn_;
    if (has_problem) return {failure(feed.take_problem()), true};
  }
  return {std::move(parcel).seal(), has_work};
}

Positions Feeds::positions() {
  Positions positions;
  for (const auto& [name, feed] : lock()) {
    if (feed->position()) positions.emplace_hint(positions.end(), name, *feed->position());
  }
  return positions;
}

Positions Feeds::handled_positions() {
  Positions positions;
  for (const auto& [name, feed] : lock()) {
    const std::optional<Position> handled = feed->position_before(poll_);
    if (handled && !feed->is_missing()) positions.emplace_hint(positions.end(), name, *handled);
  }
  return positions;
}

}  // namespace millrace::client
