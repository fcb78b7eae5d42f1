#pragma once

#include <functional>

#include <millrace/consumer.h>

namespace millrace::cli {

// Shows `each` the records of some partitions, from one offset to before another, in each one's order.
using Scan = std::function<void(const Offsets& from, const Offsets& to,
                                const std::function<void(const ConsumedRecord&)>& each)>;

// Where to start in each partition of a topic so as to read its last `count` records: those left by taking,
// again and again, the newest of the partitions' last records. Offsets that hold nothing for a reader do not
// count, so it reads backwards in growing steps.
Offsets start_of_last(int64_t count, const Offsets& beginnings, const Offsets& ends, const Scan& scan);

}  // namespace millrace::cli
