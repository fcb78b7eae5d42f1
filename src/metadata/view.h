#pragma once

#include <memory>

#include "base/result.h"
#include "metadata/image.h"
#include "metadata/store.h"

namespace millrace::metadata {

// An image, and the point of the log that it shows.
struct View {
  Position position;
  ControllerEpoch epoch;  // Of the entry at that point.
  ImagePtr image = std::make_shared<const Image>();
};

// Applies a tail, from the store or from another broker; entries that the view already covers are passed
// over. kDiverged if the entries are of another history, or a snapshot is older or another cluster's.
Result<View> advance(View view, const Tail& tail);

// Takes time in proportion to the image: for the pool.
Snapshot snapshot_of(const View& view);

}  // namespace millrace::metadata
