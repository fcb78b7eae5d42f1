#include "client/producer/results.h"

namespace millrace::client::producer {

void Results::report(Batch& batch, int32_t partition) {
  if (batch.fate->error && batch.records_without_callback() > 0) {
    if (unheard_ == 0) first_unheard_ = batch.fate->error;
    unheard_ += batch.records_without_callback();
  }
  Batch::Storage storage = batch.report(partition);
  if (batch.lease) accumulator_.release(*batch.lease, std::move(storage));
  progress_.notify();
}

io::Task<> Results::settle() {
  uint64_t mark = accumulator_.mark();
  while (accumulator_.has_tickets_before(mark)) co_await progress_.wait();
  mark = accumulator_.mark();
  accumulator_.hurry();
  while (accumulator_.has_batches_before(mark)) co_await progress_.wait();
}

Outcome<> Results::take_unheard() {
  const size_t count = std::exchange(unheard_, 0);
  if (count == 0) return {};
  const std::string lead =
      count == 1 ? "a record failed" : fmt::format("{} records failed; the first", count);
  return failure({first_unheard_->kind(), fmt::format("{}: {}", lead, first_unheard_->what()),
                  first_unheard_->broker_code()});
}

}  // namespace millrace::client::producer
