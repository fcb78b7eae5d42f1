#pragma once

#include <map>
#include <span>

#include "records/batch.h"
#include "storage/log_types.h"

namespace millrace::storage {

// Tells whether a batch belongs to one of some transactions.
class TransactionSpans {
 public:
  explicit TransactionSpans(std::span<const AbortedTransaction> transactions) {
    for (const AbortedTransaction& each : transactions)
      firsts_.emplace(std::pair(each.producer, each.marker_offset), each.first_offset);
  }

  bool hold(records::BatchView batch) const {
    if (!batch.is_transactional() || batch.is_control()) return false;
    const auto next = firsts_.lower_bound({batch.producer_id(), batch.base_offset()});
    return next != firsts_.end() && next->first.first == batch.producer_id() &&
           next->second <= batch.last_offset();
  }

 private:
  std::map<std::pair<ProducerId, Offset>, Offset> firsts_;  // By producer and marker.
};

}  // namespace millrace::storage
