#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace millrace::storage {

inline constexpr std::string_view kLogSuffix = ".log";
inline constexpr std::string_view kOffsetIndexSuffix = ".index";
inline constexpr std::string_view kTimeIndexSuffix = ".timeindex";
inline constexpr std::array kSegmentSuffixes{kLogSuffix, kOffsetIndexSuffix, kTimeIndexSuffix};
inline constexpr std::string_view kCheckpointName = "checkpoint";

std::string segment_path(const std::string& folder, Offset base, std::string_view suffix);
std::string checkpoint_path(const std::string& folder);

// The base offset in a name made by segment_path() with this suffix.
std::optional<Offset> parse_segment_name(std::string_view name, std::string_view suffix);

}  // namespace millrace::storage
