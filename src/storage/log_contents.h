#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "io/future.h"
#include "storage/epoch_history.h"
#include "storage/log_config.h"
#include "storage/log_start.h"
#include "storage/producer_states.h"
#include "storage/segment.h"

namespace millrace::storage {

// All that is known of one log. Recovery makes it on the pool; after that it belongs to the log's loop.
struct LogContents {
  using Segments = std::span<const std::unique_ptr<Segment>>;

  Segment& active() const { return *segments.back(); }
  Offset end_offset() const { return active().end; }
  uint64_t end_position() const { return active().log_end_position(); }
  uint64_t size_bytes() const { return end_position() - segments.front()->log_position; }
  LeaderEpoch last_batch_epoch() const;
  // Whether `batch` can be the next. The first may begin below the start, if it holds that offset.
  bool continues_with(records::BatchView batch) const;

  // The segment that holds `offset`, or the nearest one.
  Segment& segment_of(Offset offset) const;
  // Null once retention has taken it.
  Segment* find(Offset base) const;
  // Null too once its file has been replaced.
  Segment* find(const SegmentSummary& known) const;
  // Those that end after this log position.
  Segments segments_after(uint64_t position) const;

  // Finishes the active segment's indexes and starts an empty segment at the end offset.
  Segment& start_segment();
  // Why the log serves no more, if it does not.
  Result<> serving() const;
  void stop(const Error& error);
  void report_trouble() const;
  // Ready once it is not `paused`.
  io::Future<io::Done> resumed();
  void resume();
  // From the start on, with neighbours of one kind joined.
  std::vector<Damage> damage() const;

  std::string folder;
  LogConfig config;
  LogStart start;                                  // In the first segment, or at its end if that is empty.
  std::vector<std::unique_ptr<Segment>> segments;  // Never empty; only the last may hold no batch.
  EpochHistory epochs;
  ProducerStates producers;
  CleanState clean;
  Offset high_watermark = Offset(0);  // The newest that was given.
  Offset saved_high_watermark = Offset(0);

  Offset last_gap;  // The newest batch that was appended after a gap in the offsets.
  uint32_t newest_generation = 0;
  uint64_t replacements = 0;
  std::function<void()> on_trouble;
  std::vector<io::Promise<io::Done>> awaiting_resumption;

  bool unsaved = false;        // The checkpoint is out of date.
  bool names_unsynced = true;  // At first too: the last process may have died before it synced them.
  bool cutting = false;
  bool paused = false;  // Its folder is changing disks, so nothing may use a file by its name.
  bool closed = false;
  std::optional<Error> failure;
};

}  // namespace millrace::storage
