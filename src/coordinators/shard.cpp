#include "coordinators/shard.h"

#include <algorithm>

#include "base/log.h"
#include "coordinators/load.h"

namespace millrace::coordinators {
namespace {

constexpr io::Duration kFirstRetryDelay = io::Millis(50);
constexpr io::Duration kLongestRetryDelay = io::Millis(10'000);

}  // namespace

Shard::Shard(const io::Clock& clock, std::string name, std::unique_ptr<StateLog> log, Factory factory)
    : clock_(clock), name_(std::move(name)), factory_(std::move(factory)), log_(std::move(log)) {
  tasks_.spawn(load_and_serve(io::Duration::zero()));
}

void Shard::notify(const std::function<void(StateMachine&, Step&)>& work) {
  if (!machine_) return;
  Step step = begin_step();
  work(*machine_, step);
  finish_step(std::move(step));
}

void Shard::enter(Operation operation) {
  // A member whose heartbeats went on succeeding would keep partitions that its group has given to another.
  if (log_->is_cut_off()) return operation(std::unexpected(Refusal::not_coordinator));
  if (!machine_) {
    if (waiting_.size() >= kMaxWaiting) return operation(std::unexpected(Refusal::loading));
    waiting_.push_back({clock_.now() + kLoadWait, std::move(operation)});
    if (!waiting_timer_.pending()) waiting_timer_.start(kLoadWait, [this] { refuse_overdue(); });
    return;
  }
  if (unwritten_bytes_ >= kMaxUnwrittenBytes || unsent_answers_ >= kMaxWaiting) {
    return operation(std::unexpected(Refusal::overloaded));
  }
  Step step = begin_step();
  std::optional<TransactionalWriter> writer;
  operation(Access{*machine_, step, writer});
  finish_step(std::move(step), writer);
}

void Shard::end_transaction(const MarkerOrder& order, Reply<Result<>> reply) {
  enter([this, order, reply = std::move(reply)](Outcome<Access> access) mutable {
    if (!access) return reply.refuse(access.error());
    Flush& queued = flushes_.emplace_back();
    queued.marker = order;
    queued.marker_reply = std::move(reply);
    unwritten_bytes_ += queued.batch.size();
    ++queued_markers_[order.marker.producer];
  });
}

void Shard::refuse_overdue() {
  const io::Instant now = clock_.now();
  for (; !waiting_.empty() && waiting_.front().deadline <= now; waiting_.pop_front()) {
    waiting_.front().operation(std::unexpected(Refusal::loading));
  }
  if (!waiting_.empty()) waiting_timer_.start(waiting_.front().deadline - now, [this] { refuse_overdue(); });
}

io::Task<> Shard::load_and_serve(io::Duration delay) {
  for (;; delay = next_retry_delay()) {
    co_await io::sleep(delay);
    std::unique_ptr<StateMachine> machine = factory_();
    const Result<> loaded = co_await load(*log_, *machine);
    if (loaded) {
      machine_ = std::move(machine);
      break;
    }
    log::error("Cannot load {}, and will try again: {}", name_, loaded.error().message);
  }
  waiting_timer_.cancel();
  std::list<Waiting> waiting = std::exchange(waiting_, {});
  notify([](StateMachine& machine, Step& step) { machine.start(step); });
  for (Waiting& request : waiting) enter(std::move(request.operation));
}

Step Shard::begin_step() const {
  const size_t batch_bytes = std::max(log_->max_batch_bytes(), records::kBatchHeaderSize);
  return {clock_.now(), clock_.wall_ms(), batch_bytes - records::kBatchHeaderSize};
}

void Shard::finish_step(Step step, const std::optional<TransactionalWriter>& writer) {
  for (const std::string& note : step.notes) notes_.info("{}", note);
  watch_deadline();

  MILLRACE_CHECK(writer || step.in_transaction.empty());
  for (const Write& write : step.writes) queue_write(write, step.wall_ms, std::nullopt);
  queue_write(step.in_transaction, step.wall_ms, writer);
  if (flushes_.empty()) {
    for (io::Callback& answer : step.answers) answer();
    return;
  }
  unsent_answers_ += step.answers.size();
  for (io::Callback& answer : step.answers) flushes_.back().answers.push_back(std::move(answer));
  if (!std::exchange(flushing_, true)) tasks_.spawn(flush());
}

// Writes that arrive while an append is under way share the next batch.
void Shard::queue_write(const Write& write, int64_t timestamp,
                        const std::optional<TransactionalWriter>& writer) {
  if (write.empty()) return;
  size_t size = 0;
  for (const Record& record : write) size += record.size();
  if (flushes_.empty() || flushes_.back().sent || flushes_.back().marker ||
      flushes_.back().writer != writer || flushes_.back().batch.size() + size > log_->max_batch_bytes()) {
    Flush& fresh = flushes_.emplace_back();
    fresh.writer = writer;
    if (writer) {
      fresh.batch = records::BatchBuilder(
          {.producer_id = writer->producer, .producer_epoch = writer->epoch, .transactional = true});
    }
    unwritten_bytes_ += fresh.batch.size();
  }
  records::BatchBuilder& batch = flushes_.back().batch;
  const size_t size_before = batch.size();
  for (const Record& record : write) {
    batch.add(timestamp, record.key, record.value ? records::NullableBytes(*record.value) : std::nullopt);
  }
  unwritten_bytes_ += batch.size() - size_before;
}

// Most steps only push a deadline back. The timer is then left to fire early and find nothing due.
void Shard::watch_deadline() {
  const std::optional<io::Instant> due = machine_->next_deadline();
  if (!due) return deadline_timer_.cancel();
  if (deadline_timer_.pending() && timer_due_ <= *due) return;
  timer_due_ = *due;
  deadline_timer_.start(std::max(*due - clock_.now(), io::Duration::zero()),
                        [this] { notify([](StateMachine& machine, Step& step) { machine.expire(step); }); });
}

io::Task<> Shard::flush() {
  while (!flushes_.empty()) {
    const std::vector<Result<>> results = co_await append_oldest();
    for (const Result<>& appended : results) {
      if (appended || (flushes_.front().marker && came_too_late(appended.error()))) {
        finish_oldest(appended);
        continue;
      }
      log::warn("Cannot write to {}, so its state will be loaded again: {}", name_, appended.error().message);
      discard_state();
      tasks_.spawn(load_and_serve(next_retry_delay()));
      co_return;
    }
  }
  flushing_ = false;
}

// Producers cannot share a batch, so neighbours that belong to transactions share a write instead.
io::Task<std::vector<Result<>>> Shard::append_oldest() {
  std::vector<TransactionalEntry> entries;
  for (Flush& each : flushes_) {
    if (!each.marker && !each.writer) break;
    each.sent = true;
    if (each.marker) {
      entries.emplace_back(*each.marker);
    } else {
      entries.emplace_back(TransactionalBatch{each.batch.build(), *each.writer});
    }
  }
  if (!entries.empty()) co_return co_await log_->append_transactional(std::move(entries));
  flushes_.front().sent = true;
  std::vector<Result<>> results;
  results.push_back(co_await log_->append(flushes_.front().batch.build()));
  co_return results;
}

void Shard::finish_oldest(const Result<>& appended) {
  Flush oldest = std::move(flushes_.front());
  flushes_.pop_front();
  retry_delay_ = {};
  unwritten_bytes_ -= oldest.batch.size();
  unsent_answers_ -= oldest.answers.size();
  if (oldest.marker) {
    const records::Marker& marker = oldest.marker->marker;
    if (--queued_markers_[marker.producer] == 0) queued_markers_.erase(marker.producer);
    if (appended) machine_->end_transaction(marker.producer, marker.commits);
    watch_deadline();
    oldest.marker_reply.send(appended);
  }
  for (io::Callback& answer : oldest.answers) answer();
}

void Shard::discard_state() {
  deadline_timer_.cancel();
  flushes_.clear();
  flushing_ = false;
  queued_markers_.clear();
  unwritten_bytes_ = 0;
  unsent_answers_ = 0;
  machine_.reset();
}

io::Duration Shard::next_retry_delay() {
  retry_delay_ = std::clamp(retry_delay_ * 2, kFirstRetryDelay, kLongestRetryDelay);
  return retry_delay_;
}

}  // namespace millrace::coordinators
