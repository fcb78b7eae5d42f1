#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/result.h"
#include "metadata/image.h"
#include "metadata/records.h"
#include "metadata/store.h"

namespace millrace::metadata {

// The one way in which an image changes, for the controller and for recovery alike.
// Errc::corrupt_file if a record does not fit the state before it.
Result<Image> apply_records(Image image, std::span<const Record> records);

// Applies what a store returned, from its snapshot if it has one.
Result<Image> replay(Image image, const Tail& tail);

// The records that turn an empty image into this one.
std::vector<Record> snapshot_records(const Image& image);

}  // namespace millrace::metadata
