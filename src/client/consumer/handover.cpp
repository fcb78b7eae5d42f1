#include "client/consumer/handover.h"

#include <algorithm>
#include <iterator>

namespace millrace::client {
namespace {

Partitions without(const Partitions& all, const Partitions& some) {
  Partitions rest;
  std::ranges::set_difference(all, some, std::inserter(rest, rest.end()));
  return rest;
}

// The way back from a callback. The consumer, and its loop, may be destroyed while the callback is queued.
struct WayBack {
  std::mutex mutex;
  bool is_open = true;
  io::Promise<std::exception_ptr> promise;
};

using Which = RebalanceCallbacks::Callback RebalanceCallbacks::*;

void run_callback(const RebalanceCallbacks::Callback& callback, const Partitions& partitions, WayBack& back) {
  if (const std::lock_guard lock(back.mutex); !back.is_open) return;
  std::exception_ptr thrown;
  try {
    callback({partitions.begin(), partitions.end()});
  } catch (...) {
    thrown = std::current_exception();
  }
  if (const std::lock_guard lock(back.mutex); back.is_open) back.promise.set(std::move(thrown));
}

// Calls that the callback starts reach the loop before its end does, awaited or not.
io::Task<> call(std::shared_ptr<const RebalanceCallbacks> callbacks, Which which, Partitions partitions,
                Program& program) {
  if (!(*callbacks.*which)) co_return;
  struct Closer {
    std::shared_ptr<WayBack> back = std::make_shared<WayBack>();

    ~Closer() {
      const std::lock_guard lock(back->mutex);
      back->is_open = false;
    }
  } const closer;
  const io::Future<std::exception_ptr> ended = closer.back->promise.future();
  program.post([callbacks, which, partitions = std::move(partitions), back = closer.back] {
    run_callback(*callbacks.*which, partitions, *back);
  });
  program.thrown = co_await ended;
}

}  // namespace

void Handover::set_callbacks(RebalanceCallbacks callbacks) {
  callbacks_ = std::make_shared<const RebalanceCallbacks>(std::move(callbacks));
}

void Handover::aim(Partitions partitions, bool announce) {
  aim_ = std::move(partitions);
  is_at_aim_ = aim_ == held_;
  must_announce_ = announce;
  if (has_work()) desk_.call_for_poll();
}

void Handover::lose() {
  desk_.is_lost = !held_.empty();
  aim({});
}

bool Handover::is_settled() const {
  return is_at_aim_ && !desk_.is_lost && !is_releasing_ && !is_closing_ &&
         committer_.finished() >= commits_to_await_;
}

bool Handover::has_work() const { return !is_at_aim_ || desk_.is_lost || must_announce_; }

io::Task<> Handover::carry_out(Program& program) {
  while (has_work() && !program.thrown) {
    Partitions leaving = desk_.is_lost ? held_ : without(held_, aim_);
    if (leaving.empty()) {
      co_await grant(program);
    } else {
      committer_.commit_handled();
      co_await release(std::move(leaving), program);
    }
  }
}

io::Task<> Handover::close(Program& program) {
  is_closing_ = true;
  if (!held_.empty()) co_await release(held_, program);
}

void Handover::reopen() {
  is_closing_ = false;
  aim({});
}

io::Task<> Handover::release(Partitions partitions, Program& program) {
  is_releasing_ = true;
  const Which which = desk_.is_lost ? &RebalanceCallbacks::on_lost : &RebalanceCallbacks::on_revoked;
  co_await call(callbacks_, which, partitions, program);
  is_releasing_ = false;
  desk_.feeds.remove(partitions);
  held_ = without(held_, partitions);
  is_at_aim_ = aim_ == held_;
  if (held_.empty()) desk_.is_lost = false;
  commits_to_await_ = committer_.submitted();
  desk_.group_changed.notify();
}

io::Task<> Handover::grant(Program& program) {
  Partitions added = without(aim_, held_);
  held_ = aim_;
  is_at_aim_ = true;
  must_announce_ = false;
  desk_.feeds.add(added, /*from_commit=*/true);
  locator_.follow_cluster();
  desk_.group_changed.notify();
  co_await call(callbacks_, &RebalanceCallbacks::on_assigned, std::move(added), program);
}

}  // namespace millrace::client
