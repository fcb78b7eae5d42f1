#include "storage/replacement.h"

#include <algorithm>

namespace millrace::storage {

LogContents::Segments replaced_by(const LogContents& contents, const Segment& fresh, Offset start) {
  const auto& all = contents.segments;
  const auto first = std::partition_point(all.begin(), all.end(),
                                          [&](const auto& segment) { return segment->base < fresh.base; });
  const auto after =
      std::partition_point(first, all.end(), [&](const auto& segment) { return segment->base < fresh.end; });
  if (fresh.empty() || first == after || after == all.end()) return {};
  if ((*first)->base != fresh.base || (*after)->base != fresh.end || (*first)->end <= start) return {};
  return {first, after};
}

DiskJob::Swap splice(LogContents& contents, SegmentCache& cache, std::unique_ptr<Segment> fresh) {
  const LogContents::Segments replaced = replaced_by(contents, *fresh, contents.start.offset);
  DiskJob::Swap swap{*fresh};
  for (const auto& segment : replaced) {
    cache.forget(*segment);
    swap.replaced.push_back({segment->base, std::move(segment->file)});
  }
  fresh->owner = replaced.front()->owner;
  uint64_t position = replaced.back()->log_end_position();

  auto& all = contents.segments;
  const auto first = all.begin() + (replaced.data() - all.data());
  *first = std::move(fresh);
  for (auto next = all.erase(first + 1, first + std::ssize(replaced)); next != all.begin();) {
    Segment& segment = **--next;
    position = segment.log_position = position - segment.size;
  }
  ++contents.replacements;
  return swap;
}

}  // namespace millrace::storage
