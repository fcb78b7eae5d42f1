#include "sim/process.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace millrace::sim {
namespace {

using Micros = std::chrono::microseconds;

constexpr io::Millis kBlockedPoll(10);

std::string_view running;

// The std::binary_semaphore of libstdc++ 12 can miss a wake-up.
class Baton {
 public:
  void release() {
    const std::lock_guard lock(mutex_);
    released_ = true;
    changed_.notify_one();
  }

  void acquire() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return released_; });
    released_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool released_ = false;
};

}  // namespace

// Keeps its own work, and one event in the world for when it next wants a turn.
class Process::Loop : public io::Loop {
 public:
  Loop(Process& process, size_t index) : process_(process), world_(process.world_), index_(index) {}

  static std::vector<std::unique_ptr<Loop>> make(Process& process, size_t count) {
    std::vector<std::unique_ptr<Loop>> loops;
    while (loops.size() < count) loops.push_back(std::make_unique<Loop>(process, loops.size()));
    return loops;
  }

  static io::Loop* enter(io::Loop* loop) { return std::exchange(current_, loop); }

  void post(io::Callback work) override {
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) ask_for_turn();
  }

  TimerId schedule(io::Duration delay, io::Callback work) override {
    const TimerId id{world_.now() + std::max(delay, io::Duration::zero()), ++sequence_};
    timers_.emplace(id, std::move(work));
    if (timers_.begin()->first == id) ask_for_turn();
    return id;
  }

  void cancel(TimerId timer) override { const auto dropped = timers_.extract(timer); }

  void stall(io::Duration duration) { stalled_until_ = std::max(stalled_until_, world_.now() + duration); }

  void end_stall() {
    stalled_until_ = {};
    ask_for_turn();
  }

  bool is_current() const { return current_ == this; }
  void block_while(std::function<bool()> condition) { blocked_ = std::move(condition); }

  void ask_for_turn() {
    if (in_turn_ || process_.frozen_ || (posted_.empty() && timers_.empty())) return;
    const io::Instant due = posted_.empty() ? timers_.begin()->first.deadline : world_.now();
    const Micros lateness(1 + world_.below(world_.below(64) == 0 ? 3000 : 40));
    const io::Instant when = std::max({due, stalled_until_, world_.now()}) + lateness;
    if (turn_ && turn_->deadline <= when) return;
    give_up_turn();
    turn_ = world_.loop().schedule(when - world_.now(), [this] { take_turn(); });
  }

  // Returns whether there was any.
  bool drop_work() {
    give_up_turn();
    const auto posted = std::exchange(posted_, {});
    const auto timers = std::exchange(timers_, {});
    return !posted.empty() || !timers.empty();
  }

 private:
  virtual void run(io::Callback work) {
    enter(this);
    std::exchange(work, {})();
    if (process_.after_callback && !process_.frozen_) process_.after_callback(index_);
  }

  void give_up_turn() {
    if (turn_) world_.loop().cancel(*std::exchange(turn_, {}));
  }

  // After a pause, timers and what has arrived come in either order.
  io::Callback next_due() {
    const bool timer_due = !timers_.empty() && timers_.begin()->first.deadline <= world_.now();
    if (timer_due && (posted_.empty() || world_.below(2) == 0)) {
      return std::move(timers_.extract(timers_.begin()).mapped());
    }
    if (posted_.empty()) return {};
    io::Callback work = std::move(posted_.front());
    posted_.pop_front();
    return work;
  }

  void take_turn() {
    turn_.reset();
    if (process_.paused_) return;
    in_turn_ = true;
    running = process_.host_;
    while (!process_.frozen_ && world_.now() >= stalled_until_) {
      if (blocked_ && blocked_()) {
        stall(kBlockedPoll);
        break;
      }
      blocked_ = {};
      io::Callback work = next_due();
      if (!work) break;
      run(std::move(work));
      if (world_.below(6) == 0) break;
    }
    running = {};
    in_turn_ = false;
    ask_for_turn();
  }

  Process& process_;
  SimWorld& world_;
  const size_t index_;
  std::deque<io::Callback> posted_;
  std::map<TimerId, io::Callback> timers_;
  uint64_t sequence_ = 0;
  std::optional<TimerId> turn_;
  bool in_turn_ = false;
  io::Instant stalled_until_{};
  std::function<bool()> blocked_;
};

// A job with a stack of its own, so that it can stop halfway. Its thread and the world's never run together.
class Process::BlockingJob {
 public:
  BlockingJob(Process& process, io::Callback work)
      : process_(process), thread_([this, work = std::move(work)]() mutable {
          resumed_.acquire();
          std::exchange(work, {})();
          finished_ = true;
          yielded_.release();
        }) {}

  // Only a process that has ended drops a job, and then all of its disk work fails.
  ~BlockingJob() {
    while (!finished_) advance();
    thread_.join();
  }

  // Returns whether it has finished.
  bool advance() {
    const std::string_view caller = std::exchange(running, process_.host_);
    process_.running_job_ = this;
    resumed_.release();
    yielded_.acquire();
    process_.running_job_ = nullptr;
    running = caller;
    return finished_;
  }

  void yield() {
    yielded_.release();
    resumed_.acquire();
  }

 private:
  Process& process_;
  Baton resumed_, yielded_;
  bool finished_ = false;
  std::thread thread_;
};

// Each job is a timer of random length, so jobs overtake each other.
class Process::Pool final : public Loop {
 public:
  explicit Pool(Process& process) : Loop(process, 0), owner_(process) {}

  void post(io::Callback work) override {
    schedule(io::Duration(owner_.world_.below(static_cast<uint64_t>(owner_.slowest_job.count()))),
             [this, work = std::move(work)]() mutable {
               if (!owner_.may_block || !owner_.may_block()) return work();
               advance(std::make_unique<BlockingJob>(owner_, std::move(work)));
             });
  }

 private:
  void advance(std::unique_ptr<BlockingJob> job) {
    if (job->advance()) return;
    schedule(kBlockedPoll, [this, job = std::move(job)]() mutable { advance(std::move(job)); });
  }

  void run(io::Callback work) override {
    enter(nullptr);
    work();
  }

  Process& owner_;
};

Process::Process(SimWorld& world, std::string host, io::Disk& disk, size_t loop_count)
    : world_(world),
      host_(std::move(host)),
      port_(world.network(), host_),
      loops_(Loop::make(*this, loop_count + 1)),
      pool_(std::make_unique<Pool>(*this)),
      runtime_{world, world, disk, port_, *pool_, *loops_.back(), data_loops()} {}

Process::~Process() {
  end([] {});
}

std::string_view Process::running_host() { return running; }

std::vector<io::Loop*> Process::data_loops() const {
  std::vector<io::Loop*> loops;
  for (size_t index = 0; index + 1 < loops_.size(); ++index) loops.push_back(loops_[index].get());
  return loops;
}

void Process::resume() {
  paused_ = false;
  for (const auto& loop : loops_) loop->ask_for_turn();
  pool_->ask_for_turn();
}

void Process::stall_loop(size_t index, io::Duration duration) { loops_[index]->stall(duration); }

void Process::end_stalls() {
  for (const auto& loop : loops_) loop->end_stall();
}

void Process::block_while(const std::function<bool()>& condition) {
  while (running_job_ != nullptr && !frozen_ && condition()) running_job_->yield();
  for (const auto& loop : loops_) {
    if (loop->is_current()) loop->block_while(condition);
  }
}

void Process::freeze() {
  frozen_ = true;
  port_.mute();
}

void Process::end(const std::function<void()>& destroy) {
  freeze();
  io::Loop* caller = Loop::enter(loops_.back().get());
  drop_work();
  destroy();
  drop_work();
  Loop::enter(caller);
}

// Dropping work can post more.
void Process::drop_work() {
  for (bool found = true; found;) {
    found = pool_->drop_work();
    for (const auto& loop : loops_) found |= loop->drop_work();
  }
}

}  // namespace millrace::sim
