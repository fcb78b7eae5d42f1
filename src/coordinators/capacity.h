#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "io/memory_budget.h"

namespace millrace::coordinators {

// What clients may pile up in all the coordinators of a broker. All that exists is counted, but only a
// request for something new is refused: never what is loaded, nor the end of what has begun. Any thread.
class Capacity {
 public:
  enum class Kind { group, transactional_id };

  // One group or transactional id, counted until this is destroyed.
  class Claim {
   public:
    Claim(std::shared_ptr<Capacity> capacity, Kind kind, const std::string& name);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { --capacity_->count_of(kind_); }

   private:
    const std::shared_ptr<Capacity> capacity_;
    const Kind kind_;
    const io::MemoryLease memory_;
  };

  // `memory` is for names, and for what members say of themselves.
  explicit Capacity(int32_t max_groups = INT32_MAX, int32_t max_transactional_ids = INT32_MAX,
                    size_t memory = SIZE_MAX);

  // Why there is no room for one more, or for more memory, if there is none.
  std::optional<std::string> lack_of(Kind kind);
  std::optional<std::string> lack_of_memory() const;

  // For a member, or the promise of an id to one, that keeps `text` bytes of a client's.
  static size_t weight_of(size_t text);
  io::MemoryLease lease(size_t text) const { return {memory_, weight_of(text)}; }

 private:
  std::atomic<int64_t>& count_of(Kind kind) { return kind == Kind::group ? groups_ : transactional_ids_; }

  const int32_t max_groups_;
  const int32_t max_transactional_ids_;
  const std::shared_ptr<io::MemoryBudget> memory_;
  std::atomic<int64_t> groups_ = 0;
  std::atomic<int64_t> transactional_ids_ = 0;
};

}  // namespace millrace::coordinators
