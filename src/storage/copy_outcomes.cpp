#include "storage/copy_outcomes.h"

#include "records/filter.h"
#include "storage/transaction_spans.h"

namespace millrace::storage {

using records::BatchView;

void list_outcomes(Copy& copy, Offset from, const Transactions& transactions, Offset high_watermark) {
  const TransactionSpans undecided(transactions.undecided(high_watermark));
  const TransactionSpans aborted(transactions.aborted_between(from, copy.next));
  for (const BatchView batch : records::Batches(copy.batches.view())) {
    if (undecided.hold(batch)) {
      copy.undecided.insert(batch.base_offset());
    } else if (aborted.hold(batch)) {
      copy.aborted.insert(batch.base_offset());
    }
  }
}

void admit_outcomes(Copy& copy, Offset from, const Transactions& transactions) {
  if (copy.aborted.empty() && copy.undecided.empty()) return;
  const TransactionSpans unsettled(transactions.undecided(Offset(0)));
  const TransactionSpans aborted(transactions.aborted_between(from, copy.next));
  Bytes admitted;
  const auto admit = [&](ByteView bytes) { admitted.insert(admitted.end(), bytes.begin(), bytes.end()); };
  for (const BatchView batch : records::Batches(copy.batches.view())) {
    const bool known = unsettled.hold(batch) || aborted.hold(batch);
    const bool must_wait = !known && copy.undecided.contains(batch.base_offset());
    if (must_wait && (copy.missing || batch.base_offset() <= from)) {
      copy.missing = true;
      copy.next = batch.next_offset();
      continue;
    }
    if (copy.missing) break;
    if (must_wait) {
      copy.next = batch.base_offset();
      break;
    }
    if (!known && copy.aborted.contains(batch.base_offset())) {
      admit(records::emptied_batch(batch).view());
    } else {
      admit(batch.bytes());
    }
  }
  copy.batches = SharedBytes::copy_of(admitted);
}

}  // namespace millrace::storage
