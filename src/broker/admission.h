#pragma once

#include <memory>

#include "config/broker_config.h"
#include "io/network.h"

namespace millrace::broker {

// Holds a broker to its limits on connections.
class Admission {
 public:
  // `descriptors` is how many the process can spare for connections.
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
