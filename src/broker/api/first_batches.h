#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "base/ids.h"
#include "records/batch.h"

namespace millrace::broker {

// The idempotent producers whose first batch for a partition came on one connection and has not been
// acknowledged. A log takes any sequence from a producer that it does not know, since it may have forgotten
// it; but what follows a refused first batch must not overtake it.
class FirstBatches {
 public:
  // The topic is as the request names it, since this broker may not know it yet.
  struct Key {
    ProducerId producer;
    size_t topic_name_hash;
    PartitionId partition;

    auto operator<=>(const Key&) const = default;
  };

  // Sees every batch, valid or not. Returns a key if it is such a first batch, or follows one.
  std::optional<Key> note(std::string_view topic, const PartitionId& partition, ByteView bytes) {
    if (bytes.size() < records::kBatchHeaderSize) return std::nullopt;
    const records::BatchView batch(bytes);
    const bool first = batch.base_sequence() == 0;
    if (!batch.producer_id().valid() || (!first && open_.empty())) return std::nullopt;
    const Key key{batch.producer_id(), std::hash<std::string_view>()(topic), partition};
    if (first) {
      if (open_.size() == kMaxOpen) open_.clear();
      open_.insert(key);
    }
    return open_.contains(key) ? std::optional(key) : std::nullopt;
  }

  void acknowledge(const Key& key) { open_.erase(key); }

 private:
  static constexpr size_t kMaxOpen = 10'000;

  std::set<Key> open_;
};

}  // namespace millrace::broker
