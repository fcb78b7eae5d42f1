#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/index_loader.h"
#include "storage/log_contents.h"

namespace millrace::storage::offline {

// Offsets that cannot be read, and the bytes of the file that stand where they were. Either may be none.
struct Flaw : Damage {
  uint64_t position = 0;
  uint64_t end_position = 0;
  // For a flaw that the checkpoint does not cover: the epochs of the good batches around it, if any.
  LeaderEpoch epoch_before;
  LeaderEpoch epoch_after;
};

struct SegmentFindings {
  bool is_sound() const { return !missing && flaws.empty() && good_size == file_size && bad_indexes.empty(); }

  Offset base;
  const Segment* saved = nullptr;  // As the checkpoint has it, if it does.
  bool missing = false;
  uint64_t file_size = 0;
  uint64_t good_size = 0;   // The bytes after these are no part of the log.
  std::vector<Flaw> flaws;  // In order, within `good_size`.
  std::vector<IndexKind> bad_indexes;
};

// What is wrong with one partition's folder.
struct Inspection {
  bool is_sound() const;

  std::string folder;
  std::string checkpoint_path;
  std::unique_ptr<LogContents> saved;  // Null without a checkpoint that can be read.
  std::optional<std::string> checkpoint_problem;
  bool has_unsaved_transactions = false;  // Among the batches that no checkpoint covers.
  std::vector<SegmentFindings> segments;
  std::vector<std::string> surplus;  // Files with batches that have no place in the log.
};

// The bases of the folder's `.log` files, rising.
Result<std::vector<Offset>> list_segments(io::Disk& disk, const std::string& folder);

// Reads every batch and index, and changes nothing. A cut or a swap that was committed counts as finished.
// Blocks.
Result<Inspection> inspect(io::Disk& disk, const std::string& folder);

}  // namespace millrace::storage::offline
