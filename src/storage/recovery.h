#pragma once

#include <span>

#include "storage/folder.h"

namespace millrace::storage {

// Reads the log whose folder lists `entries`, and leaves every batch in it durable. Blocks.
Result<StoredLog> recover(io::Disk& disk, const LogSpec& spec, std::span<const io::FolderEntry> entries,
                          int64_t now_ms);
// The same, for a log whose cut is pending.
Result<StoredLog> recover_after_cut(io::Disk& disk, const LogSpec& spec, int64_t now_ms);

}  // namespace millrace::storage
