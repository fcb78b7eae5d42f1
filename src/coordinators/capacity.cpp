#include "coordinators/capacity.h"

#include <fmt/core.h>

namespace millrace::coordinators {

Capacity::Claim::Claim(std::shared_ptr<Capacity> capacity, Kind kind, const std::string& name)
    : capacity_(std::move(capacity)), kind_(kind), memory_(capacity_->lease(name.size())) {
  ++capacity_->count_of(kind_);
}

Capacity::Capacity(int32_t max_groups, int32_t max_transactional_ids, size_t memory)
    : max_groups_(max_groups),
      max_transactional_ids_(max_transactional_ids),
      memory_(std::make_shared<io::MemoryBudget>(memory)) {}

std::optional<std::string> Capacity::lack_of(Kind kind) {
  if (kind == Kind::group && groups_ >= max_groups_)
    return fmt::format("This broker coordinates {} groups, and max.groups is {}.", groups_.load(),
                       max_groups_);
  if (kind == Kind::transactional_id && transactional_ids_ >= max_transactional_ids_) {
    return fmt::format("This broker coordinates {} transactional ids, and max.transactional.ids is {}.",
                       transactional_ids_.load(), max_transactional_ids_);
  }
  return lack_of_memory();
}

std::optional<std::string> Capacity::lack_of_memory() const {
  if (memory_->used() < memory_->limit()) return std::nullopt;
  return fmt::format(
      "Groups, their members and transactional ids have used up their {} bytes on this broker, which is half "
      "as "
      "much as queued.max.request.bytes.",
      memory_->limit());
}

// Names are also the keys of maps and deadlines, and the stored state has a copy of most things.
size_t Capacity::weight_of(size_t text) {
  constexpr size_t kFixedPart = 512;
  constexpr size_t kCopies = 3;
  return kFixedPart + kCopies * text;
}

}  // namespace millrace::coordinators
