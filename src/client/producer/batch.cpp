#include "client/producer/batch.h"

#include "base/check.h"
#include "records/compression.h"
#include "records/reader.h"

namespace millrace::client::producer {

void Batch::grow(size_t needed, size_t limit) {
  SharedBytes larger = SharedBytes::allocate(std::max(needed, std::min(2 * storage_.bytes.size(), limit)));
  std::memcpy(larger.data(), storage_.bytes.data(), size_);
  storage_.bytes = std::move(larger);
}

void Batch::compress(records::Codec codec) {
  if (codec == codec_) return;
  const ByteView body = storage_.bytes.view().first(size_).subspan(records::kBatchHeaderSize);
  storage_.bytes = records::behind_header(records::compress(codec, body));
  size_ = storage_.bytes.size();
  codec_ = codec;
}

SharedBytes Batch::seal(bool transactional) {
  const auto [identity, sequence] = stamp.value_or(Stamp());
  SharedBytes bytes = storage_.bytes.slice(0, size_);
  records::write_header(bytes.span(),
                        {.codec = codec_,
                         .producer_id = identity.id,
                         .producer_epoch = identity.epoch,
                         .base_sequence = sequence,
                         .transactional = transactional},
                        count_, base_timestamp_, max_timestamp_);
  return bytes;
}

std::vector<std::shared_ptr<Batch>> Batch::divide(const std::set<int32_t>& cuts) {
  std::vector<std::shared_ptr<Batch>> pieces;
  auto listener = storage_.listeners.begin();
  int32_t index = 0;
  const records::BatchView sealed(storage_.bytes.view().first(size_));
  const Result<> read = records::for_each_record(sealed, [&](const records::Record& record) {
    if (index == 0 || cuts.contains(index)) {
      pieces.push_back(
          std::make_shared<Batch>(Storage{SharedBytes::allocate(records::kBatchHeaderSize)}, opened_));
      if (stamp) pieces.back()->stamp = stamp->after(index);
    }
    OnDelivery call;
    if (listener != storage_.listeners.end() && listener->index == index) call = std::move(listener++->call);
    pieces.back()->add(record, records::content_size(record), record.timestamp, call, SIZE_MAX);
    ++index;
  });
  MILLRACE_CHECK(read.has_value());
  pieces.back()->lease = std::exchange(lease, std::nullopt);
  return pieces;
}

Batch::Storage Batch::report(int32_t partition) noexcept {
  Delivery delivery{.partition = partition, .error = fate->error};
  const int64_t base_offset = fate->base_offset;
  const int64_t append_time = fate->append_time;
  for (const Listener& listener : storage_.listeners) {
    delivery.offset = base_offset < 0 ? -1 : records::wrapping_add(base_offset, listener.index);
    delivery.timestamp = append_time < 0 ? listener.timestamp : append_time;
    listener.call(delivery);
  }
  storage_.listeners.clear();
  return std::exchange(storage_, {});
}

}  // namespace millrace::client::producer
