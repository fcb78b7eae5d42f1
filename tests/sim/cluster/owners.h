#pragma once

#include <map>
#include <set>

#include "io/clock.h"
#include "sim/cluster/violations.h"

namespace millrace::sim {

// Holds the members of one group to one owner for each partition. A member that is cut off cannot know that
// it was replaced, so its claim lapses when its session may have, and from then on its commits must fail.
class Owners {
 public:
  using Partitions = std::set<int32_t>;

  Owners(const io::Clock& clock, Violations& violations) : clock_(clock), violations_(violations) {}

  // The newest coordinator has answered a request sent at `asked`, and cannot remove the member before
  // `until`.
  void on_confirmed(int32_t member, const Partitions& partitions, io::Instant asked, io::Instant until);
  // It has given up all others.
  void on_kept(int32_t member, const Partitions& partitions);
  // The commit was sent at `asked`, and the member has sent nothing since.
  void on_commit_accepted(int32_t member, int32_t partition, io::Instant asked);

  const Partitions& claimed_by(int32_t member) { return claims_[member].partitions; }
  int32_t owned_partitions() const;  // Under claims that have not lapsed.

 private:
  struct Claim {
    Partitions partitions;
    io::Instant told, until;
  };

  struct Handover {
    int32_t member = -1;
    io::Instant asked, told;
  };

  const io::Clock& clock_;
  Violations& violations_;
  std::map<int32_t, Claim> claims_;        // By member.
  std::map<int32_t, Handover> handovers_;  // The latest of each partition.
};

}  // namespace millrace::sim
