#pragma once

#include "client/caller.h"
#include "client/consumer/committer.h"
#include "client/consumer/locator.h"

namespace millrace::client {

// Brings the partitions that the program holds into line with those that the group gives it. A member sets
// the aim at any time, but what the program holds changes only inside its own calls.
class Handover {
 public:
  Handover(Desk& desk, Committer& committer, Locator& locator)
      : desk_(desk), committer_(committer), locator_(locator) {}

  void set_callbacks(RebalanceCallbacks callbacks);

  // With `announce`, on_assigned is called even if nothing is added.
  void aim(Partitions partitions, bool announce = false);
  // Others may hold the partitions already.
  void lose();
  // Whether the program holds just what was aimed at, and its commits for the rest have been answered.
  bool is_settled() const;

  bool has_work() const;
  // Stops early if a callback throws.
  io::Task<> carry_out(Program& program);
  // Takes everything from the program. It does not settle again until reopen().
  io::Task<> close(Program& program);
  void reopen();

 private:
  io::Task<> release(Partitions partitions, Program& program);
  io::Task<> grant(Program& program);

  Desk& desk_;
  Committer& committer_;
  Locator& locator_;
  std::shared_ptr<const RebalanceCallbacks> callbacks_;
  Partitions held_;
  Partitions aim_;
  bool is_at_aim_ = true;
  bool must_announce_ = false;
  bool is_releasing_ = false;
  bool is_closing_ = false;
  uint64_t commits_to_await_ = 0;
};

}  // namespace millrace::client
