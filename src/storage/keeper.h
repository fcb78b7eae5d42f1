#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "storage/disk_job.h"
#include "storage/landmarks.h"
#include "storage/log_contents.h"
#include "storage/loop_storage.h"
#include "storage/page_budget.h"
#include "storage/pool_work.h"
#include "storage/start_mover.h"
#include "storage/write_behind.h"

namespace millrace::storage {

// Runs a log's background writes, one DiskJob at a time. So they need no locks and cannot overtake
// each other, and all who ask for a sync during one job share the next.
class Keeper final : public SegmentOwner {
 public:
  Keeper(LoopStorage& storage, LogContents& contents, Landmarks& landmarks, PoolWork& pool);
  ~Keeper();

  // Starts a job if one is called for and none is running. Cheap enough to call after every append.
  void advance();

  io::Future<Result<>> sync();
  void sync_for_eviction() override;
  Offset synced_offset() const { return synced_offset_; }

  bool has_unsaved_gap() const { return contents_.last_gap >= saved_.end; }

  // As Workshop::replace(), one at a time. The file is removed if it is not taken.
  io::Future<Result<>> replace(std::unique_ptr<Segment> fresh);
  io::Future<io::Done> replacement_over();
  // Deletes the segments below `start`, once a checkpoint without them is durable.
  io::Future<Result<>> delete_before(Offset start);
  // Syncs and checkpoints that are due by now.
  void tick();
  bool has_work_ahead() const { return contents_.unsaved || running_.has_value() || start_mover_.busy(); }
  // Gives back the space that an idle log has reserved.
  void release_reserve();

  // Trims the active segment and writes the last checkpoint.
  io::Future<Result<>> save_for_close();
  // Leaves a checkpoint that describes the whole log.
  io::Future<Result<>> save_for_cut();
  // No job starts in between. Only for a log that has been saved, and is not in use.
  void pause() { paused_ = true; }
  void resume();
  // Starts no more jobs, and answers those who wait for one.
  void halt();

 private:
  using Waiters = std::vector<io::Promise<Result<>>>;

  // How far a checkpoint knows the log.
  struct Saved {
    LeaderEpoch epoch;
    Offset end;
  };

  struct Replacement {
    std::unique_ptr<Segment> fresh;
    io::Promise<Result<>> promise{};
    std::vector<io::Promise<io::Done>> onlookers{};
  };

  // What the running job will have achieved.
  struct Goal {
    std::optional<Offset> synced_offset;
    std::shared_ptr<const LogStart> start;  // If its checkpoint moves the start.
    Offset high_watermark;
    Saved saved;
    bool replaces = false;
    uint64_t written_out_bytes = 0;
    Waiters waiters;
  };

  bool job_due() const;
  bool needs_checkpoint(Saved saved) const;
  io::Future<Result<>> wait_for_next_job();
  void start_job();
  void plan_segments(DiskJob& job, bool sync, bool checkpoint);
  void plan_checkpoint(DiskJob& job, Goal& goal);
  void run_job(const std::shared_ptr<DiskJob>& job);
  void finish_job(const DiskJob& job, const Result<>& outcome);
  Result<> finish_checkpoint(const DiskJob& job, const Goal& goal);
  void end_replacement(const Result<>& outcome);
  void give_up(const Error& why);
  void note_settled(const DiskJob::SegmentWork& work);
  void move_start(const LogStart& start);

  LoopStorage& storage_;
  LogContents& contents_;
  Landmarks& landmarks_;
  PoolWork& pool_;
  WriteBehind write_behind_;
  StartMover start_mover_;
  std::shared_ptr<PageBudget::Release> release_pages_;

  std::optional<Goal> running_;
  Waiters waiters_;  // For the next job.
  bool sync_wanted_ = false;
  bool checkpoint_wanted_ = false;
  bool indexes_stalled_ = false;  // The disk is full: they wait for the next checkpoint.
  bool halted_ = false;
  bool paused_ = false;
  std::optional<Replacement> replacement_;
  std::vector<DiskJob::Swap> swaps_;
  std::vector<SegmentSummary> discards_;
  std::vector<DiskJob::Range> deletions_;
  io::Timer retry_timer_;

  Offset synced_offset_;
  Offset settled_base_;  // The active segment when the last job was planned.
  Saved saved_;
  uint64_t saved_position_;
  const uint64_t opened_position_;
  std::optional<io::Instant> checkpoint_deadline_;
  std::optional<io::Instant> unsynced_since_;
};

}  // namespace millrace::storage
