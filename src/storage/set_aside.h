#pragma once

#include <string>

#include "storage/segment_source.h"

namespace millrace::storage {

inline constexpr std::string_view kSetAsideFolder = "set-aside";

// Durably copies what can be read of a hole's bytes to a file in the partition's `set-aside` folder, which
// is named after the segment's file and the position. `source` has been opened, or its file is missing.
// The caller syncs the partition's folder. Blocks.
Result<> set_aside(io::Disk& disk, const SegmentSource& source, const Hole& hole);

}  // namespace millrace::storage
