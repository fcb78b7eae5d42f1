#pragma once

#include <optional>
#include <vector>

#include "metadata/zookeeper/presence.h"
#include "metadata/zookeeper/reader.h"

namespace millrace::metadata::zookeeper {

// Makes an empty, unclaimed tree unless there is one.
io::Task<Result<>> make_tree(Session& session);

// The operations that each create one node of the records' parts.
std::vector<Operation> part_creations(const Parts& parts, ByteView records);

// Store's writes, one at a time. Each multi first checks that this process's fence still stands.
class Writer {
 public:
  Writer(Session& session, Presence& presence, io::Random& random)
      : session_(session), presence_(presence), random_(random) {}

  // Repeats an append whose outcome is unknown until it has landed or never can. Comes before every call.
  io::Task<Result<>> settle();

  io::Task<Result<ControllerEpoch>> claim(BrokerId controller, ControllerEpoch seen);
  io::Task<Result<>> append(Entry entry);
  io::Task<Result<>> save_snapshot(Snapshot snapshot);

 private:
  Result<> check_role(ControllerEpoch epoch) const;
  io::Task<Result<>> load_head();
  io::Task<Result<bool>> guarded(std::vector<Operation> operations);
  io::Task<Result<bool>> move_head(Head head, std::vector<Operation> operations);
  io::Task<Result<>> create_all(std::vector<Operation> creations);

  io::Task<Result<>> commit(const Entry& entry);
  io::Task<Result<>> commit_while_in_office(const Entry& entry);

  io::Task<Result<Trail>> trail_to(LogIndex index);
  io::Task<Result<>> publish(Manifest manifest);
  io::Task<Result<>> trim_entries();
  io::Task<Result<>> trim_parts();

  Session& session_;
  Presence& presence_;
  io::Random& random_;

  ClaimNode role_;  // The last that this process won.
  Head head_;
  std::optional<int32_t> head_version_;  // None when head_ has to be read again.
  std::optional<Entry> in_doubt_;
};

}  // namespace millrace::metadata::zookeeper
