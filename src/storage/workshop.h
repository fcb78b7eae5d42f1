#pragma once

#include <memory>
#include <utility>

#include "io/clock.h"
#include "io/task.h"
#include "storage/log_contents.h"
#include "storage/pool_work.h"
#include "storage/segment_reader.h"
#include "storage/segment_writer.h"

namespace millrace::storage {

// What a chore may do to its log: a coroutine on the log's loop, of which one runs at a time. It may be
// cancelled at any co_await, so work on the pool owns what it touches. Between two co_awaits the log grows,
// and retention may take segments: keep offsets, not pointers, and expect Errc::not_found from a file.
class Workshop {
 public:
  Workshop(const LogContents& log, io::Disk& files, const io::Clock& time, PoolWork& pool)
      : contents(log), disk(files), clock(time), pool_(pool) {}
  virtual ~Workshop() = default;

  // `work` returns a Result. A cut and a stop wait for it, so keep it to a few milliseconds of reading.
  template <typename Work>
  auto run(Work work) {
    return pool_.run(std::move(work), [](auto outcome) { return outcome; });
  }

  // Starts an empty segment, so that the one that was active can be replaced. Nothing if it is empty.
  virtual Result<> roll() = 0;
  // The file is removed when the next is begun or the chore ends, unless it was put in place.
  virtual std::shared_ptr<SegmentWriter> begin_replacement(const Segment& first) = 0;
  // Durably puts a finished file in place of the segments from its base to its end, which must be the end of
  // one of them, not the active one. So their last batch must be kept, if only emptied. Errc::not_found if
  // retention took one of them meanwhile; after any error they stand as they were, unless the log has
  // stopped.
  virtual io::Future<Result<>> replace(const SegmentWriter& finished) = 0;
  virtual io::Future<Result<>> delete_before(Offset start) = 0;

  // Saved with the next checkpoint.
  virtual void set_clean_state(CleanState state) = 0;
  // No replica holds a record or the marker of these aborted transactions any more. Give their markers.
  virtual void forget_aborted(std::vector<Offset> markers) = 0;
  // After a read has failed: finds the damage in the segment that holds `offset`, so that it gets mended.
  virtual io::Task<> find_damage(Offset offset) = 0;

  const LogContents& contents;
  io::Disk& disk;
  const io::Clock& clock;

 private:
  PoolWork& pool_;
};

}  // namespace millrace::storage
