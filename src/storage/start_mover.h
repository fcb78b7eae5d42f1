#pragma once

#include <map>
#include <memory>

#include "storage/log_contents.h"
#include "storage/pool_work.h"

namespace millrace::storage {

// Prepares a log's next start for a checkpoint. Finding its producers may take many reads, so that is a
// job of its own, which holds up no sync.
class StartMover {
 public:
  // `on_prepared` is called whenever next() wants a checkpoint.
  StartMover(io::Disk& disk, const LogContents& contents, PoolWork& pool, io::Callback on_prepared)
      : disk_(disk), contents_(contents), pool_(pool), on_prepared_(std::move(on_prepared)) {}

  void move_to(Offset start);
  // Ready when a checkpoint has saved a start of at least `start`, or has failed to.
  io::Future<Result<>> wait_for(Offset start);

  bool busy() const { return preparing_ || next_; }
  // Null if the start is to stay where it is.
  const std::shared_ptr<const LogStart>& next() const { return next_; }
  // A checkpoint with this start is over. One that failed is tried again with the next checkpoint.
  void on_checkpoint(const std::shared_ptr<const LogStart>& start, const Result<>& outcome);
  // Gives up, and answers all who wait.
  void abandon(const Error& why);

 private:
  const LogStart& newest() const { return next_ ? *next_ : contents_.start; }
  void prepare();
  void finish_preparing(Offset start, Result<ProducerSnapshot> producers);
  void answer_up_to(Offset start, const Result<>& outcome);

  io::Disk& disk_;
  const LogContents& contents_;
  PoolWork& pool_;
  io::Callback on_prepared_;
  Offset wanted_;
  bool preparing_ = false;
  std::shared_ptr<const LogStart> next_;
  std::multimap<Offset, io::Promise<Result<>>> waiters_;
};

}  // namespace millrace::storage
