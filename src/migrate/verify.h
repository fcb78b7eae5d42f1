#pragma once

#include "migrate/session.h"

namespace millrace::migrate {

// Reads both sides of each partition, as far as both have come, and tells the observer its verdict. Gives the
// number of those that differ.
io::Task<Outcome<int64_t>> verify(Session& session, const Pairs& pairs);

}  // namespace millrace::migrate
