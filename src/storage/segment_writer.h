#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/result.h"
#include "io/disk.h"
#include "storage/segment.h"

namespace millrace::storage {

// Writes a new file for `<base>.log` beside it, which counts for nothing until a checkpoint names it. Blocks;
// it may move between pool threads from one call to the next.
class SegmentWriter {
 public:
  // `first` is the first of the segments that it is to replace. It fails rather than leave the disk less than
  // `spared_bytes`. Does no I/O.
  SegmentWriter(io::Disk& disk, std::string folder, const SegmentSummary& first, int64_t spared_bytes = 0);
  ~SegmentWriter();

  // Offsets rise, and may have gaps. The first batch may begin below the base, if it holds that offset.
  Result<> add(records::BatchView batch);
  // The offsets up to `to` stay damaged: a few zeros stand for them.
  void add_damage(Offset to);
  // After the last batch, if some are missing: see retention.h.
  void hide_timestamps(int64_t newest);
  // Syncs the file and its indexes. Syncing their names is left to whoever commits them: a folder's error is
  // reported once, and must reach the one who stops the log.
  Result<> finish();

  const Segment& segment() const { return segment_; }
  Offset reached() const { return reached_; }
  // Any thread. The files are removed when the writer is destroyed.
  void abandon() { abandoned_ = true; }

 private:
  Result<> flush();

  io::Disk& disk_;
  std::string folder_;
  Segment segment_;
  Offset reached_;
  int64_t spared_bytes_;
  std::atomic<bool> abandoned_ = false;
  std::shared_ptr<io::File> file_;
  Bytes buffer_;
  uint64_t written_out_ = 0;
};

}  // namespace millrace::storage
