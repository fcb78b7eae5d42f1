#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include <millrace/producer.h>

#include "io/clock.h"
#include "records/encoding.h"

namespace millrace::client::producer {

// Who wrote a batch, as brokers see it.
struct Identity {
  ProducerId id;
  int16_t epoch = -1;

  bool operator==(const Identity&) const = default;
};

// What lets a broker tell a retry from a new batch.
struct Stamp {
  Identity identity;
  int32_t sequence = -1;

  // Sequences go from INT32_MAX on to 0.
  Stamp after(int32_t records) const {
    return {identity, static_cast<int32_t>((int64_t{sequence} + records) & INT32_MAX)};
  }
  bool operator==(const Stamp&) const = default;
};

// What became of a batch.
struct Fate {
  int64_t base_offset = -1;
  int64_t append_time = -1;  // If the topic sets timestamps itself.
  std::optional<ClientError> error;
};

// Records for one partition, encoded where they will be sent from, and their callbacks. It is filled under
// the accumulator's lock, and then belongs to the loop.
class Batch {
 public:
  struct Listener {
    OnDelivery call;
    int64_t timestamp;
    int32_t index;
  };

  // The memory, which can serve one batch after another.
  struct Storage {
    SharedBytes bytes;
    std::vector<Listener> listeners;
  };

  // Its share of the buffer.
  struct Lease {
    uint64_t serial;
    size_t bytes = 0;
  };

  // `storage` has room for a header.
  Batch(Storage storage, io::Instant opened) : storage_(std::move(storage)), opened_(opened) {}

  // `content` is the record's content_size(). Room is doubled as needed, but not past `limit` without need.
  template <typename AnyRecord>
  void add(const AnyRecord& record, size_t content, int64_t timestamp, OnDelivery& on_delivery,
           size_t limit) {
    if (size_with(content) > storage_.bytes.size()) [[unlikely]] {
      grow(size_with(content), limit);
    }
    if (count_ == 0) base_timestamp_ = timestamp;
    max_timestamp_ = std::max(max_timestamp_, timestamp);
    if (on_delivery) storage_.listeners.emplace_back(Listener{std::move(on_delivery), timestamp, count_});
    uint8_t* start = storage_.bytes.data();
    size_ = static_cast<size_t>(
        records::write_record(start + size_, record, content, timestamp - base_timestamp_, count_++) - start);
  }

  size_t size() const { return size_; }
  // At most, after one more record.
  size_t size_with(size_t content) const { return size_ + content + records::kMaxRecordOverhead; }
  int32_t count() const { return count_; }
  io::Instant opened() const { return opened_; }
  size_t records_without_callback() const { return static_cast<size_t>(count_) - storage_.listeners.size(); }

  // Ends the adding of records. Does nothing a second time.
  void compress(records::Codec codec);
  // The bytes to send, with the present stamp. Any earlier copy must have been sent or dropped.
  SharedBytes seal(bool transactional);

  // A sealed batch as smaller ones, which begin at 0 and at each of `cuts`. They take over its callbacks and
  // sequence numbers, and the last its lease.
  std::vector<std::shared_ptr<Batch>> divide(const std::set<int32_t>& cuts);

  // Tells each callback the fate, and gives up the memory.
  Storage report(int32_t partition) noexcept;

  std::optional<Lease> lease;
  // These are its queue's.
  std::optional<Stamp> stamp;
  std::optional<Fate> fate;
  int64_t tries = 0;
  bool in_flight = false;
  bool may_be_stored = false;

 private:
  void grow(size_t needed, size_t limit);

  Storage storage_;
  const io::Instant opened_;
  size_t size_ = records::kBatchHeaderSize;
  int32_t count_ = 0;
  int64_t base_timestamp_ = records::kNoTimestamp;
  int64_t max_timestamp_ = records::kNoTimestamp;
  records::Codec codec_ = records::Codec::none;
};

}  // namespace millrace::client::producer
