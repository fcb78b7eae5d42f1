#pragma once

#include <cstdint>
#include <map>

#include "base/bytes.h"
#include "storage/transactions.h"

namespace millrace::storage::offline {

// The markers in [from, to) that can be made again from what a checkpoint keeps: every abort, and each
// producer's last marker. They have their offsets, and no leader epoch. One whose time is not kept gets
// `timestamp`.
std::map<Offset, SharedBytes> known_markers(const Transactions& transactions, Offset from, Offset to,
                                            int64_t timestamp);

}  // namespace millrace::storage::offline
