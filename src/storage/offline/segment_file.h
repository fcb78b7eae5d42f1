#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/disk.h"
#include "records/batch.h"

namespace millrace::storage::offline {

// A segment's file, of which nothing is believed. Sectors that cannot be read are given as zeros. A view
// lasts until the next call. Blocks.
class SegmentFile {
 public:
  // A missing file is an empty one.
  static Result<SegmentFile> open(io::Disk& disk, const std::string& path);

  uint64_t size() const { return size_; }
  // The range lies within the file.
  ByteView bytes(uint64_t position, size_t count);
  // The header alone, if it has the magic and a length that could be one.
  std::optional<records::BatchView> header_at(uint64_t position);
  // The whole batch, if its CRC matches.
  std::optional<records::BatchView> batch_at(uint64_t position);

 private:
  void fill(uint64_t position, size_t count);

  std::shared_ptr<io::File> file_;
  uint64_t size_ = 0;
  Bytes window_;
  uint64_t window_position_ = 0;
};

}  // namespace millrace::storage::offline
