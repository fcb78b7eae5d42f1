#include "storage/offline/segment_file.h"

#include <algorithm>

#include "base/crc32c.h"
#include "storage/batch_scanner.h"

namespace millrace::storage::offline {

Result<SegmentFile> SegmentFile::open(io::Disk& disk, const std::string& path) {
  SegmentFile opened;
  if (!disk.exists(path)) return opened;
  MILLRACE_TRY_VALUE(file, disk.open(path, io::OpenMode::read));
  MILLRACE_TRY_VALUE(size, file->size());
  opened.file_ = std::move(file);
  opened.size_ = size;
  return opened;
}

void SegmentFile::fill(uint64_t position, size_t count) {
  window_position_ = position;
  window_.resize(count);
  if (file_->read_at(position, window_).value_or(0) == count) return;
  constexpr size_t kSector = 4096;
  for (size_t done = 0; done < count;) {
    const size_t rest_of_sector = kSector - (position + done) % kSector;
    const MutableBytes part = MutableBytes(window_).subspan(done, std::min(rest_of_sector, count - done));
    if (file_->read_at(position + done, part).value_or(0) != part.size()) std::ranges::fill(part, 0);
    done += part.size();
  }
}

ByteView SegmentFile::bytes(uint64_t position, size_t count) {
  if (position < window_position_ || position + count > window_position_ + window_.size())
    fill(position, std::min<uint64_t>(std::max(count, kScanWindow), size_ - position));
  return ByteView(window_).subspan(position - window_position_, count);
}

std::optional<records::BatchView> SegmentFile::header_at(uint64_t position) {
  if (position + records::kBatchHeaderSize > size_) return {};
  const records::BatchView header(bytes(position, records::kBatchHeaderSize));
  if (!header.header_ok()) return {};
  return header;
}

std::optional<records::BatchView> SegmentFile::batch_at(uint64_t position) {
  const auto header = header_at(position);
  if (!header || header->size() > size_ - position) return {};
  const uint64_t end = position + header->size();
  const uint32_t stated = header->crc();
  // In parts, so that a damaged length costs no memory.
  uint32_t crc = 0;
  for (uint64_t next = position + records::field::kAttributes; next < end; next += kScanWindow)
    crc = crc32c(bytes(next, std::min<uint64_t>(kScanWindow, end - next)), crc);
  if (crc != stated) return {};
  return records::BatchView(bytes(position, end - position));
}

}  // namespace millrace::storage::offline
