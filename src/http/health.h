#pragma once

#include <string>

#include "io/task.h"

namespace millrace::broker {
class Broker;
}

// What /healthz and /readyz say. Call these on runtime.control, at any point of the broker's life.
namespace millrace::http {

struct Verdict {
  bool ok = false;   // 200, or else 503.
  std::string text;  // One line, which names nothing of any user's.
};

// Whether the process works, so that restarting it would not help. Returns within five seconds.
io::Task<Verdict> health_of(const broker::Broker& broker);
// Whether clients should be sent here.
Verdict readiness_of(const broker::Broker& broker);

}  // namespace millrace::http
