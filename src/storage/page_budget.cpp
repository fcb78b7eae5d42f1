#include "storage/page_budget.h"

namespace millrace::storage {

void PageBudget::set_limit(int64_t limit) {
  limit_ = limit;
  if (limit_ >= 0) return;
  chunks_.clear();
  total_ = 0;
}

void PageBudget::add(std::weak_ptr<Release> log, uint64_t position, uint64_t size) {
  if (limit_ < 0) return;
  chunks_.push_back({std::move(log), position, size});
  total_ += size;
  enforce();
}

void PageBudget::enforce() {
  // A slow reader can spare any number of chunks, so each call looks at only a few of those.
  constexpr int kMaxSpared = 16;
  for (int spared = 0; spared < kMaxSpared && limit_ >= 0 && total_ > static_cast<uint64_t>(limit_);) {
    Chunk chunk = std::move(chunks_.front());
    chunks_.pop_front();
    if (const auto release = chunk.log.lock(); release && !(*release)(chunk.position)) {
      chunks_.push_back(std::move(chunk));
      ++spared;
    } else {
      total_ -= chunk.size;
    }
  }
}

}  // namespace millrace::storage
