#include "base/check.h"

#include <cstdlib>

#include "base/log.h"

namespace millrace {

void check_failed(const char* condition, const char* file, int line) {
  log::error("stopping on a broken invariant, which is a bug in Millrace: {} at {}:{}", condition, file,
             line);
  std::abort();
}

}  // namespace millrace
