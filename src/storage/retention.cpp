#include "storage/retention.h"

namespace millrace::storage {

Offset retained_start(const LogContents& contents, int64_t now_ms, Offset high_watermark) {
  const LogConfig& config = contents.config;
  Offset start = contents.start.offset;
  if (!config.deletes) return start;
  for (const auto& segment : contents.segments) {
    if (segment->empty() || segment->end > high_watermark) break;
    const bool too_old = config.retention_ms >= 0 && now_ms - newest_ms(*segment) > config.retention_ms;
    const uint64_t bytes_after = contents.end_position() - segment->log_end_position();
    const bool surplus =
        config.retention_bytes >= 0 && bytes_after >= static_cast<uint64_t>(config.retention_bytes);
    if (!too_old && !surplus) break;
    start = segment->end;
  }
  return start;
}

}  // namespace millrace::storage
