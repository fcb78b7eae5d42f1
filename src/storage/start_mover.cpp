#include "storage/start_mover.h"

#include <algorithm>

#include "base/log.h"
#include "storage/producer_rewind.h"

namespace millrace::storage {

void StartMover::move_to(Offset start) {
  if (next_ && start <= next_->offset) return on_prepared_();
  wanted_ = std::max(wanted_, start);
  prepare();
}

io::Future<Result<>> StartMover::wait_for(Offset start) {
  return waiters_.emplace(start, io::Promise<Result<>>())->second.future();
}

// It reads only from newest() on, which no deletion can reach until it is done.
void StartMover::prepare() {
  if (preparing_ || wanted_ <= newest().offset) return;
  ProducerRewind rewind(contents_, newest(), wanted_);
  if (!rewind.needs_reading()) return finish_preparing(wanted_, rewind.run(disk_));
  preparing_ = true;
  pool_.run(
      [rewind = std::move(rewind), &disk = disk_]() mutable { return rewind.run(disk); },
      [this, start = wanted_, replacements = contents_.replacements](Result<ProducerSnapshot> producers) {
        preparing_ = false;
        // It may have read a file that was not the one that it knew.
        if (replacements != contents_.replacements) {
          prepare();
        } else {
          finish_preparing(start, std::move(producers));
        }
        return Result<>();
      });
}

void StartMover::finish_preparing(Offset start, Result<ProducerSnapshot> producers) {
  if (!producers) {
    log::warn("{}: the start cannot move to offset {}: {}", contents_.folder, start,
              producers.error().message);
    return abandon(producers.error());
  }
  next_ = std::make_shared<const LogStart>(start, std::move(*producers));
  on_prepared_();
  prepare();
}

void StartMover::on_checkpoint(const std::shared_ptr<const LogStart>& start, const Result<>& outcome) {
  answer_up_to(start->offset, outcome);
  if (outcome && start == next_) next_.reset();
}

void StartMover::abandon(const Error& why) {
  wanted_ = Offset();
  answer_up_to(Offset(INT64_MAX), fail(why));
}

void StartMover::answer_up_to(Offset start, const Result<>& outcome) {
  for (; !waiters_.empty() && waiters_.begin()->first <= start; waiters_.erase(waiters_.begin())) {
    waiters_.begin()->second.set(outcome);
  }
}

}  // namespace millrace::storage
