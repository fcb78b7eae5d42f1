#pragma once

#include <millrace/admin.h>

#include "migrate/copier.h"

namespace millrace::migrate {

// Copies what groups have committed, but never past what has been copied of a partition.
class Positions {
 public:
  Positions(Session& session, const Copier& copier) : session_(session), copier_(copier) {}

  // The last time waits for every coordinator and for commits that are in a transaction, and says which
  // groups still run on the source.
  io::Task<Outcome<>> copy(bool is_last);

 private:
  struct Commit {
    int64_t offset = -1;
    std::string metadata;

    bool operator==(const Commit&) const = default;
  };

  using Commits = std::map<TopicPartition, Commit>;

  struct Group {
    Commits seen;     // On the source, when it was last copied.
    Commits settled;  // What the target was then to have.
    bool has_moved = false;
  };

  io::Task<Outcome<>> try_to_copy(const GroupInfo& info, bool is_last);
  io::Task<Outcome<>> copy(const GroupInfo& info, bool is_last);
  io::Task<Outcome<Commits>> fetch(const Site& site, std::string group, bool stable) const;
  io::Task<Outcome<>> commit(std::string group, Commits commits) const;

  Session& session_;
  const Copier& copier_;
  std::map<std::string, Group> groups_;
  io::Instant renew_at_;
};

}  // namespace millrace::migrate
