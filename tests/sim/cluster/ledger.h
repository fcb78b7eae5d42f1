#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "records/batch.h"

namespace millrace::sim {

// Names one write. Each of its records has it as its key, or in the header kTagHeader. 0 is a batch that
// the broker wrote itself.
using Tag = uint64_t;
inline constexpr std::string_view kTagHeader = "tag";

struct KeptRecord {
  Offset offset;
  std::string key;
  bool is_tombstone = false;
  uint32_t digest = 0;  // Of its timestamp and its value.

  bool operator==(const KeptRecord&) const = default;
};

// What the checkers keep of a record batch.
struct Batch {
  enum class Kind : uint8_t { plain, transactional, commit, abort, lost };

  Offset base, end;
  LeaderEpoch epoch;
  uint32_t crc = 0;
  Tag tag = 0;
  Kind kind = Kind::plain;
  ProducerId producer;
  int64_t timestamp = 0;
  uint64_t size = 0;
  std::vector<KeptRecord> records;

  static Batch of(records::BatchView batch);
  std::string to_string() const;
  bool is_marker() const { return kind == Kind::commit || kind == Kind::abort; }

  // The CRC stands for the rest.
  bool operator==(const Batch& other) const {
    return base == other.base && end == other.end && epoch == other.epoch && crc == other.crc &&
           tag == other.tag;
  }
};

// One broker's copy of a partition.
struct ReplicaState {
  Offset start{0}, end{0}, high_watermark{0};
  std::vector<Batch> batches;  // As its files hold them.
  Offset stable;               // What it would let a reader of committed transactions see.
  std::string folder{};        // Where it was served last.

  std::vector<Tag> tags() const;
  bool holds_record(Offset offset) const;
  bool gave_up(Offset offset) const;
};

// All that was ever committed to a partition, as it was written: whatever lay below the high watermark of
// any replica.
class Ledger {
 public:
  std::vector<Batch> batches;  // From offset 0, without gaps. Only append() adds to them.
  Offset deleted_below{0};     // The highest start offset of any replica.
  bool compacted = false;
  int64_t expired_until_ms = 0;  // Tombstones and markers that are no newer may go.

  void append(const Batch& batch);

  Offset end() const { return batches.empty() ? Offset(0) : batches.back().end; }
  // Where the first undecided batch from `from` on begins, or the end.
  Offset stable(Offset from = Offset(0)) const;
  void delete_below(Offset start);
  const Batch* find(Offset offset) const;
  // The marker that ended the transaction of the batch at this offset, if it has one yet.
  const Batch* marker_of(Offset offset) const;
  bool is_aborted(Offset offset) const;
  bool is_committed(Offset offset) const;  // By a marker.

  // The first batch that ends after `from` and not after `limit`, and that `held` lacks or has otherwise.
  // Records that compaction may take need not be there.
  const Batch* first_lacked(std::span<const Batch> held, Offset from, Offset limit) const;
  // A replica may have given up what another has deleted, since its last good copy may have gone with that.
  const Batch* first_lacked(const ReplicaState& replica, Offset limit) const;
  // Whether compaction may leave nothing of it.
  bool may_go(const Batch& batch) const;
  // The first of its batches that has outlived its key's tombstone or its transaction's marker.
  const Batch* first_orphan(const ReplicaState& replica) const;

 private:
  void settle();
  void note_newest(const Batch& batch);
  bool may_go(const Batch& batch, const KeptRecord& record) const;
  bool is_thinned(const Batch& written, const Batch* held, Offset from) const;

  std::map<ProducerId, std::vector<Offset>> open_;  // The batches of each open transaction.
  std::map<Offset, Offset> markers_;                // By the base of each batch that they ended.
  size_t settled_ = 0;                              // How many batches lie below stable(deleted_below).
  std::map<std::string, KeptRecord> newest_;        // Among those, unless aborted.
};

// The batches that end after `offset`.
std::span<const Batch> batches_after(std::span<const Batch> batches, Offset offset);

}  // namespace millrace::sim
