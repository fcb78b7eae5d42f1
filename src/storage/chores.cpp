#include "storage/chores.h"

#include <algorithm>

namespace millrace::storage {

void Chores::call_off() {
  scope_.cancel();
  abandon_writer();
}

// Its last owner removes the file, and that must not be the loop.
void Chores::abandon_writer() {
  if (!writer_) return;
  writer_->abandon();
  run([writer = std::move(writer_)]() mutable {
    writer.reset();
    return Result<>();
  });
}

Result<> Chores::roll() {
  MILLRACE_TRY(log_.serving());
  if (log_.active().empty()) return {};
  MILLRACE_TRY(appender_.roll());
  keeper_->advance();
  return {};
}

// No generation is used twice, since a file that was abandoned may still be there.
std::shared_ptr<SegmentWriter> Chores::begin_replacement(const Segment& first) {
  abandon_writer();
  SegmentSummary summary = first;
  summary.generation = std::max(first.generation, log_.newest_generation);
  writer_ = std::make_shared<SegmentWriter>(disk, log_.folder, summary,
                                            storage_.reserve_of ? storage_.reserve_of(log_.folder) / 2 : 0);
  log_.newest_generation = writer_->segment().generation;
  return writer_;
}

io::Future<Result<>> Chores::replace(const SegmentWriter& finished) {
  MILLRACE_CHECK(&finished == writer_.get());
  if (Result<> serving = log_.serving(); !serving) return ready(std::move(serving));
  auto fresh = std::make_unique<Segment>(finished.segment());
  writer_.reset();
  log_.names_unsynced = true;
  return keeper_->replace(std::move(fresh));
}

io::Future<Result<>> Chores::delete_before(Offset start) {
  Result<> allowed = log_.serving();
  if (allowed && start >= log_.end_offset()) allowed = roll();
  if (!allowed || start <= log_.start.offset) return ready(std::move(allowed));
  return keeper_->delete_before(std::min(start, log_.end_offset()));
}

void Chores::set_clean_state(CleanState state) {
  log_.clean = state;
  log_.unsaved = true;
}

void Chores::forget_aborted(std::vector<Offset> markers) {
  log_.producers.transactions.forget_aborted(std::move(markers));
  log_.unsaved = true;
}

io::Task<> Chores::find_damage(Offset offset) { std::ignore = co_await inspector_.examine_segment(offset); }

}  // namespace millrace::storage
