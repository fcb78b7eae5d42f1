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

Result<std::optional<Staged>> ProducerStates::check(records::BatchView batch, bool log_never_written) const {
  if (!batch.producer_id().valid()) return std::nullopt;
  const auto found = producers_.find(batch.producer_id());
  if (found == producers_.end()) {
    // Its state may have expired, so any sequence will do; but in a new log, a later batch has overtaken the
    // first.
    if (log_never_written) return expect_sequence(batch, 0);
    return std::nullopt;
  }

  const Producer& producer = found->second;
  const ProducerHistory& history =
      producer.staged_index ? staged_[*producer.staged_index].history : producer.published;
  const int16_t epoch = history.newest().epoch;
  if (batch.producer_epoch() < epoch) {
    return fail(Errc::stale_producer_epoch, "producer {} sent epoch {}, but has reached epoch {}",
                batch.producer_id(), batch.producer_epoch(), epoch);
  }
  if (batch.producer_epoch() > epoch) return expect_sequence(batch, 0);
  for (const ProducerHistory::Batch& old : history.retry_window()) {
    if (old.epoch == epoch && old.first_sequence == batch.base_sequence() &&
        old.last_sequence == batch.last_sequence()) {
      return Staged{old.base_offset, old.last_offset, old.max_timestamp, true};
    }
  }
  return expect_sequence(batch, sequence_after(history.newest().last_sequence));
}

void ProducerStates::stage(records::BatchView batch) {
  if (!batch.producer_id().valid()) return;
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
    producer.staged_index.reset();
    oldest_append_ms_ = std::min(oldest_append_ms_, now_ms);
  }
  staged_.clear();
}

void ProducerStates::roll_back() {
  for (const Change& change : staged_) {
    change.producer->second.staged_index.reset();
    if (change.producer->second.published.empty()) producers_.erase(change.producer);
  }
  staged_.clear();
}

bool ProducerStates::expire(int64_t now_ms, int64_t expiry_ms) {
  if (!staged_.empty() || now_ms - oldest_append_ms_ < expiry_ms) return false;
  oldest_append_ms_ = INT64_MAX;
  return std::erase_if(producers_, [&](const auto& entry) {
           if (now_ms - entry.second.published.last_append_ms >= expiry_ms) return true;
           oldest_append_ms_ = std::min(oldest_append_ms_, entry.second.published.last_append_ms);
           return false;
         }) > 0;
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
  *this = {};
  for (const auto& [id, history] : snapshot) {
    producers_[id].published = history;
    oldest_append_ms_ = std::min(oldest_append_ms_, history.last_append_ms);
  }
}

}  // namespace millrace::storage
