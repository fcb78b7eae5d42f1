#include "io/tls_reload.h"

#include "base/log.h"

namespace millrace::io {

Task<> keep_reloading(std::shared_ptr<TlsContext> tls, std::string use, Millis interval, Executor& pool) {
  std::string complaint;  // The last one, which is not repeated.
  while (interval > Millis(0)) {
    co_await sleep(interval);
    const Result<bool> changed = co_await run_on(pool, [tls] { return tls->reload(); });
    if (changed && *changed) log::info("reloaded the certificates of {}", use);
    if (!changed && changed.error().message != complaint) {
      log::warn("keeping the old certificates of {}: {}", use, changed.error().message);
    }
    complaint = changed ? "" : changed.error().message;
  }
}

}  // namespace millrace::io
