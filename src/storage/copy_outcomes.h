// A log that was copied from a compacted one has never seen the aborted transactions that compaction took
// out. A patch from a replica that still has their records would bring them back as committed.
#pragma once

#include "storage/transactions.h"

namespace millrace::storage {

// On the replica that gives the copy: lists its aborted and its undecided batches.
void list_outcomes(Copy& copy, Offset from, const Transactions& transactions, Offset high_watermark);

// On the one that takes it. Of the batches whose transactions it has neither as open nor as aborted, the
// aborted ones lose their records, and the first undecided one ends the copy. If the copy begins with such
// undecided ones, it becomes missing as far as they reach.
void admit_outcomes(Copy& copy, Offset from, const Transactions& transactions);

}  // namespace millrace::storage
