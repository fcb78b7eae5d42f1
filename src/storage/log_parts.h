#pragma once

#include <optional>

#include "storage/chores.h"
#include "storage/log.h"
#include "storage/mover.h"
#include "storage/reader.h"

namespace millrace::storage {

// What a Log is made of, and the changes that take all of its parts at once: a cut, idling and its end.
struct Log::Parts {
  // Runs on the pool, and gives the checkpoint of the shorter log.
  using CutPlan = std::move_only_function<Result<Bytes>(io::Disk&)>;

  struct CutOutcome {
    Result<StoredLog> log;
    bool untouched = false;  // It failed before it had changed the log.
  };

  Parts(LoopStorage& loop_storage, StoredLog stored_log);
  ~Parts();

  Result<> roll_if_emptied_by(Offset start);
  void apply_retention(int64_t now_ms, Offset high_watermark);
  void release_if_idle();

  io::Future<Result<>> begin_cut(CutPlan plan);
  static CutOutcome run_cut(io::Disk& disk, const LogSpec& spec, CutPlan& plan, int64_t now_ms);
  Result<> adopt(CutOutcome outcome);
  void end_cut(Result<> outcome);

  io::Future<Result<>> begin_ending(io::Callback work);
  void close();
  void remove();
  void release_files();

  LoopStorage& storage;
  StoredLog stored;
  LogContents& contents;
  io::Timer trouble_timer;
  Landmarks landmarks;
  PoolWork pool;
  Appender appender;
  Inspector inspector;
  Reader reader;
  std::optional<Keeper> keeper;  // Made anew by a cut.
  Chores chores;
  io::Scope scrubs;
  bool used = false;                            // Since the last maintenance.
  std::optional<io::Instant> last_used;         // Unset while the log is idle.
  std::optional<io::Promise<Result<>>> ending;  // Of close() or remove().
  std::optional<io::Promise<Result<>>> cut;
  io::Callback deferred_ending;  // Until a cut or a pause is over.
  std::unique_ptr<Mover> mover;  // Made for its first move.
};

}  // namespace millrace::storage
