#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "metadata/zookeeper/session.h"

namespace millrace::metadata::zookeeper {

// Keeps the ephemeral node of this process's claim in place across sessions, and removes those of claims
// that it has given up. It works in the background, beside the store's calls.
class Presence {
 public:
  explicit Presence(Session& session) : session_(session) {}

  void hold(uint64_t token);
  void release();
  // For a claim that may have landed without its maker knowing.
  void disown(uint64_t token);
  // Call on every event of the session.
  void check();

 private:
  io::Task<> run();
  io::Task<Result<>> mend();

  Session& session_;
  std::optional<uint64_t> held_;
  std::vector<uint64_t> disowned_;
  bool due_ = false;
  io::Scope scope_;
};

}  // namespace millrace::metadata::zookeeper
