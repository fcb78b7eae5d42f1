#pragma once

#include <memory>
#include <optional>

#include "storage/answer.h"
#include "storage/appender.h"
#include "storage/inspector.h"
#include "storage/keeper.h"
#include "storage/workshop.h"

namespace millrace::storage {

// Runs a log's chores, one at a time, and is their workshop.
class Chores final : public Workshop {
 public:
  enum class Priority : uint8_t { ordinary, urgent };

  Chores(LoopStorage& storage, LogContents& log, PoolWork& pool, Appender& appender,
         std::optional<Keeper>& keeper, Inspector& inspector)
      : Workshop(log, storage.disk, storage.clock, pool),
        storage_(storage),
        log_(log),
        appender_(appender),
        keeper_(keeper),
        inspector_(inspector) {}

  // An urgent chore calls off an ordinary one.
  template <typename T>
  io::Future<Result<T>> start(io::Task<Result<T>> chore, Priority priority = Priority::ordinary) {
    if (const Result<> serving = log_.serving(); !serving) return ready<T>(fail(serving.error()));
    if (log_.paused || (holds_ordinary_ && priority == Priority::ordinary))
      return ready<T>(fail(Errc::in_use, "the log in {} is being moved", log_.folder));
    if (!scope_.empty() && priority <= running_)
      return ready<T>(fail(Errc::in_use, "the log in {} is being rewritten", log_.folder));
    call_off();
    running_ = priority;
    return launch(scope_, perform(std::move(chore)));
  }

  void call_off();
  // While held, no ordinary chore starts.
  void hold_ordinary(bool held) { holds_ordinary_ = held; }

  Result<> roll() override;
  std::shared_ptr<SegmentWriter> begin_replacement(const Segment& first) override;
  io::Future<Result<>> replace(const SegmentWriter& finished) override;
  io::Future<Result<>> delete_before(Offset start) override;
  void set_clean_state(CleanState state) override;
  void forget_aborted(std::vector<Offset> markers) override;
  io::Task<> find_damage(Offset offset) override;

 private:
  template <typename T>
  io::Task<Result<T>> perform(io::Task<Result<T>> chore) {
    // One that was called off may have left a file on its way in.
    co_await keeper_->replacement_over();
    Result<T> outcome = co_await chore;
    abandon_writer();
    co_return outcome;
  }

  void abandon_writer();

  LoopStorage& storage_;
  LogContents& log_;
  Appender& appender_;
  std::optional<Keeper>& keeper_;
  Inspector& inspector_;
  std::shared_ptr<SegmentWriter> writer_;  // Until the keeper has taken its file.
  Priority running_ = Priority::ordinary;
  bool holds_ordinary_ = false;
  io::Scope scope_;
};

}  // namespace millrace::storage
