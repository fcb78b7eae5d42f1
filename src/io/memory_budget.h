#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace millrace::io {

// Counts the memory that many threads hold against one limit. It refuses nothing: each holder looks at it
// before taking more, so threads that look at once may pass the limit by what they take. Any thread.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t used() const {
    const int64_t used = used_.load(std::memory_order_relaxed);
    return used > 0 ? static_cast<size_t>(used) : 0;
  }
  // Whether memory may be spent to save time.
  bool plentiful() const { return used() < limit_ / 4; }

  void change(int64_t bytes) { used_.fetch_add(bytes, std::memory_order_relaxed); }

 private:
  const size_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// Bytes that count against a budget until this is destroyed, on whichever thread.
class MemoryLease {
 public:
  MemoryLease() = default;
  MemoryLease(std::shared_ptr<MemoryBudget> budget, size_t size) : budget_(std::move(budget)) {
    resize(size);
  }
  MemoryLease(MemoryLease&& other) noexcept
      : budget_(std::move(other.budget_)), size_(std::exchange(other.size_, 0)) {}
  MemoryLease& operator=(MemoryLease other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~MemoryLease() { resize(0); }

  size_t size() const { return size_; }
  void resize(size_t size) {
    if (size != size_) budget_->change(static_cast<int64_t>(size) - static_cast<int64_t>(size_));
    size_ = size;
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  size_t size_ = 0;
};

}  // namespace millrace::io
