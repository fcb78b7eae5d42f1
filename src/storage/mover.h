#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/chores.h"
#include "storage/move_folders.h"

namespace millrace::storage {

// Copies a log's files to another disk while the log is in use, and then has it go on there. The copy ends up
// as `kill -9` would leave the source, so what the log holds in memory stays true, and the source disk needs
// no space. One step at a time; a step that is Errc::not_leader or Errc::no_descriptors may be tried again.
class Mover {
 public:
  struct Progress {
    uint64_t bytes = 0;
    uint64_t bytes_left = 0;
    int64_t offsets_left = 0;  // An estimate.
  };

  // `after_pause` is called, if it is set, when a pause is over.
  Mover(LoopStorage& storage, LogContents& contents, PoolWork& pool, std::optional<Keeper>& keeper,
        Chores& chores, io::Callback& after_pause);
  ~Mover();

  // `paths.future` is an empty folder.
  void begin(MovePaths paths);
  // Between two steps. The folders are the caller's to remove.
  void end();

  Progress progress() const;
  // Durably copies up to `max_bytes` more, and says how many.
  io::Future<Result<uint64_t>> copy(uint64_t max_bytes);
  // Whether finish() would have no more than that to copy, in a few files.
  bool is_within(uint64_t max_bytes) const;
  // Pauses the log, copies the rest and commits. `on_moved` is called before the log goes on. After an error
  // the log is where it was, or has stopped; then only recovery may remove the future folder.
  io::Future<Result<>> finish(io::Callback on_moved);

  // The log has just become shorter.
  void on_cut();

 private:
  // Of the log file and the two indexes.
  using Sizes = std::array<uint32_t, 3>;

  // What the future folder has of a segment.
  struct Copied {
    uint32_t generation = 0;
    Sizes sizes{};
    std::array<bool, 3> exact{};  // The file exists, and has nothing past that size.
  };

  struct Piece {
    SegmentSummary segment;
    size_t file = 0;  // Which of kSegmentSuffixes.
    uint32_t from = 0, to = 0;
    bool was_cold = false;
  };

  // Planned on the loop, and run on the pool.
  struct Job {
    Result<> run(io::Disk& disk);
    Result<> copy(io::Disk& disk, Piece& piece) const;

    MovePaths paths;
    std::vector<Offset> removals;
    std::vector<Piece> pieces;
    bool is_all = true;  // Nothing had to be left for a later job.
    size_t removed = 0, copied = 0;
  };

  Copied copied_of(const Segment& segment) const;
  std::shared_ptr<Job> plan(uint64_t max_bytes, size_t max_files) const;
  uint64_t note_done(const Job& job);
  void commit();
  void go_on_at_target();
  void resume(Result<> outcome);

  LoopStorage& storage_;
  LogContents& contents_;
  PoolWork& pool_;
  std::optional<Keeper>& keeper_;
  Chores& chores_;
  io::Callback& after_pause_;

  MovePaths paths_;
  std::map<Offset, Copied> copied_;  // By base.
  uint64_t bytes_in_all_ = 0;        // Those too that have since been replaced or deleted.
  io::Callback on_moved_;
  std::optional<io::Promise<Result<>>> finished_;
  io::Scope scope_;
};

}  // namespace millrace::storage
