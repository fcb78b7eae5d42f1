#pragma once

#include <deque>
#include <optional>

#include "controller/member/line.h"

namespace millrace::controller {

// This broker's unused producer ids. A member of a cluster asks for more before they run out, so that
// producers can start while the controller is away. On the control loop.
class ProducerIdPool {
 public:
  ProducerIdPool(const Context& context, Line& line) : context_(context), line_(line) {}

  void add(ProducerIdBlock block);
  io::Task<Result<ProducerId>> next(metadata::BrokerEpoch epoch);
  void top_up(metadata::BrokerEpoch epoch);

 private:
  void drop_imported();
  io::Task<> reserve(metadata::BrokerEpoch epoch);

  const Context& context_;
  Line& line_;
  std::deque<ProducerIdBlock> blocks_;
  int64_t left_ = 0;
  std::optional<Error> failure_;
  Signal reserved_;
  io::Scope scope_;
};

}  // namespace millrace::controller
