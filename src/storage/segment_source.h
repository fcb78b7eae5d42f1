#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "storage/epoch_history.h"
#include "storage/index_loader.h"
#include "storage/segment.h"

namespace millrace::storage {

struct LogContents;

// All that it takes to read and check one segment away from its loop. Whatever takes a Disk blocks.
struct SegmentSource {
  static SegmentSource of(const LogContents& contents, const Segment& segment);

  std::string path() const;
  // Opens the file and makes `offsets` whole in memory. If that index is lost and damage keeps it from being
  // rebuilt, it is left empty.
  Result<> open(io::Disk& disk);
  // Makes one of the open segment's indexes whole in memory.
  Result<> load(io::Disk& disk, IndexKind kind, IndexFile& index) const;

  std::string folder;
  SegmentSummary segment;
  std::shared_ptr<io::File> file;  // Null if it is not open.
  IndexFile offsets;
  EpochHistory epochs;  // Of this segment's offsets.
  std::vector<Hole> holes;
};

}  // namespace millrace::storage
