#pragma once

#include <memory>

#include "io/runtime.h"
#include "io/task.h"

namespace millrace::io {

// The machine itself: a thread for each loop, the pool, sockets and files.
class RealRuntime {
 public:
  explicit RealRuntime(size_t loop_count);
  // Stops every thread and drops queued work. Destroy what lives on the loops first, on those loops.
  ~RealRuntime();

  Runtime& get();

  // Runs `task` on `loop` and waits for it. Not from a loop.
  void block_on(Loop& loop, Task<> task);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::io
