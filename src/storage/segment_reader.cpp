#include "storage/segment_reader.h"

namespace millrace::storage {

Result<std::optional<records::BatchView>> SegmentReader::next() {
  if (!scanner_) {
    MILLRACE_TRY(source_.open(disk_));
    window_ = SharedBytes::allocate(kScanWindow);
    scanner_.emplace(*source_.file, window_.span(), source_.extent_from(source_.place_before(from_)));
  }
  auto batch = read_next();
  if (!batch) return scanner_->locate(std::move(batch.error()), source_.path());
  return batch;
}

Result<std::optional<records::BatchView>> SegmentReader::read_next() {
  while (!scanner_->at_end()) {
    position_ = scanner_->position();
    MILLRACE_TRY(scanner_->header());
    MILLRACE_TRY_VALUE(batch, scanner_->whole(batch_));
    scanner_->advance();
    if (batch.last_offset() >= from_) return batch;
  }
  return std::nullopt;
}

}  // namespace millrace::storage
