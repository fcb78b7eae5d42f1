#pragma once

#include <cstdint>
#include <vector>

#include "storage/segment_source.h"

namespace millrace::storage {

struct Survey {
  std::vector<Hole> holes;  // In order; those that `source` knew are not repeated.
  Offset next;              // The segment's end, unless `max_bytes` ran out.
  uint64_t bytes = 0;
};

// Checks a segment's batches from about `from` on, and finds how far each stretch of damage reaches. Bytes
// that cannot be read count as damage. Leaves the page cache as it found it. Blocks.
Result<Survey> survey(io::Disk& disk, SegmentSource& source, Offset from = Offset(0),
                      uint64_t max_bytes = UINT64_MAX);

// How far the damage at `damaged` reaches. Leaves `scanner`, which reads `source`, at its end.
Hole measure_damage(BatchScanner& scanner, const SegmentSource& source, Place damaged);

// Whether all of a hole can be read after all: the disk's error has passed, or the file was put back.
bool has_healed(io::Disk& disk, SegmentSource& source, const Hole& hole);

}  // namespace millrace::storage
