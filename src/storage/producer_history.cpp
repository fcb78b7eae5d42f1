#include "storage/producer_history.h"

#include <algorithm>

namespace millrace::storage {

std::span<const ProducerHistory::Batch> ProducerHistory::retry_window() const {
  return batches().last(std::min<size_t>(count_, kRetryWindow));
}

void ProducerHistory::add(records::BatchView batch) {
  if (empty()) origin_ = batch.last_offset();
  if (count_ == batches_.size()) {
    std::copy(batches_.begin() + 1, batches_.end(), batches_.begin());
    --count_;
  }
  batches_[count_++] = {batch.producer_epoch(), batch.base_sequence(), batch.last_sequence(),
                        batch.base_offset(),    batch.last_offset(),   batch.max_timestamp()};
}

void ProducerHistory::cut(Offset end) {
  while (!empty() && newest().last_offset >= end) --count_;
  if (origin_ >= end) origin_ = Offset();
}

bool ProducerHistory::lacks_older() const {
  return count_ < kRetryWindow && origin_.valid() && (empty() || batches_.front().last_offset > origin_);
}

void ProducerHistory::fill_from(const ProducerHistory& older) {
  for (size_t index = older.count_; index > 0 && lacks_older(); --index) {
    const Batch& batch = older.batches_[index - 1];
    if (batch.last_offset < origin_) return;
    if (!empty() && batch.last_offset >= batches_.front().last_offset) continue;
    std::copy_backward(batches_.begin(), batches_.begin() + count_, batches_.begin() + count_ + 1);
    batches_.front() = batch;
    ++count_;
  }
}

void ProducerHistory::encode(Bytes& out) const {
  append_fields(out, last_append_ms, origin_.value, count_);
  for (const Batch& batch : batches()) {
    append_fields(out, batch.epoch, batch.first_sequence, batch.last_sequence, batch.base_offset.value,
                  batch.last_offset.value, batch.max_timestamp);
  }
}

void ProducerHistory::decode(FieldReader& in) {
  uint8_t count = 0;
  in.read_all(last_append_ms, origin_.value, count);
  in.require(count > 0 && count <= batches_.size() && last_append_ms >= 0 && origin_.valid());
  for (count_ = 0; count_ < count && in.ok(); ++count_) {
    Batch& batch = batches_[count_];
    in.read_all(batch.epoch, batch.first_sequence, batch.last_sequence, batch.base_offset.value,
                batch.last_offset.value, batch.max_timestamp);
    in.require(batch.base_offset.valid() && batch.base_offset <= batch.last_offset &&
               (empty() ? batch.last_offset >= origin_ : batch.last_offset > newest().last_offset));
  }
}

void encode_snapshot(const ProducerSnapshot& producers, Bytes& out) {
  append_fields(out, static_cast<uint32_t>(producers.size()));
  for (const auto& [id, history] : producers) {
    append_fields(out, id.value);
    history.encode(out);
  }
}

ProducerSnapshot decode_snapshot(FieldReader& in, Offset end) {
  ProducerSnapshot producers;
  for (uint32_t left = in.read_count(); left > 0; --left) {
    ProducerId id;
    ProducerHistory history;
    in.read(id.value);
    history.decode(in);
    in.require(in.ok() && history.newest().last_offset < end);
    if (!in.ok()) return {};
    producers[id] = history;
  }
  return producers;
}

}  // namespace millrace::storage
