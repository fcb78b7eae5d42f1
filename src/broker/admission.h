#pragma once

#include <memory>

#include "config/broker_config.h"
#include "io/network.h"

namespace millrace::broker {

// How many of a process's `limit` descriptors may go to the connections that it accepts.
size_t descriptors_for_connections(size_t limit);

// Holds a broker to its limits on connections.
class Admission {
 public:
  // `descriptors` is how many the process can spare for connections. `config` outlives this.
  Admission(const config::BrokerConfig& config, io::Clock& clock, size_t descriptors);
  ~Admission();

  // On the control loop. A stream that counts until it is destroyed, on whichever thread; or null, having
  // closed it and logged why.
  std::unique_ptr<io::Stream> admit(std::unique_ptr<io::Stream> stream, const config::Listener& listener);

 private:
  struct Counts;
  const std::shared_ptr<Counts> counts_;
};

}  // namespace millrace::broker
