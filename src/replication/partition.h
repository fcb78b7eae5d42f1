#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/topic_config.h"
#include "io/task.h"
#include "metadata/state.h"
#include "storage/log.h"

namespace millrace::replication {

enum class Acks : int16_t { all = -1, none = 0, leader = 1 };

struct Appended {
  Offset base_offset;
  Offset last_offset;
  Offset log_start_offset;
  int64_t log_append_time = -1;  // -1 unless the topic stamps its own time.
};

// Waits for a partition's high watermark to move, or for the partition to stop.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // On the partition's loop, once for each watch(). It must not call the partition before returning.
  virtual void on_change() = 0;
};

// One partition as its leader sees it. It belongs to one loop, and is held by shared_ptr.
class Partition : public std::enable_shared_from_this<Partition> {
 public:
  // Called when the log starts to need maintain().
  using OnActive = std::function<void(const PartitionId&)>;

  Partition(PartitionId id, std::string name, std::unique_ptr<storage::Log> log, OnActive on_active);

  void lead(const metadata::Partition& state, const config::TopicConfig& config,
            const storage::LogConfig& log);
  // Answers all who wait with `why`, as it will all who come. The log can then be closed or removed.
  void stop(Error why);

  const PartitionId& id() const { return id_; }
  const std::string& name() const { return name_; }  // "<topic>-<index>"
  const config::TopicConfig& config() const { return config_; }
  LeaderEpoch leader_epoch() const { return leader_epoch_; }
  Offset start_offset() const { return log_->start_offset(); }
  Offset end_offset() const { return log_->end_offset(); }
  // Readers see, and producers have been promised, only what is below it.
  Offset high_watermark() const { return high_watermark_; }
  storage::Log& log() { return *log_; }

  // Whether a request that believes in `epoch` (or in none) may be served.
  Result<> check_epoch(LeaderEpoch epoch) const;

  // `batch` has been validated, or built here. Batches get their offsets in the order of these calls, and
  // those of one turn of the loop share a write. The answer follows that write, and the sync if
  // flush.messages asks for one.
  io::Future<Result<Appended>> append(SharedBytes batch, Acks acks);

  // As storage::Log's, bounded by the high watermark.
  Result<std::optional<storage::Fetched>> try_read(Offset from, size_t max_bytes, bool at_least_one);
  io::Future<Result<storage::Fetched>> read(Offset from, size_t max_bytes, bool at_least_one);

  void watch(std::weak_ptr<Watcher> watcher);

  // Returns whether it needs to be called again soon.
  bool maintain(int64_t now_wall_ms);

 private:
  struct Pending {
    Appended appended;
    io::Promise<Result<Appended>> promise;
  };

  Result<Appended> stage(SharedBytes batch, Acks acks);
  void write_staged();
  void apply_flush_policy();
  void require_sync();
  io::Task<> sync_until_caught_up();
  void commit(Offset end);
  void notify_watchers();
  void note_activity();
  void report(const Error& error);

  const PartitionId id_;
  const std::string name_;
  const std::unique_ptr<storage::Log> log_;
  OnActive on_active_;
  bool active_ = false;

  config::TopicConfig config_;
  LeaderEpoch leader_epoch_;
  bool enough_replicas_ = true;
  std::optional<Error> stopped_;
  bool reported_failure_ = false;

  std::vector<Pending> staged_;   // Waiting for this turn's write.
  std::vector<Pending> written_;  // Waiting for the high watermark.
  Offset high_watermark_;
  Offset must_sync_;  // The high watermark passes nothing below this until it is synced.
  io::Timer flush_timer_;

  std::vector<std::weak_ptr<Watcher>> watchers_;
  io::Scope syncing_;
};

}  // namespace millrace::replication
