#include "broker/batch_checker.h"

#include <algorithm>

#include "broker/request_memory.h"

namespace millrace::broker {
namespace {

// Compressing a byte costs about as much as expanding this many.
constexpr size_t kWorkPerConvertedByte = 32;

// Requests that wait in the slow lane hold memory, and must not keep it from all others.
constexpr size_t kLongSlowQueue = 8;

bool was_converted(const SharedBytes& batch, const Result<SharedBytes>& checked) {
  return checked && checked->data() != batch.data();
}

template <typename Action>
struct AtExit {
  Action action;
  ~AtExit() { action(); }
};

}  // namespace

std::optional<Result<SharedBytes>> BatchChecker::check_here(const SharedBytes& batch,
                                                            const records::ValidationRules& rules,
                                                            size_t& work) const {
  if (work >= kWorkOnLoop || records::is_heavy(batch.view(), rules)) return std::nullopt;
  size_t expanded = 0;
  Result<SharedBytes> checked =
      records::validate_produced(batch, rules, node_.runtime.clock.wall_ms(), &expanded);
  work += was_converted(batch, checked) ? expanded * kWorkPerConvertedByte : expanded;
  return checked;
}

io::Task<Result<SharedBytes>> BatchChecker::check_on_pool(const void* sender, SharedBytes batch,
                                                          records::ValidationRules rules, Bill& bill) {
  if (bill.expanded >= kMaxRequestExpansion) {
    co_return fail(Errc::batch_too_large,
                   "the request's batches decompress to over {} bytes; send fewer at once",
                   kMaxRequestExpansion);
  }
  const size_t memory = records::validation_memory(batch.view());
  if (memory > node_.memory->largest_window()) {
    co_return fail(
        Errc::batch_too_large,
        "decompressing the batch takes {} bytes of memory, and queued.max.request.bytes leaves {}; "
        "use smaller batches or a lower compression level",
        memory, node_.memory->largest_window());
  }
  std::optional<Checked> checked;
  if (memory <= kQuickExpansion) {
    records::ValidationRules quickly = rules;
    quickly.max_decompressed_batch_size = std::min(rules.max_decompressed_batch_size, kQuickExpansion);
    checked = co_await quick_.check(sender, batch, quickly, memory);
    if (!checked->batch && checked->batch.error().code == Errc::batch_too_large &&
        checked->expanded >= kQuickExpansion)
      checked.reset();
  }
  if (!checked && slow_.waiting() >= kLongSlowQueue && node_.memory->is_tight()) {
    co_return fail(Errc::timed_out,
                   "too many batches that expand past {} bytes are waiting to be checked; try again",
                   kQuickExpansion);
  }
  if (!checked) checked = co_await slow_.check(sender, batch, rules, memory);
  bill.expanded += checked->expanded;
  if (was_converted(batch, checked->batch) && checked->batch->size() > batch.size()) {
    if (Result<> paid = pay_for_conversion(checked->batch->size() - batch.size(), bill); !paid)
      co_return fail(std::move(paid.error()));
  }
  co_return std::move(checked->batch);
}

Result<> BatchChecker::pay_for_conversion(size_t size, Bill& bill) const {
  const RequestMemory& memory = *node_.memory;
  if (bill.converted.size() + size > memory.largest_job()) {
    return fail(
        Errc::batch_too_large,
        "in the topic's compression.type the request's batches grow by over {} bytes; send fewer at once",
        memory.largest_job());
  }
  if (memory.is_spent())
    return fail(Errc::timed_out, "queued.max.request.bytes has no room for the converted batch; try again");
  bill.converted = io::MemoryLease(memory.budget(), bill.converted.size() + size);
  return {};
}

io::Task<BatchChecker::Checked> BatchChecker::Lane::check(const void* sender, SharedBytes batch,
                                                          records::ValidationRules rules, size_t memory) {
  Sender& line = senders_[sender];
  line.last_turn = std::max(line.last_turn, turn_) + 1;
  ++line.jobs;
  const Ticket ticket{line.last_turn, ++numbered_};
  const io::Future<Checked> answer =
      queue_.emplace(ticket, Job{std::move(batch), rules, memory}).first->second.promise.future();
  // Also if the connection closes: a job that has not begun is dropped.
  const auto withdraw = [&] {
    queue_.erase(ticket);
    if (--line.jobs == 0) senders_.erase(sender);
  };
  const AtExit<decltype(withdraw)> guard{withdraw};
  if (free_ > 0) workers_.spawn(work());
  co_return co_await answer;
}

io::Task<> BatchChecker::Lane::work() {
  --free_;
  while (!queue_.empty()) {
    turn_ = queue_.begin()->first.first;
    Job job = std::move(queue_.extract(queue_.begin()).mapped());
    const io::MemoryLease lease(node_.memory->budget(), job.memory);
    job.promise.set(co_await io::run_on(node_.runtime.pool, [batch = std::move(job.batch), rules = job.rules,
                                                             now_ms = node_.runtime.clock.wall_ms()] {
      Checked checked;
      checked.batch = records::validate_produced(batch, rules, now_ms, &checked.expanded);
      return checked;
    }));
  }
  ++free_;
}

}  // namespace millrace::broker
