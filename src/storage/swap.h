#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "io/disk.h"
#include "storage/segment.h"

// How one segment file takes the place of others. It is written and synced under a name of its own, with its
// indexes. A checkpoint that names its generation commits it, and then it is renamed. Whatever takes a Disk
// blocks.
namespace millrace::storage {

// `<base><suffix>.<generation>.swap`
std::string swap_path(const std::string& folder, const SegmentSummary& segment, std::string_view suffix);

// For reading, under whichever name it has by now.
Result<std::shared_ptr<io::File>> open_segment_file(io::Disk& disk, const std::string& folder,
                                                    const SegmentSummary& segment, std::string_view suffix);

// Gives the files of a committed swap their plain names. May be repeated. The caller syncs the folder.
Result<> finish_swap(io::Disk& disk, const std::string& folder, const SegmentSummary& segment);
// Removes the files of one that was not committed. What stays behind goes at the next recovery.
void discard_swap(io::Disk& disk, const std::string& folder, const SegmentSummary& segment);

// After a crash: durably finishes the swaps of these segments, and removes all others among `entries`.
Result<> settle_swaps(io::Disk& disk, const std::string& folder,
                      std::span<const std::unique_ptr<Segment>> segments,
                      std::span<const io::FolderEntry> entries);

}  // namespace millrace::storage
