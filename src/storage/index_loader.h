#pragma once

#include <string>

#include "base/result.h"
#include "io/disk.h"
#include "storage/segment.h"

namespace millrace::storage {

enum class IndexKind { offsets, times };

std::string index_path(const std::string& folder, Offset base, IndexKind kind);

// The part of an index that `stamp` describes. If the file does not match, rebuilds it from `log_file`.
// Blocks.
Result<Bytes> load_index(io::Disk& disk, const std::string& folder, const SegmentSummary& segment,
                         io::File& log_file, IndexKind kind, IndexStamp stamp);

}  // namespace millrace::storage
