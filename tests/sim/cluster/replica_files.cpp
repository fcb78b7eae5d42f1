#include "sim/cluster/replica_files.h"

#include "storage/file_names.h"

namespace millrace::sim {
namespace {

bool reaches_end(const ReplicaState& replica) {
  return !replica.batches.empty() && replica.batches.back().end == replica.end;
}

// What a mend leaves in the place of damage of which it found no copy.
bool is_placeholder(const StoredFile& file, uint64_t position) {
  return position + records::kBatchHeaderSize <= file.bytes.size() &&
         std::ranges::all_of(ByteView(file.bytes).subspan(position, records::kBatchHeaderSize),
                             [](uint8_t byte) { return byte == 0; });
}

void end_placeholder(std::vector<PlacedBatch>& placed, Offset next) {
  if (!placed.empty() && !placed.back().end.valid()) placed.back().end = next;
}

void place_batches_of(const StoredFile& file, PlacedBatch last, std::vector<PlacedBatch>& placed) {
  while (true) {
    const uint64_t position = last.position + last.size;
    const auto batch = records::BatchView::parse_header(ByteView(file.bytes).subspan(position));
    if (is_placeholder(file, position)) {
      last = {last.end, Offset(), last.path, position, records::kBatchHeaderSize, true};
    } else if (batch && batch->complete()) {
      const bool decayed =
          file.decay.lower_bound(position) != file.decay.lower_bound(position + batch->size());
      last = {batch->base_offset(), batch->next_offset(), last.path, position, batch->size(), decayed};
    } else {
      return;
    }
    end_placeholder(placed, last.base);
    placed.push_back(last);
  }
}

// Damage that is still to be mended counts as the batches that were there, as it did before the attempt.
void fill_placeholders(const std::vector<Batch>& before, const std::vector<Offset>& placeholders,
                       ReplicaState& replica) {
  for (const Offset from : placeholders) {
    const auto next = std::ranges::lower_bound(replica.batches, from, {}, &Batch::base);
    const Offset to = next == replica.batches.end() ? replica.end : next->base;
    const auto first = std::ranges::upper_bound(before, from, {}, &Batch::end);
    replica.batches.insert(next, first, std::ranges::upper_bound(first, before.end(), to, {}, &Batch::end));
  }
}

}  // namespace

std::string find_replica_folder(const SimDisk& disk, const std::string& name, const TopicId& topic,
                                const std::string& likeliest) {
  std::vector<std::string> log_dirs = disk.names_in("/");
  std::ranges::partition(log_dirs, [&](const std::string& log_dir) { return "/" + log_dir == likeliest; });
  for (const std::string& log_dir : log_dirs) {
    std::string folder = fmt::format("/{}/{}", log_dir, name);
    if (disk.peek(fmt::format("{}/topic-id.v1.{}", folder, topic.to_string()))) return folder;
  }
  return {};
}

std::vector<PlacedBatch> place_batches(const SimDisk& disk, const std::string& folder) {
  std::vector<PlacedBatch> placed;
  for (const std::string& name : disk.names_in(folder)) {
    const std::optional<Offset> base = storage::parse_segment_name(name, storage::kLogSuffix);
    if (!base) continue;
    end_placeholder(placed, *base);
    const std::string path = fmt::format("{}/{}", folder, name);
    place_batches_of(*disk.peek(path), {.end = *base, .path = path}, placed);
  }
  return placed;
}

ReplicaFiles::Changes ReplicaFiles::notice_changes() {
  Changes changes;
  if (std::exchange(name_changes_, disk_.name_changes()) == disk_.name_changes()) return changes;
  Segments found;
  for (const std::string& name : disk_.names_in(folder_)) {
    if (const std::optional<Offset> base = storage::parse_segment_name(name, storage::kLogSuffix))
      found[*base] = disk_.peek(folder_ + "/" + name);
  }
  for (const auto& [base, file] : found) {
    const auto old = segments_.find(base);
    if (old == segments_.end() || old->second == file) continue;
    if (!old->second->decay.empty()) {
      ++changes.patched;
    } else if (file->bytes.size() < old->second->bytes.size()) {
      ++changes.shrunk;
    }
  }
  changes.any = found != segments_;
  if (changes.any) file_.reset();
  segments_ = std::move(found);
  return changes;
}

bool ReplicaFiles::read(ReplicaState& replica) {
  notice_changes();
  if (file_ && !reaches_end(replica)) read_on(replica);
  if (!file_ || !reaches_end(replica)) read_all(replica);
  return replica.start == replica.end || reaches_end(replica);
}

// Until a truncation or a merger has reached the disk, a segment may overlap the next.
void ReplicaFiles::read_all(ReplicaState& replica) {
  const std::vector<Batch> before = std::exchange(replica.batches, {});
  std::vector<Offset> placeholders;
  file_.reset();
  for (const auto& [base, file] : segments_) {
    if (base >= replica.end) break;
    while (!replica.batches.empty() && replica.batches.back().end > base) replica.batches.pop_back();
    file_ = file;
    position_ = 0;
    read_on(replica);
    std::vector<PlacedBatch> placed;
    place_batches_of(*file, {.end = base}, placed);
    for (const PlacedBatch& batch : placed) {
      if (is_placeholder(*file, batch.position)) placeholders.push_back(batch.base);
    }
  }
  fill_placeholders(before, placeholders, replica);
}

// It steps over what a scenario has overwritten.
void ReplicaFiles::read_on(ReplicaState& replica) {
  for (uint64_t next = position_; next + records::kBatchHeaderSize <= file_->bytes.size();) {
    const records::BatchView batch(ByteView(file_->bytes).subspan(next));
    if (!batch.crc_ok()) {
      ++next;
      continue;
    }
    next += batch.size();
    const bool follows = replica.batches.empty() || replica.batches.back().end <= batch.base_offset();
    if (!follows || batch.next_offset() > replica.end) continue;
    replica.batches.push_back(Batch::of(records::BatchView(batch.bytes())));
    position_ = next;
  }
}

}  // namespace millrace::sim
