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

void ProducerStates::State::add(records::BatchView batch) {
  if (batch.producer_epoch() != epoch) count = 0;
  epoch = batch.producer_epoch();
  if (count == kRemembered) {
    std::copy(batches.begin() + 1, batches.end(), batches.begin());
    --count;
  }
  batches[count++] = {batch.base_sequence(), batch.last_sequence(), batch.base_offset(), batch.last_offset(),
                      batch.max_timestamp()};
}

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
  const State& state = producer.staged_index ? staged_[*producer.staged_index].state : producer.published;
  if (batch.producer_epoch() < state.epoch) {
    return fail(Errc::stale_producer_epoch, "producer {} sent epoch {}, but has reached epoch {}",
                batch.producer_id(), batch.producer_epoch(), state.epoch);
  }
  if (batch.producer_epoch() > state.epoch) return expect_sequence(batch, 0);
  for (const Batch& old : std::span(state.batches).first(state.count)) {
    if (old.first_sequence == batch.base_sequence() && old.last_sequence == batch.last_sequence()) {
      return Staged{old.base_offset, old.last_offset, old.max_timestamp, true};
    }
  }
  return expect_sequence(batch, sequence_after(state.batches[state.count - 1].last_sequence));
}

void ProducerStates::stage(records::BatchView batch) {
  if (!batch.producer_id().valid()) return;
  const auto entry = producers_.try_emplace(batch.producer_id()).first;
  Producer& producer = entry->second;
  if (!producer.staged_index) {
    producer.staged_index = staged_.size();
    staged_.push_back({entry, producer.published});
  }
  staged_[*producer.staged_index].state.add(batch);
}

void ProducerStates::commit(int64_t now_ms) {
  for (const Change& change : staged_) {
    change.producer->second = {change.state, now_ms, std::nullopt};
    oldest_append_ms_ = std::min(oldest_append_ms_, now_ms);
  }
  staged_.clear();
}

void ProducerStates::roll_back() {
  for (const Change& change : staged_) {
    change.producer->second.staged_index.reset();
    if (change.producer->second.published.count == 0) producers_.erase(change.producer);
  }
  staged_.clear();
}

bool ProducerStates::expire(int64_t now_ms, int64_t expiry_ms) {
  if (!staged_.empty() || now_ms - oldest_append_ms_ < expiry_ms) return false;
  oldest_append_ms_ = INT64_MAX;
  return std::erase_if(producers_, [&](const auto& entry) {
           if (now_ms - entry.second.last_append_ms >= expiry_ms) return true;
           oldest_append_ms_ = std::min(oldest_append_ms_, entry.second.last_append_ms);
           return false;
         }) > 0;
}

void ProducerStates::release_buffers() {
  if (staged_.empty()) staged_ = std::vector<Change>();
}

void ProducerStates::encode(Bytes& out) const {
  const auto count = std::count_if(producers_.begin(), producers_.end(),
                                   [](const auto& entry) { return entry.second.published.count > 0; });
  append_fields(out, static_cast<uint32_t>(count));
  for (const auto& [id, producer] : producers_) {
    const State& state = producer.published;
    if (state.count == 0) continue;
    append_fields(out, id.value, state.epoch, producer.last_append_ms, state.count);
    for (const Batch& batch : std::span(state.batches).first(state.count)) {
      append_fields(out, batch.first_sequence, batch.last_sequence, batch.base_offset.value,
                    batch.last_offset.value, batch.max_timestamp);
    }
  }
}

void ProducerStates::decode(FieldReader& in) {
  for (uint32_t left = in.read_count(); left > 0; --left) {
    ProducerId id;
    Producer producer;
    State& state = producer.published;
    in.read_all(id.value, state.epoch, producer.last_append_ms, state.count);
    in.require(state.count > 0 && state.count <= kRemembered && producer.last_append_ms >= 0);
    if (!in.ok()) return;
    for (Batch& batch : std::span(state.batches).first(state.count)) {
      in.read_all(batch.first_sequence, batch.last_sequence, batch.base_offset.value, batch.last_offset.value,
                  batch.max_timestamp);
    }
    oldest_append_ms_ = std::min(oldest_append_ms_, producer.last_append_ms);
    producers_[id] = producer;
  }
}

}  // namespace millrace::storage
