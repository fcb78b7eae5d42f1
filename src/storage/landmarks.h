#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "io/clock.h"

namespace millrace::storage {

// Where a batch starts, or the log ends.
struct Boundary {
  Offset offset;
  uint64_t position = 0;  // A log position: see Segment::log_position.

  bool within(Boundary bound) const { return offset <= bound.offset && position <= bound.position; }
};

// A boundary and the one after it.
struct Step {
  Boundary at;
  Boundary next;
};

// Boundaries that are known without an index or a read: those of the newest batches, and where recent
// readers stopped.
class Landmarks {
 public:
  void note_batch(Boundary start);
  void note_read(Boundary from, Boundary to, io::Instant now);
  void release_buffers() { *this = {}; }

  // The last boundary within `bound`, which lies before `log_end`, if that batch is recent.
  std::optional<Step> recent(Boundary bound, Boundary log_end) const;
  // If a recent read began or stopped exactly at `offset`.
  std::optional<Boundary> read_boundary(Offset offset) const;
  // Whether a reader that was active lately still needs bytes before `position`.
  bool reader_before(uint64_t position, io::Instant now) const;

 private:
  struct Cursor {
    Boundary from;  // What it was last given may still be waiting to be sent.
    Boundary to;
    io::Instant read_at;
  };

  const Boundary& batch(size_t age_order) const { return batches_[(oldest_ + age_order) % batches_.size()]; }

  std::vector<Boundary> batches_;  // A ring.
  size_t oldest_ = 0;
  std::vector<Cursor> cursors_;
};

}  // namespace millrace::storage
