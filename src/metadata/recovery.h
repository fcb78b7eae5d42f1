#pragma once

#include <cstdint>
#include <span>

#include "base/result.h"
#include "metadata/view.h"

namespace millrace::metadata {

// The metadata with which a cluster can carry on from `source`, however old that is. The changes since are
// unknown, so every counter jumps to a floor set by the clock, and past its value in each of `known`; and
// nobody is taken to be alive, or to hold all of a partition that has other replicas.
// The view starts a new history, whose chain is `chain`.
Result<View> recovered_view(const View& source, std::span<const View> known, int64_t wall_ms, uint64_t chain);

// A restore can undo a reassignment, so a replica that is missing from `after` may be the last good copy.
// Told by the leap in producer ids; it errs only towards true.
bool may_span_a_restore(const Image& before, const Image& after);

}  // namespace millrace::metadata
