#pragma once

#include "storage/disk_job.h"
#include "storage/log_contents.h"
#include "storage/segment_cache.h"

// Putting a rewritten segment into a log's contents. No I/O.
namespace millrace::storage {

// The closed segments that `fresh` covers exactly, in a log that starts at `start`. Empty if it does not fit.
LogContents::Segments replaced_by(const LogContents& contents, const Segment& fresh, Offset start);

// Once a checkpoint has committed it. Later segments keep their log positions. Gives what is left to do on
// the disk.
DiskJob::Swap splice(LogContents& contents, SegmentCache& cache, std::unique_ptr<Segment> fresh);

}  // namespace millrace::storage
