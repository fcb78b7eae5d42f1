#include "storage/producer_states.h"

#include <algorithm>

namespace millrace::storage {
namespace {

int32_t sequence_after(int32_t sequence) { return sequence == INT32_MAX ? 0 : sequence + 1; }

Result<std::optional<Staged>> expect_sequence(records::BatchView batch, int32_t expected) {
  if (batch.base_sequence() == expected) return std::nullopt;
  return fail(Errc::out_of_order_sequence, "producer {} sent sequence {} in epoch {}, but {} comes next",
              batch.producer_id(), batch.base_sequence(), batch.producer_epoch(), expected);
}

}  // namespace

const ProducerHistory* ProducerStates::history_of(ProducerId id) const {
  const auto found = producers_.find(id);
  if (found == producers_.end()) return nullptr;
  const Producer& producer = found->second;
  const ProducerHistory& history =
      producer.staged_index ? staged_[*producer.staged_index].history : producer.published;
  return is_disowned(id, history.newest().last_offset) ? nullptr : &history;
}

std::optional<ProducerView> ProducerStates::view(ProducerId id) const {
  const ProducerHistory* history = history_of(id);
  const Transactions::Standing* standing = transactions.find(id);
  Transactions::Standing without_marker;
  if (standing != nullptr && is_disowned(id, standing->marker)) {
    without_marker = {.open_from = standing->open_from, .open_epoch = standing->open_epoch};
    standing = standing->open_from.valid() ? &without_marker : nullptr;
  }
  if (history == nullptr && standing == nullptr) return {};
  ProducerView view{id};
  if (history != nullptr) {
    const ProducerHistory::Batch& newest = history->newest();
    view = {id, newest.epoch, newest.last_sequence, newest.max_timestamp, newest.last_offset};
  }
  if (standing == nullptr) return view;
  if (const int16_t epoch = std::max(standing->marker_epoch, standing->open_epoch); epoch > view.epoch) {
    view.epoch = epoch;
    view.last_sequence = -1;
  }
  if (standing->marker > view.last_offset) view.last_timestamp = standing->marker_timestamp;
  view.coordinator_epoch = standing->coordinator_epoch;
  view.last_marker = standing->marker;
  view.transaction_start = standing->open_from;
  return view;
}

std::vector<ProducerView> ProducerStates::views() const {
  std::set<ProducerId> ids;
  for (const auto& [id, producer] : producers_) ids.insert(id);
  for (const auto& [id, standing] : transactions.standings()) ids.insert(id);
  std::vector<ProducerView> all;
  all.reserve(ids.size());
  for (const ProducerId id : ids) {
    if (const std::optional<ProducerView> known = view(id)) all.push_back(*known);
  }
  return all;
}

Result<std::optional<Staged>> ProducerStates::check(records::BatchView batch, bool log_never_written) const {
  if (!batch.producer_id().valid() || batch.is_control()) return std::nullopt;
  const std::optional<ProducerView> known = view(batch.producer_id());
  if (known && batch.producer_epoch() < known->epoch) {
    return fail(Errc::stale_producer_epoch, "producer {} sent epoch {}, but has reached epoch {}",
                batch.producer_id(), batch.producer_epoch(), known->epoch);
  }
  if (known && known->transaction_start.valid() && !batch.is_transactional()) {
    return fail(Errc::invalid_txn_state, "producer {} has a transaction open, and sent a batch outside it",
                batch.producer_id());
  }
  if (!has_sequence(batch)) return std::nullopt;
  return check_sequence(batch, log_never_written || known.has_value());
}

Result<std::optional<Staged>> ProducerStates::check_sequence(records::BatchView batch,
                                                             bool starts_afresh) const {
  const ProducerHistory* found = history_of(batch.producer_id());
  // Its state may have expired, so any sequence will do; but in a new log, or after a marker alone, a later
  // batch has overtaken the first.
  if (found == nullptr) return starts_afresh ? expect_sequence(batch, 0) : std::nullopt;
  const ProducerHistory& history = *found;
  const int16_t epoch = history.newest().epoch;
  if (batch.producer_epoch() > epoch) return expect_sequence(batch, 0);
  for (const ProducerHistory::Batch& old : history.retry_window()) {
    if (old.epoch == epoch && old.first_sequence == batch.base_sequence() &&
        old.last_sequence == batch.last_sequence() && !is_disowned(batch.producer_id(), old.last_offset)) {
      return Staged{old.base_offset, old.last_offset, old.max_timestamp, true};
    }
  }
  return expect_sequence(batch, sequence_after(history.newest().last_sequence));
}

Result<> ProducerStates::check_room(records::BatchView batch, int32_t limit) const {
  if (std::cmp_less(producers_.size(), limit) || !has_sequence(batch) || knows(batch.producer_id()))
    return {};
  return fail(
      Errc::policy_violation,
      "the partition knows {} producers, and max.producer.ids.per.partition is {}; reuse producers, or "
      "lower producer.id.expiration.ms",
      producers_.size(), limit);
}

void ProducerStates::stage(records::BatchView batch) {
  if (!batch.producer_id().valid() && !batch.is_control()) return;
  if (!staged_from_.valid()) staged_from_ = batch.base_offset();
  transactions.add(batch);
  if (!has_sequence(batch)) return;
  const auto entry = producers_.try_emplace(batch.producer_id()).first;
  Producer& producer = entry->second;
  if (!producer.staged_index) {
    producer.staged_index = staged_.size();
    staged_.push_back({entry, producer.published});
  }
  staged_[*producer.staged_index].history.add(batch);
}

void ProducerStates::commit(int64_t now_ms) {
  for (const Change& change : staged_) {
    Producer& producer = change.producer->second;
    producer.published = change.history;
    producer.published.last_append_ms = now_ms;
    if (const int64_t then_ms = change.history.newest().max_timestamp; ages_by_batch_time_ && then_ms >= 0) {
      producer.published.last_append_ms = std::min(now_ms, then_ms);
      oldest_append_ms_ = std::min(oldest_append_ms_, then_ms);
    }
    producer.staged_index.reset();
  }
  if (std::exchange(staged_from_, Offset()).valid()) oldest_append_ms_ = std::min(oldest_append_ms_, now_ms);
  staged_.clear();
}

void ProducerStates::roll_back() {
  if (staged_from_.valid()) transactions.cut(std::exchange(staged_from_, Offset()));
  for (const Change& change : staged_) {
    change.producer->second.staged_index.reset();
    if (change.producer->second.published.empty()) producers_.erase(change.producer);
  }
  staged_.clear();
}

bool ProducerStates::expire(int64_t now_ms, int64_t expiry_ms) {
  if (staged_from_.valid() || now_ms - oldest_append_ms_ < expiry_ms) return false;
  oldest_append_ms_ = INT64_MAX;
  const auto is_over = [&](int64_t last_ms) {
    if (now_ms - last_ms >= expiry_ms) return true;
    oldest_append_ms_ = std::min(oldest_append_ms_, last_ms);
    return false;
  };
  const size_t dropped = std::erase_if(producers_, [&](const auto& entry) {
    const Transactions::Standing* standing = transactions.find(entry.first);
    if (standing != nullptr && standing->open_from.valid()) return false;
    return is_over(std::max(entry.second.published.last_append_ms,
                            standing != nullptr ? standing->marker_timestamp : int64_t{0}));
  });
  const bool dropped_standings =
      transactions.forget_producers([&](ProducerId id, const Transactions::Standing& standing) {
        return !producers_.contains(id) && is_over(standing.marker_timestamp);
      });
  return dropped > 0 || dropped_standings;
}

void ProducerStates::release_buffers() {
  if (staged_.empty()) staged_ = std::vector<Change>();
}

ProducerSnapshot ProducerStates::snapshot() const {
  ProducerSnapshot snapshot;
  for (const auto& [id, producer] : producers_) {
    if (!producer.published.empty()) snapshot.emplace_hint(snapshot.end(), id, producer.published);
  }
  return snapshot;
}

void ProducerStates::restore(const ProducerSnapshot& snapshot) {
  producers_.clear();
  for (const auto& [id, history] : snapshot) producers_[id].published = history;
  oldest_append_ms_ = 0;
}

}  // namespace millrace::storage
