#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Sizes and times as people write them. Parsers throw UsageError, which says what would have been right.
namespace millrace::cli::kit {

// In bytes: 512, 512B, 1.5GB, 64KiB, 10m. KB, MB, GB and TB count in thousands; KiB and so on, and a bare K,
// M, G or T, in 1024s.
int64_t parse_size(std::string_view text);
// In milliseconds: 250 or 250ms, 30s, 5m, 1.5h, 7d, 2w, 1h30m.
int64_t parse_duration(std::string_view text);
// In milliseconds since 1970: that number itself; "now"; a duration before `now`, as 2h, -2h or "2h ago"; or
// ISO 8601, as 2026-03-01, 2026-03-01T12:30 or 2026-03-01 12:30:05.250+01:00, in UTC if it names no zone.
int64_t parse_time(std::string_view text, int64_t now);

// The value as Kafka takes it: a duration becomes a number for a name such as retention.ms, and a size for
// one such as segment.bytes, batch.size or buffer.memory. Others stay as they are.
std::string plain_value(std::string_view name, std::string_view value);
// The reverse, where it is exact: 7d for a retention.ms of 604800000. Else empty.
std::string human_value(std::string_view name, std::string_view value);

// Rounded, for people: "1.5 MiB", "2h 5m".
std::string size_text(int64_t bytes);
std::string duration_text(int64_t millis);
// 2026-03-01T12:30:05.250Z
std::string time_text(int64_t millis);

int64_t now_millis();

}  // namespace millrace::cli::kit
