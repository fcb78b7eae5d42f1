#pragma once

#include <string>

#include "base/result.h"
#include "io/disk.h"
#include "storage/log_start.h"

// Shortening a log, at rest: all of it is synced, and nothing else uses its folder. First the checkpoint of
// the shorter log is stored under a name of its own, which commits the cut. Then the files are made to
// match, and it takes the old checkpoint's place. All of these block.
namespace millrace::storage {

// The checkpoint of the log without the batch that holds `end` and those after it.
Result<Bytes> plan_truncation(io::Disk& disk, const std::string& folder, Offset end);
// The checkpoint of a log with no batch.
Bytes plan_restart(LogStart start);

Result<> commit_cut(io::Disk& disk, const std::string& folder, ByteView checkpoint);
bool cut_is_pending(io::Disk& disk, const std::string& folder);
// May be repeated after a crash at any step. Leaves the indexes that stay for recovery to trim.
Result<> finish_cut(io::Disk& disk, const std::string& folder);

}  // namespace millrace::storage
