#include "broker/request_memory.h"

#include <algorithm>

namespace millrace::broker {
namespace {

constexpr size_t kLeastBudget = 16 << 20;

size_t budget_for(const config::BrokerConfig& config, size_t usable) {
  const size_t chosen = config.queued_max_request_bytes > 0
                            ? static_cast<size_t>(config.queued_max_request_bytes)
                            : std::max(usable / 4, 2 * static_cast<size_t>(config.socket_request_max_bytes));
  return std::max(chosen, kLeastBudget);
}

protocol::FrameReader::Limits frame_limits_for(const config::BrokerConfig& config, size_t budget) {
  const auto largest = static_cast<size_t>(config.socket_request_max_bytes);
  if (largest <= budget / 2) return {largest, "socket.request.max.bytes"};
  return {budget / 2, "half of queued.max.request.bytes"};
}

}  // namespace

RequestMemory::RequestMemory(const config::BrokerConfig& config, size_t usable, size_t loops)
    : budget_(std::make_shared<io::MemoryBudget>(budget_for(config, usable))),
      session_budget_(std::make_shared<io::MemoryBudget>(budget_->limit() / 8)),
      frame_limits_(frame_limits_for(config, budget_->limit())),
      largest_job_(std::max(budget_->limit() / 2 / std::clamp<size_t>(loops, 2, 4), kLeastBudget / 2)),
      largest_window_(std::max(budget_->limit() / 2 / std::max<size_t>(loops, 2), kLeastBudget / 2)),
      loop_share_(budget_->limit() / 2 / loops) {}

size_t RequestMemory::grant(size_t size, size_t held, size_t least, size_t most, bool has_pass) const {
  const size_t sixteenth = budget_->limit() / 16;
  const size_t used = budget_->used();
  const auto fits = [&](size_t capacity, size_t ceiling) { return used + capacity <= ceiling + held; };
  const size_t without_pass = 10 * sixteenth - frame_limits_.max_size;
  const bool large = size > kOrdinaryFrame;

  if (fits(most, large ? std::min(4 * sixteenth, without_pass) : 4 * sixteenth)) return most;
  if (least <= kFreeBuffer || size <= kSmallFrame) return least;
  if (large) return fits(least, has_pass ? 13 * sixteenth : without_pass) ? least : 0;
  if (fits(least, 8 * sixteenth)) return least;
  // All or nothing, so that whoever gets memory now can finish.
  return fits(size, 14 * sixteenth) ? size : 0;
}

}  // namespace millrace::broker
