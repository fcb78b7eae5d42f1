#pragma once

#include <memory>
#include <string>

#include "io/tls.h"

namespace millrace::io {

// Reloads `tls` on `pool` at each interval until it is cancelled, and logs what came of that. `use` completes
// "the certificates of". With an interval of 0 it ends at once.
Task<> keep_reloading(std::shared_ptr<TlsContext> tls, std::string use, Millis interval, Executor& pool);

}  // namespace millrace::io
