#pragma once

#include <vector>

#include "metadata/zookeeper/format.h"
#include "metadata/zookeeper/session.h"

namespace millrace::metadata::zookeeper {

// The two nodes that change. Where there is no tree they are empty, and their versions negative.
struct Roots {
  Head head;
  int32_t head_version = -1;
  ClaimNode controller;
  int32_t controller_version = -1;

  bool exist() const { return head_version >= 0 && controller_version >= 0; }
};

io::Task<Result<Roots>> read_roots(Session& session, Watch watch = Watch::no);

// These two answer Errc::not_found for what has been trimmed.
io::Task<Result<std::vector<EntryNode>>> read_entry_nodes(Session& session, LogIndex first, LogIndex last);
io::Task<Result<Trail>> read_trail(Session& session, Parts snapshot);

// Store::tail(). It leaves watches on all that a later tail depends on.
io::Task<Result<Tail>> read_tail(Session& session, Position after);

}  // namespace millrace::metadata::zookeeper
