#include "storage/offline/known_markers.h"

#include <algorithm>

#include "records/control.h"

namespace millrace::storage::offline {

std::map<Offset, SharedBytes> known_markers(const Transactions& transactions, Offset from, Offset to,
                                            int64_t timestamp) {
  std::map<Offset, SharedBytes> markers;
  const auto add = [&](Offset offset, const records::Marker& marker, int64_t time) {
    if (offset < from || offset >= to) return;
    SharedBytes batch = records::marker_batch(marker, time);
    records::stamp_base_offset(batch.span(), offset);
    markers[offset] = std::move(batch);
  };
  const std::vector<AbortedTransaction> aborts = transactions.aborted_between(from, to);
  // The lowest epochs fence nobody, and the producer's later markers have the true ones.
  for (const AbortedTransaction& abort : aborts)
    add(abort.marker_offset, {abort.producer, 0, 0, false}, timestamp);
  for (const auto& [producer, last] : transactions.standings()) {
    // An abort that is not listed ended no records, so it makes no difference.
    const bool commits = std::ranges::count(aborts, last.marker, &AbortedTransaction::marker_offset) == 0;
    add(last.marker, {producer, last.marker_epoch, last.coordinator_epoch, commits}, last.marker_timestamp);
  }
  return markers;
}

}  // namespace millrace::storage::offline
