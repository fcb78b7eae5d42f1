#pragma once

#include <atomic>
#include <memory>

#include "config/broker_config.h"
#include "io/memory_budget.h"
#include "protocol/frame_reader.h"

namespace millrace::broker {

// A broker's memory for requests and replies (queued.max.request.bytes), and the rules that divide it among
// frames that are still arriving. Each class of frame stops short of what the next smaller one needs, and
// those that wait never hold so much that none can finish. Any thread.
class RequestMemory {
 public:
  static constexpr size_t kFreeBuffer = 8 << 10;     // Any frame may have this much,
  static constexpr size_t kSmallFrame = 32 << 10;    // and these never wait.
  static constexpr size_t kOrdinaryFrame = 2 << 20;  // Above it they are large.

  // What a frame waits for. One large frame at a time has the pass, and with it the room to finish.
  enum class Lack { memory, pass };

  // `usable` is all that the process may use.
  RequestMemory(const config::BrokerConfig& config, size_t usable, size_t loops);

  const std::shared_ptr<io::MemoryBudget>& budget() const { return budget_; }
  // Fetch sessions last for as long as their clients like, so they have an eighth as much of their own.
  const std::shared_ptr<io::MemoryBudget>& session_budget() const { return session_budget_; }
  protocol::FrameReader::Limits frame_limits() const { return frame_limits_; }
  // The most that one request may weigh once decoded, or grow by as its batches are converted.
  size_t largest_job() const { return largest_job_; }
  // The most that decompressing one batch may take. Every loop may do so at once, and nobody can be evicted
  // for it.
  size_t largest_window() const { return largest_window_; }
  // A loop that holds no more than this is not to blame for a budget that is spent.
  size_t loop_share() const { return loop_share_; }

  bool is_tight() const { return budget_->used() > budget_->limit() / 2; }
  bool is_spent() const { return budget_->used() > budget_->limit(); }

  // As FrameReader::Room::grant(), for a buffer that has `held` already.
  size_t grant(size_t size, size_t held, size_t least, size_t most, bool has_pass) const;
  bool take_pass() { return !pass_taken_.exchange(true); }
  void return_pass() { pass_taken_ = false; }

  void count_waiters(Lack lack, int change) {
    (lack == Lack::pass ? pass_waiters_ : memory_waiters_) += change;
  }
  bool is_awaited(Lack lack) const { return (lack == Lack::pass ? pass_waiters_ : memory_waiters_) > 0; }

 private:
  const std::shared_ptr<io::MemoryBudget> budget_;
  const std::shared_ptr<io::MemoryBudget> session_budget_;
  const protocol::FrameReader::Limits frame_limits_;
  const size_t largest_job_;
  const size_t largest_window_;
  const size_t loop_share_;
  std::atomic<bool> pass_taken_ = false;
  std::atomic<int> pass_waiters_ = 0;
  std::atomic<int> memory_waiters_ = 0;
};

}  // namespace millrace::broker
