#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "io/future.h"
#include "storage/folder.h"
#include "storage/log_config.h"
#include "storage/log_types.h"
#include "storage/loop_storage.h"

namespace millrace::storage {

class Mover;

// One partition's log. Made, used and destroyed on one loop. It may be destroyed at any time, which
// leaves the folder as `kill -9` would; every future that it gave out is still answered.
class Log {
 public:
  Log(LoopStorage& storage, StoredLog stored, const LogConfig& config);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  void configure(const LogConfig& config);

  Offset start_offset() const;
  Offset end_offset() const;  // After the last batch that was written; staged ones do not count.
  uint64_t size_bytes() const;
  size_t segment_count() const;
  // Why the log has stopped for good, or null. Appends, reads and syncs then return this error.
  const Error* failure() const;
  // Stops it for good, as its own error would: for a failure of the disk that another log met.
  void fail_with(const Error& error);
  // `tell` is called, on a later turn of the loop, when the log stops or finds damage.
  void on_trouble(std::function<void()> tell);

  // Checks a validated batch against its producer's state, staged batches included, and stamps it in
  // place. An error leaves the other staged batches as they are. No answer, a duplicate's included,
  // holds until the next write_staged() succeeds.
  Result<Staged> stage(SharedBytes batch, LeaderEpoch epoch);
  bool has_staged() const;
  bool knows_producer(ProducerId id) const;  // Staged batches count.
  // Writes and publishes all that is staged, or none of it. The log survives a full disk and a file
  // that would not open; after any other error failure() is set.
  Result<> write_staged();
  // Writes whole batches of the leader's, whose CRCs were checked, as they are; nothing may be staged.
  // Errc::corrupt_batch, and nothing is stored, unless offsets go on from the end and epochs do not fall.
  // A log that holds no batch also takes the batch that its end lies inside.
  // Below `gaps_below`, offsets may be left out: the leader has compacted them away.
  Result<> append_replicated(SharedBytes batches, Offset gaps_below = Offset(0));
  // The same for batches that another cluster stored first. Their producers expire by the batches' own times,
  // or years of them would be remembered at once.
  Result<> append_imported(SharedBytes batches, Offset gaps_below = Offset(0));
  // If a write would open a file while too many wait to be synced and closed: ready when it is its turn.
  std::optional<io::Future<io::Done>> wait_for_descriptor();

  // Staged batches count.
  std::optional<ProducerView> producer(ProducerId id) const;
  std::vector<ProducerView> producers() const;
  // What producers with ids below `ids` did below `end` was done by another cluster's of the same ids, and no
  // longer counts against their batches. It is not stored, and a cut forgets it.
  void disown_producers(ProducerId ids, Offset end);
  // Below it, every transaction was ended by a marker that is below `high_watermark`.
  Offset stable_offset(Offset high_watermark) const;
  // Those with a record or their marker in [from, to), in order of first offset.
  std::vector<AbortedTransaction> aborted_between(Offset from, Offset to) const;

  // Makes all that was written so far durable, and the current epoch. Callers share the work.
  io::Future<Result<>> sync();
  Offset synced_offset() const;  // All below it is durable.
  // Recovery takes a gap in the offsets for a torn tail, until a sync() has put it into a checkpoint.
  bool has_unsaved_gap() const;

  // Never waits for the disk: no value means that the data is cold, so call read().
  // Errc::offset_out_of_range outside [start_offset(), end_offset()].
  Result<std::optional<Fetched>> try_read(const ReadRequest& request);
  // Reads on the pool and checks each batch. Damaged offsets are Errc::corrupt_file.
  io::Future<Result<Fetched>> read(const ReadRequest& request);
  // An estimate, made without a system call. Zero exactly when no offset of the log is in the range.
  uint64_t bytes_between(Offset from, Offset limit) const;

  // The first record below `limit` whose timestamp is at least `timestamp`.
  io::Future<Result<std::optional<TimedOffset>>> offset_for_time(int64_t timestamp, Offset limit);
  // The first record with the log's largest timestamp, unless it is at or past `limit`.
  io::Future<Result<std::optional<TimedOffset>>> offset_of_max_timestamp(Offset limit);

  // Starts `epoch` at the end offset, with no I/O; nothing may be staged. Ignored unless it is the
  // newest. It becomes durable with the next sync(), checkpoint or close().
  void begin_epoch(LeaderEpoch epoch);
  LeaderEpoch latest_epoch() const;
  LeaderEpoch last_batch_epoch() const;       // -1 if the log starts where it ends.
  LeaderEpoch epoch_of(Offset offset) const;  // -1 if unknown.
  // The answer to OffsetForLeaderEpoch: the largest epoch up to `epoch`, and where it ends.
  EpochEnd end_of_epoch(LeaderEpoch epoch) const;

  // Retention below `high_watermark`, producer expiry, checkpoints and giving back what an idle log
  // holds. Call it about once a second while needs_maintenance(), which an append, a read or a new
  // epoch makes true, and at each retention check.
  void maintain(int64_t now_wall_ms, Offset high_watermark);
  bool needs_maintenance() const;

  // The newest high watermark that a checkpoint saved, within the log. It may be behind.
  Offset stored_high_watermark() const;

  // Durably moves the start up to `start`, which may lie inside a batch but not past the end.
  io::Future<Result<>> delete_before(Offset start);
  // What restart_at() needs to begin another replica at start_offset().
  Bytes state_at_start() const;

  // Checks about `max_bytes` of the batches from `from` on. What it finds is added to damage().
  io::Future<Result<Scrubbed>> scrub(Offset from, uint64_t max_bytes);
  // What reads, scrubs and recovery have found so far, in order.
  std::vector<Damage> damage() const;
  // For another replica's mend(): up to about 1 MiB. A marker from `high_watermark` on decides nothing.
  io::Future<Result<Copy>> copy(CopyRequest request, Offset high_watermark = Offset(0));

  // Chores, which rewrite segments beside live traffic. While one runs, another is Errc::in_use. A cut, the
  // log's end or a mend calls it off, with Errc::not_leader.
  // Patches each damaged segment for which `source` has anything. Damaged offsets from `give_up_from` on
  // are given up even if it has nothing. No error if damage is left.
  io::Future<Result<>> mend(CopySource source, Offset give_up_from = Offset(INT64_MAX));
  // Zero unless compact() is due; the log with the highest goes first. No I/O.
  double compaction_need(const CompactionBounds& bounds) const;
  io::Future<Result<CompactionReport>> compact(const CompactionBounds& bounds);
  CleanState clean_state() const;  // Its offset is at least the start.
  // Applies retention inside a first segment that is larger than the roll limits now allow.
  bool needs_trim(Offset high_watermark) const;
  io::Future<Result<>> trim(Offset high_watermark);

  // These two are durable when their future is ready. Until then, nothing may be appended, read or
  // maintained, and the accessors describe the log as it was. Nothing may be staged.
  // Cuts off the batch that holds `end` and all after it. The start never moves down: if that batch holds
  // the start too, the log ends there. After an error the log is unchanged, unless failure() is set.
  io::Future<Result<>> truncate(Offset end);
  // Empties the log, which then starts and ends at `start`. Errc::malformed for a damaged `state`.
  io::Future<Result<>> restart_at(Offset start, Bytes state);

  // Takes the log to another data folder.
  Mover& mover();
  // For the last step of a move. Meanwhile batches may be staged, read and synced, but none written, and the
  // log may not be maintained, cut, ended or given a new start. wait_for_descriptor() waits for this too.
  bool is_paused() const;
  io::Future<io::Done> resumed();

  // Each ends the log's service. Call one of them, once, and keep the log until the future is ready:
  // only then is the folder free for another log.
  io::Future<Result<>> close();   // Leaves nothing for recovery to read.
  io::Future<Result<>> remove();  // Deletes the folder, a failed log's too.

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::storage
