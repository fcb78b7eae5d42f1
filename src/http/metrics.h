#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/task.h"

namespace millrace::broker {
class Broker;
}

namespace millrace::http {

inline constexpr std::string_view kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

struct Readings;

// What /metrics says. Make it anywhere; call and destroy it on runtime.control, before the broker is
// destroyed and once the tasks that await it are cancelled. It holds next to nothing until the first scrape.
class Metrics {
 public:
  explicit Metrics(const broker::Broker& broker);
  ~Metrics();

  // At any point of the broker's life. Returns within four seconds, whatever loops, disks and peers do. Calls
  // that overlap share the work.
  io::Task<std::shared_ptr<const Readings>> read();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Prometheus's text format. It can take milliseconds, so call it on a thread that is none of the broker's.
std::string exposition(const Readings& readings);

}  // namespace millrace::http
