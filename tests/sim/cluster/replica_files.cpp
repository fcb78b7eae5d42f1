#include "sim/cluster/replica_files.h"

#include "storage/file_names.h"

namespace millrace::sim {
namespace {

bool reaches_end(const ReplicaState& replica) {
  return !replica.batches.empty() && replica.batches.back().end == replica.end;
}

}  // namespace

bool ReplicaFiles::read(ReplicaState& replica) {
  if (file_ && !reaches_end(replica)) read_on(replica);
  if (!file_ || !reaches_end(replica)) read_all(replica);
  return replica.start == replica.end ||
         (reaches_end(replica) && replica.batches.front().base <= replica.start);
}

// Until a truncation has reached the disk, a segment holds more than the log does.
void ReplicaFiles::read_all(ReplicaState& replica) {
  replica.batches.clear();
  file_.reset();
  for (const io::FolderEntry& entry : disk_.list(folder_).value_or(std::vector<io::FolderEntry>())) {
    const std::optional<Offset> base = storage::parse_segment_name(entry.name, storage::kLogSuffix);
    if (!base || *base >= replica.end) continue;
    std::erase_if(replica.batches, [&](const Batch& batch) { return batch.end > *base; });
    if (!replica.batches.empty() && replica.batches.back().end != *base) replica.batches.clear();
    file_ = disk_.open(folder_ + "/" + entry.name, io::OpenMode::read).value_or(nullptr);
    position_ = 0;
    if (file_) read_on(replica);
  }
}

void ReplicaFiles::read_on(ReplicaState& replica) {
  const uint64_t size = file_->size().value_or(0);
  Bytes bytes(size - std::min(size, position_));
  if (!file_->read_at(position_, bytes)) return;
  for (const records::BatchView batch : records::Batches(bytes)) {
    const bool follows = replica.batches.empty() || replica.batches.back().end == batch.base_offset();
    if (!follows || batch.next_offset() > replica.end || !batch.crc_ok()) return;
    replica.batches.push_back(Batch::of(batch));
    position_ += batch.size();
  }
}

}  // namespace millrace::sim
