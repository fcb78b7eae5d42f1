#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "io/future.h"
#include "storage/folder.h"
#include "storage/log_config.h"
#include "storage/log_types.h"
#include "storage/loop_storage.h"

namespace millrace::storage {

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
  Result<> append_replicated(SharedBytes batches);

  // Makes all that was written so far durable, and the current epoch. Callers share the work.
  io::Future<Result<>> sync();
  Offset synced_offset() const;  // All below it is durable.

  // Never waits for the disk: no value means that the data is cold, so call read().
  // Errc::offset_out_of_range outside [start_offset(), end_offset()].
  Result<std::optional<Fetched>> try_read(const ReadRequest& request);
  // Reads on the pool and checks each batch's CRC; damage is Errc::corrupt_file.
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

  // These two are durable when their future is ready. Until then, nothing may be appended, read or
  // maintained, and the accessors describe the log as it was. Nothing may be staged.
  // Cuts off the batch that holds `end` and all after it. The start never moves down: if that batch holds
  // the start too, the log ends there. After an error the log is unchanged, unless failure() is set.
  io::Future<Result<>> truncate(Offset end);
  // Empties the log, which then starts and ends at `start`. Errc::malformed for a damaged `state`.
  io::Future<Result<>> restart_at(Offset start, Bytes state);

  // Each ends the log's service. Call one of them, once, and keep the log until the future is ready:
  // only then is the folder free for another log.
  io::Future<Result<>> close();   // Leaves nothing for recovery to read.
  io::Future<Result<>> remove();  // Deletes the folder, a failed log's too.

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::storage
