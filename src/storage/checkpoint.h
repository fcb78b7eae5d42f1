#pragma once

#include "base/result.h"
#include "io/disk.h"
#include "storage/log_contents.h"

namespace millrace::storage {

// The checkpoint file of `contents`, without the segments that lie wholly below `start`. Write it only
// when all of those segments' bytes and names are durable: its end is the recovery point. `fresh`
// takes the place of the segments that it covers.
Bytes encode_checkpoint(const LogContents& contents, const LogStart& start, const Segment* fresh = nullptr);

// Fills in `contents`, which has only its folder and config so far. Errc::not_found if there is none.
Result<> read_checkpoint(io::Disk& disk, const std::string& path, LogContents& contents);

}  // namespace millrace::storage
