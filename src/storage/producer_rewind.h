#pragma once

#include <vector>

#include "storage/log_contents.h"
#include "storage/segment_source.h"

namespace millrace::storage {

// Works out the producers as they were at an earlier offset. It starts from what they remember now, and
// reads the log backwards only for as long as one of them is short of batches. It owns all that it touches.
class ProducerRewind {
 public:
  // `known` lies at or below `offset`, and the log holds all that is between them.
  ProducerRewind(const LogContents& contents, const LogStart& known, Offset offset);

  bool needs_reading() const { return lacking_ > 0; }
  // Blocks if needs_reading().
  Result<ProducerSnapshot> run(io::Disk& disk);

 private:
  Result<> read_log(io::Disk& disk);
  Result<> read_backwards(io::Disk& disk, SegmentSource& source);
  // Returns the offset at which the stretch begins.
  Result<Offset> read_stretch(const SegmentSource& log, uint32_t from, uint32_t to);
  void fill_from(const ProducerSnapshot& older);

  Offset offset_;
  ProducerSnapshot producers_;
  size_t lacking_ = 0;
  LogStart known_;
  std::vector<SegmentSource> sources_;  // Oldest first.
};

// The transactions as they were at `end`. Reads the whole log if a marker that was committed has to be
// undone, which only an unclean election asks for. Blocks.
Result<Transactions> rewind_transactions(io::Disk& disk, const LogContents& contents, Offset end);

}  // namespace millrace::storage
