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

}  // namespace millrace::metadata
