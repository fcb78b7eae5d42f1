#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/topic_config.h"
#include "io/task.h"
#include "metadata/state.h"
#include "records/control.h"
#include "records/imported.h"
#include "replication/leadership.h"
#include "replication/watch_list.h"
#include "storage/log.h"

namespace millrace::replication {

enum class Acks : int16_t { all = -1, none = 0, leader = 1 };

struct Appended {
  Offset base_offset;
  Offset last_offset;
  Offset log_start_offset;
  int64_t log_append_time = -1;  // -1 unless the topic stamps its own time.
};

// What other writers are told of a topic or partition that is being imported.
std::unexpected<Error> closed_for_import(std::string_view name);

// How a partition stood with a producer when its coordinator was asked about a transaction. The answer
// holds only while it still stands so.
struct TransactionGuard {
  LeaderEpoch leader_epoch;
  Offset last_marker;

  bool operator==(const TransactionGuard&) const = default;
};

// One partition's part of an ImportBatches request.
struct ImportOrder {
  Offset expected_end;       // Not valid if it only asks where the log stands.
  Offset start;              // The source's, if this log is to follow it.
  records::ImportedRun run;  // From the higher of those two on.
  io::Duration timeout{};
};

struct Imported {
  Offset start;
  Offset end;
  Offset stable;
  bool matched = true;  // If not, the log did not end where it was expected to, and is unchanged.
};

class Partition;

// What a partition needs of the loop that holds it.
class PartitionHost {
 public:
  virtual ~PartitionHost() = default;

  virtual BrokerId self() const = 0;
  virtual const io::Clock& clock() const = 0;
  virtual FollowerClocks& follower_clocks() = 0;
  virtual FollowerLimits follower_limits() const = 0;

  virtual void maintain_soon(const PartitionId& id) = 0;
  virtual void review_soon(const PartitionId& id) = 0;
  // Its log has stopped, or has found damage.
  virtual void on_trouble(const PartitionId& /*id*/) {}
  // Before each append, as leader or follower: Errc::no_space if its disk is nearly full.
  virtual Result<> admit_write(const Partition& /*partition*/, size_t /*bytes*/) { return {}; }
};

// This broker's replica of one partition, as leader (partition_leader.cpp) or as follower
// (partition_follower.cpp). It belongs to one loop, and is held by shared_ptr.
class Partition : public std::enable_shared_from_this<Partition> {
 public:
  Partition(PartitionId id, std::string name, std::unique_ptr<storage::Log> log, PartitionHost& host);

  // Takes the role that `state` gives this broker. Not while repairing().
  void apply(const metadata::Partition& state, const config::TopicConfig& config,
             const storage::LogConfig& log, const std::optional<metadata::Import>& imported = std::nullopt);
  // Answers all who wait, and refuses all who come with `why`. The log can then be closed or removed.
  void stop(Error why);
  // Returns whether it needs to be called again soon.
  bool maintain(int64_t now_wall_ms);

  const PartitionId& id() const { return id_; }
  const std::string& name() const { return name_; }  // "<topic>-<index>"
  const config::TopicConfig& config() const { return config_; }
  BrokerId leader() const { return leader_; }
  LeaderEpoch leader_epoch() const { return leader_epoch_; }
  const Leadership* leadership() const { return leadership_.get(); }  // Null unless it leads.
  // It leads, and hears from neither the controller nor any of its followers.
  bool is_cut_off() const { return isolated_ && leadership_ && !leadership_->followers().empty(); }
  Offset start_offset() const { return log_->start_offset(); }
  Offset end_offset() const { return log_->end_offset(); }
  // Consumers see, and acks=-1 has promised, only what is below it.
  Offset high_watermark() const { return high_watermark_; }
  // Readers of committed transactions see only what is below it.
  Offset stable_offset() const { return log_->stable_offset(high_watermark_); }
  storage::Log& log() { return *log_; }

  // Whether a request that believes in `epoch` (or in none) may be served by a replica, or by the leader.
  Result<> check_replica(LeaderEpoch epoch) const;
  Result<> check_leader(LeaderEpoch epoch) const;

  // As storage::Log's, bounded by the high watermark unless the reader is a follower.
  Result<std::optional<storage::Fetched>> try_read(Offset from, size_t max_bytes, bool at_least_one,
                                                   bool to_end = false);
  io::Future<Result<storage::Fetched>> read(Offset from, size_t max_bytes, bool at_least_one,
                                            bool to_end = false);
  // The same, with a limit of the caller's.
  Result<std::optional<storage::Fetched>> try_read(const storage::ReadRequest& request);
  io::Future<Result<storage::Fetched>> read(const storage::ReadRequest& request);

  // As storage::Log::end_of_epoch(), for a consumer, whose epoch may be that of an import's source.
  storage::EpochEnd end_of_readers_epoch(LeaderEpoch epoch) const;

  // While the result lives, compaction here removes no tombstone or marker: one who reads the whole log may
  // already have passed the records that it ends.
  std::shared_ptr<void> keep_tombstones() const { return tombstone_keepers_; }
  bool keeps_tombstones() const { return tombstone_keepers_.use_count() > 1; }

  // Both are also told of a new epoch, and of stop().
  WatchList& commit_watchers() { return commit_watchers_; }
  WatchList& append_watchers() { return append_watchers_; }

  // As leader.

  // `batch` has been validated, or built here. Batches get their offsets in the order of these calls, and
  // those of one turn of the loop share a write. The answer follows that write, the sync if flush.messages
  // asks for one and, with Acks::all, the high watermark. Once the batch may be stored, the only errors are
  // Errc::timed_out and Errc::not_enough_replicas_after_append.
  io::Future<Result<Appended>> append(SharedBytes batch, Acks acks,
                                      io::Duration timeout = std::chrono::minutes(1),
                                      std::optional<TransactionGuard> guard = std::nullopt);
  // Nothing if the producer has a transaction open here in `epoch`. Otherwise its coordinator must vouch for
  // a transactional batch, and append() must be given this; without it, or if a marker has come between,
  // the batch is Errc::invalid_txn_state. Errc::stale_producer_epoch if `epoch` is over.
  Result<std::optional<TransactionGuard>> guard_transaction(ProducerId producer, int16_t epoch) const;
  // As append() with Acks::all. Errc::stale_producer_epoch or Errc::coordinator_fenced if it comes too late.
  // With `bumps_epoch`, the marker must also be of a later epoch than a transaction that it ends.
  io::Future<Result<Appended>> append_marker(const records::Marker& marker, bool bumps_epoch,
                                             io::Duration timeout);
  // Asks the controller for another leader from the ISR, if there is one. It holds for this epoch.
  void give_way() { giving_way_ = true; }
  // Moves the start up to `start`; once the ISR has too, answers with the lowest start in it.
  io::Future<Result<Offset>> delete_records(Offset start, io::Duration timeout);

  // The only write that a partition takes while it is being imported. It is answered as Acks::all is, and
  // stamps the run's batches in place. The task keeps the partition alive.
  io::Task<Result<Imported>> import_batches(ImportOrder order);

  // Whether the high watermark is known to be no lower than any that an earlier leader gave out.
  Result<> check_high_watermark_is_current() const;

  void on_follower_fetch(const FollowerReport& report);
  // A few times a second, if it has followers. `controller_silent` as they may be.
  std::optional<controller::IsrChange> review(bool controller_silent);
  void on_isr_answer(const controller::IsrChange& asked, const Result<metadata::Partition>& answer);

  // As follower: what the leader of the current epoch answered.

  // Checks and appends batches.
  Result<> replicate(const SharedBytes& batches, Offset leader_high_watermark, Offset leader_start);
  // If the flush settings ask for one, the sync that must succeed before the log's end is reported.
  std::optional<io::Future<Result<>>> sync_if_wanted();
  // Where this log must end, given where the leader says that it forks.
  Offset end_of_common_prefix(const storage::EpochEnd& leaders) const;
  // Repairs. Until one ends the partition is neither read nor given a new role.
  io::Future<Result<>> truncate(Offset end);
  io::Future<Result<>> restart_at(Offset start, Bytes leaders_state);
  bool repairing() const { return repairing_; }
  io::Future<io::Done> repaired();

 private:
  struct PendingAppend {
    Appended appended;
    Acks acks;
    io::Instant deadline;
    io::Promise<Result<Appended>> promise;
  };

  struct PendingDeletion {
    Offset start;
    io::Instant deadline;
    io::Promise<Result<Offset>> promise;
  };

  void step_down();
  void set_high_watermark(Offset offset);
  bool wants_sync();
  void note_activity();
  void report(const Error& error);

  void on_trouble();
  bool is_damaged(const Appended& appended) const;

  Result<> check_writable(Acks acks) const;
  Result<> check_can_commit(Acks acks) const;
  Result<> check_transaction(records::BatchView batch, const std::optional<TransactionGuard>& guard) const;
  Result<> check_marker(const records::Marker& marker, bool bumps_epoch) const;
  Result<Appended> stage(SharedBytes batch);
  io::Future<Result<Appended>> await_write(const Result<Appended>& staged, Acks acks, io::Duration timeout);
  void write_when_possible();
  io::Task<> write_after(io::Future<io::Done> turn);
  void write_staged();
  void after_write();
  io::Task<> sync_until_caught_up();
  io::Task<> move_start(PendingDeletion deletion);
  void advance();
  void answer_deletions();
  void expire_requests();

  // In partition_import.cpp.
  bool is_importing() const { return import_ && import_->is_open(); }
  void note_import(const std::optional<metadata::Import>& imported);
  storage::LogConfig rest_upkeep(storage::LogConfig log);
  Offset imported_end() const;
  void take_over_import();
  void abort_orphans();
  Result<> check_not_importing() const;
  Result<> check_import(const ImportOrder& order) const;
  Result<> store_imported(const records::ImportedRun& run);
  io::Future<Result<>> skip_to(Offset start);
  void lead_again();
  io::Task<Result<>> commit_imported(Offset start, io::Duration timeout);

  io::Future<Result<>> repair(io::Future<Result<>> work);
  io::Task<Result<>> finish_repair(io::Future<Result<>> work);

  const PartitionId id_;
  const std::string name_;
  const std::unique_ptr<storage::Log> log_;
  PartitionHost& host_;
  bool active_ = false;

  config::TopicConfig config_;
  BrokerId leader_;
  LeaderEpoch leader_epoch_;
  Offset high_watermark_;
  std::optional<Error> stopped_;
  bool reported_failure_ = false;
  WatchList commit_watchers_, append_watchers_;
  io::Timer flush_timer_;
  const std::shared_ptr<void> tombstone_keepers_ = std::make_shared<char>();

  std::unique_ptr<Leadership> leadership_;
  bool isolated_ = false;
  bool giving_way_ = false;
  bool awaits_descriptor_ = false;
  std::vector<PendingAppend> staged_;   // Waiting for this turn's write.
  std::vector<PendingAppend> written_;  // Waiting for a sync or for the high watermark.
  std::vector<PendingDeletion> deletions_;
  Offset must_sync_;  // Nothing below this is acknowledged until it is synced.
  Offset stored_;     // All below it is written, and synced if it had to be.

  std::unique_ptr<const metadata::Import> import_;  // Null unless it is, or was, imported.
  bool may_have_orphans_ = false;

  Offset start_asked_;
  Offset leader_high_watermark_;
  bool repairing_ = false;
  std::vector<io::Promise<io::Done>> awaiting_repair_;

  io::Scope syncing_;
  io::Scope scope_;
};

}  // namespace millrace::replication
