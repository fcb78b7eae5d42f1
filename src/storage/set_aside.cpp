#include "storage/set_aside.h"

#include <algorithm>

namespace millrace::storage {

Result<> set_aside(io::Disk& disk, const SegmentSource& source, const Hole& hole) {
  if (!source.file) return {};
  const std::string folder = fmt::format("{}/{}", source.folder, kSetAsideFolder);
  MILLRACE_TRY(disk.make_folder(folder));
  const std::string path = fmt::format("{}/{:020}.log.{}.at-{}.damaged", folder, source.segment.base.value,
                                       source.segment.generation, hole.position);
  MILLRACE_TRY_VALUE(copy, disk.open(path, io::OpenMode::write));
  Bytes chunk;
  for (uint64_t position = hole.position; position < hole.end_position; position += chunk.size()) {
    chunk.assign(std::min<uint64_t>(kScanWindow, hole.end_position - position), 0);
    // Zeros stand for what cannot be read.
    const size_t count = source.file->read_at(position, chunk).value_or(chunk.size());
    if (count == 0) break;
    MILLRACE_TRY(copy->write_at(position - hole.position, ByteView(chunk).first(count)));
  }
  MILLRACE_TRY(copy->sync());
  return disk.sync_folder(folder);
}

}  // namespace millrace::storage
