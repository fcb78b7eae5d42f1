#pragma once

#include <memory>

#include "io/clock.h"
#include "io/loop.h"
#include "io/network.h"
#include "io/random.h"

namespace millrace::io {

// As much of the machine as a client needs: one thread with a loop, and sockets. It takes none of the
// program's signals.
class ClientRuntime {
 public:
  explicit ClientRuntime(const char* thread_name = "millrace");
  // Stops the thread and drops queued work. Destroy what lives on the loop first, on that loop.
  ~ClientRuntime();

  Clock& clock();
  Random& random();
  Network& network();
  Loop& loop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::io
