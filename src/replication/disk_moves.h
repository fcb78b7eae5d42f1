#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "io/runtime.h"
#include "io/signal.h"
#include "metadata/image.h"
#include "replication/data_folders.h"
#include "replication/partition.h"
#include "replication/throttles.h"

namespace millrace::replication {

// Moves one loop's replicas between data folders, one at a time and in the order asked.
class DiskMoves {
 public:
  // What Kafka calls a future replica.
  struct Future {
    size_t folder = 0;
    uint64_t bytes = 0;
    int64_t offset_lag = 0;
  };

  using OnMoved = std::function<void(const PartitionId&, size_t folder)>;

  DiskMoves(io::Runtime& runtime, const std::shared_ptr<DataFolders>& folders, const Throttles& throttles,
            OnMoved on_moved);
  ~DiskMoves();

  // Calls off any move of it to another folder, then starts one unless it is in `target`. Answers once the
  // move would be resumed by a restart, or no longer would.
  io::Future<Result<>> request(std::shared_ptr<Partition> partition, size_t source, size_t target);
  // For a replica that has yet to be opened here.
  void wish(const PartitionId& id, size_t target) { wishes_[id] = target; }
  std::optional<size_t> wished_folder(const PartitionId& id) const;
  void on_opened(const std::shared_ptr<Partition>& partition, size_t folder);
  // Not while its log is paused.
  void forget(const PartitionId& id);
  void forget_wishes_unless(const metadata::Image& image);
  // For good. The next start resumes what is left. When this ends, no log is paused.
  io::Task<> stop();

  std::optional<Future> future_of(const PartitionId& id) const;
  size_t count() const { return moves_.size(); }

 private:
  struct Move;
  using MovePtr = std::shared_ptr<Move>;

  io::Task<Result<>> start(std::shared_ptr<Partition> partition, size_t source, size_t target);
  Result<> check_target(size_t target, uint64_t bytes) const;
  io::Task<> run(MovePtr move);
  io::Task<Result<>> carry(Move& move);
  io::Task<Result<>> step(Move& move);
  io::Task<> tidy_after(const Move& move);

  io::Runtime& runtime_;
  const std::shared_ptr<DataFolders>& folders_;
  const Throttles& throttles_;
  const OnMoved on_moved_;
  std::map<PartitionId, size_t> wishes_;
  std::map<PartitionId, MovePtr> moves_;
  std::map<uint64_t, MovePtr> line_;  // By turn. The first is being copied.
  uint64_t next_turn_ = 0;
  bool stopped_ = false;
  io::Scope scope_;
};

// At the start, before any log is opened. These block.

// Notes in `folders` what moves have left in one of them.
Result<> find_unfinished_moves(io::Disk& disk, DataFolders& folders, size_t folder);
// Gives one whole copy of a partition that was noted so the log's name, and removes the others; unless that
// takes a folder that has failed. Returns the target of a move that should begin again.
Result<std::optional<size_t>> settle_move(io::Disk& disk, DataFolders& folders, const metadata::Image& image,
                                          const PartitionId& id);

}  // namespace millrace::replication
