#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "storage/epoch_history.h"
#include "storage/log_config.h"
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

  // The segment that holds `offset`, or the nearest one.
  Segment& segment_of(Offset offset) const;
  // Null once retention has taken it.
  Segment* find(Offset base) const;
  // Those that end after this log position.
  Segments segments_after(uint64_t position) const;

  // Finishes the active segment's indexes and starts an empty segment at the end offset.
  Segment& start_segment();
  // Why the log serves no more, if it does not.
  Result<> serving() const;
  void stop(const Error& error);

  std::string folder;
  LogConfig config;
  Offset start_offset = Offset(0);
  std::vector<std::unique_ptr<Segment>> segments;  // Never empty; only the last may hold no batch.
  EpochHistory epochs;
  ProducerStates producers;

  bool unsaved = false;        // The checkpoint is out of date.
  bool names_unsynced = true;  // At first too: the last process may have died before it synced them.
  bool closed = false;
  std::optional<Error> failure;
};

}  // namespace millrace::storage
