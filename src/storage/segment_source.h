#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "storage/batch_scanner.h"
#include "storage/epoch_history.h"
#include "storage/index_loader.h"
#include "storage/segment.h"

namespace millrace::storage {

struct LogContents;

// All that it takes to read and check one segment away from its loop. Whatever takes a Disk blocks.
struct SegmentSource {
  static SegmentSource of(const LogContents& contents, const Segment& segment);
  static SegmentSource without_index(const LogContents& contents, const Segment& segment);

  std::string path() const;
  // Opens the file and makes `offsets` whole in memory. If that index is lost and damage keeps it from being
  // rebuilt, it keeps only the entries that were in memory.
  Result<> open(io::Disk& disk);
  // Makes one of the open segment's indexes whole in memory.
  Result<> load(io::Disk& disk, IndexKind kind, IndexFile& index) const;

  // The last known start of a batch, or of a hole, that is past neither bound.
  Place place_before(Offset offset, uint64_t position = UINT64_MAX) const;
  // For a scanner that checks all it can. The source must not move while that lives.
  BatchScanner::Extent extent_from(Place place) const;

  std::string folder;
  SegmentSummary segment;
  std::shared_ptr<io::File> file;  // Null if it is not open.
  IndexFile offsets{};
  EpochHistory epochs{};  // Of this segment's offsets.
  std::vector<Hole> holes{};
  bool index_lost = false;
  bool cold = false;    // A survey has had to go to the disk.
  Place surveyed_to{};  // Where the last one stopped.
};

}  // namespace millrace::storage
