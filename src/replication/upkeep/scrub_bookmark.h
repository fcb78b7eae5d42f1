#pragma once

#include <optional>
#include <string>

#include "base/ids.h"
#include "base/result.h"
#include "io/disk.h"

namespace millrace::replication {

// Where one loop's scrub stands, so that a restart neither puts a pass off nor begins it again.
struct ScrubBookmark {
  int64_t next_pass_ms = 0;  // On the wall clock.
  int32_t loop_count = 0;    // With another, this loop has other partitions.
  bool in_pass = false;
  PartitionId partition;  // Those before it are done.
  Offset next{0};
  Offset end;  // Where the partition ended when its turn came. Not valid until then.
};

// Both block. A file that is missing or unreadable is no bookmark.
std::optional<ScrubBookmark> load_bookmark(io::Disk& disk, const std::string& path);
Result<> save_bookmark(io::Disk& disk, const std::string& path, const ScrubBookmark& bookmark);

}  // namespace millrace::replication
