#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/check.h"
#include "records/control.h"
#include "records/reader.h"

namespace millrace::storage::model {

struct Record {
  Offset offset;
  int64_t timestamp = -1;
  std::string key;
  std::optional<std::string> value;

  bool operator==(const Record&) const = default;
};

struct Batch {
  static Batch of(records::BatchView view) {
    Batch batch{.base = view.base_offset(),
                .end = view.next_offset(),
                .epoch = view.leader_epoch(),
                .producer = view.producer_id(),
                .producer_epoch = view.producer_epoch(),
                .last_sequence = view.last_sequence(),
                .transactional = view.is_transactional(),
                .marker = records::read_marker(view)};
    const Result<> read = records::for_each_record(view, [&](const records::Record& record) {
      batch.records.push_back(
          {record.offset, record.timestamp, std::string(as_text(record.key.value_or(ByteView()))),
           record.value ? std::optional<std::string>(as_text(*record.value)) : std::nullopt});
    });
    MILLRACE_CHECK(read.has_value());
    return batch;
  }

  Offset base, end;
  LeaderEpoch epoch;
  ProducerId producer;
  int16_t producer_epoch = -1;
  int32_t last_sequence = -1;
  bool transactional = false;
  std::optional<records::Marker> marker;
  std::vector<Record> records;
};

// What a consumer makes of a topic: the newest value of each key.
using Table = std::map<std::string, std::string>;

inline void apply(const Record& record, Table& table) {
  table.erase(record.key);
  if (record.value) table[record.key] = *record.value;
}

// Every batch that was written and not cut off. It forgets nothing, and answers by looking at them all.
struct History {
  Offset end() const { return batches.empty() ? Offset(0) : batches.back().end; }

  void cut(Offset from) {
    std::erase_if(batches, [&](const Batch& batch) { return batch.base >= from; });
  }

  const Batch* last_of(ProducerId producer) const {
    const auto found = std::find_if(batches.rbegin(), batches.rend(),
                                    [&](const Batch& batch) { return batch.producer == producer; });
    return found == batches.rend() ? nullptr : &*found;
  }

  // The marker that ends the batch's transaction, if there is one.
  const Batch* marker_of(const Batch& batch) const {
    const Batch* last = batches.data() + batches.size();
    const Batch* found = std::find_if(
        &batch, last, [&](const Batch& later) { return later.marker && later.producer == batch.producer; });
    return batch.transactional && found != last ? found : nullptr;
  }

  bool is_aborted(const Batch& batch) const {
    const Batch* marker = marker_of(batch);
    return !batch.marker && marker != nullptr && !marker->marker->commits;
  }

  // For a log that knows of no batch below `from`.
  Offset stable(Offset high_watermark, Offset from = Offset(0)) const {
    for (const Batch& batch : batches) {
      if (batch.end <= from) continue;
      if (batch.base >= high_watermark) break;
      const Batch* marker = marker_of(batch);
      if (batch.transactional && (marker == nullptr || marker->base >= high_watermark)) return batch.base;
    }
    return high_watermark;
  }

  // What a reader of committed records gets from a log that was never compacted.
  std::vector<Record> committed(Offset from, Offset to) const {
    std::vector<Record> found;
    for (const Batch& batch : batches) {
      if (batch.marker || is_aborted(batch)) continue;
      std::ranges::copy_if(batch.records, std::back_inserter(found),
                           [&](const Record& record) { return from <= record.offset && record.offset < to; });
    }
    return found;
  }

  std::vector<Batch> batches;
};

}  // namespace millrace::storage::model
