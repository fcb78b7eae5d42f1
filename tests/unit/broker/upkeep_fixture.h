#pragma once

#include <map>
#include <string>
#include <vector>

#include "cluster_fixture.h"
#include "replication/partition.h"
#include "replication/upkeep/alarms.h"
#include "sim/cluster/replica_files.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {

// A cluster for scenarios of compaction, trimming and repair, on topics of one partition.
class UpkeepCluster : public CheckedCluster {
 public:
  // The newest committed write of each key, as a consumer would have it.
  using Table = std::map<std::string, Tag>;

  struct Read {
    protocol::ErrorCode error = protocol::ErrorCode::none;  // What stopped it short of the stable offset.
    std::vector<Batch> batches;                             // Without markers and aborted ones.
  };

  // The jobs come round several times a second. `options.settings` may say otherwise.
  explicit UpkeepCluster(ClusterOptions options = {});

  // With segments that close_segment() can close.
  void add_topic(const std::string& name, const std::vector<int32_t>& replicas,
                 metadata::Configs configs = {});
  // The same, and due for compaction as soon as a segment is closed.
  void add_compacted_topic(const std::string& name, const std::vector<int32_t>& replicas,
                           metadata::Configs configs = {});
  void alter(const std::string& topic, const metadata::Configs& configs);

  // Each must succeed, and returns the offset. Writes are tagged 1, 2, 3 and so on.
  Offset write(const std::string& topic, BatchSpec spec, int16_t acks = -1);
  Offset put(const std::string& topic, const std::string& key, int16_t acks = -1);
  Offset erase(const std::string& topic, const std::string& key);
  Offset close_segment(const std::string& topic, int16_t acks = -1);  // By writing a key of its own.
  // These two go straight to the leader's partition, as if a coordinator stood behind them.
  Offset put_in_transaction(const std::string& topic, const std::string& key, ProducerId producer,
                            int32_t sequence);
  Offset end_transaction(const std::string& topic, ProducerId producer, bool commits);
  Tag last_tag() const { return last_tag_; }

  // From the leader, as a consumer of committed transactions.
  Read read(const std::string& topic, Offset from);
  Table table(const std::string& topic);  // Without the keys of close_segment().

  // Whether a broker's files have the record.
  bool holds(int32_t id, const std::string& topic, Offset offset);
  bool none_holds(const std::vector<int32_t>& ids, const std::string& topic, Offset offset);
  bool all_are_intact(const std::string& topic);
  PlacedBatch place_of(int32_t id, const std::string& topic, Offset offset);
  std::vector<replication::Alarm> alarms(int32_t id);

  // Flips a bit in that byte of the batch.
  void damage(int32_t id, const std::string& topic, Offset offset, size_t byte = records::kBatchHeaderSize);
  // Keeps the broker from making the files that would replace the topic's segments.
  void refuse_new_files(int32_t id, const std::string& topic);
  void shut_down(int32_t id);
  void start_all();  // Runs until the cluster is whole.
  // Shuts the other replicas down, until this one leads.
  void leave_alone(int32_t id, const std::string& topic);

 private:
  using Append = std::function<io::Future<Result<replication::Appended>>(replication::Partition&)>;

  Offset append_on_leader(const std::string& topic, const Append& append);

  Tag last_tag_ = 0;
};

}  // namespace millrace::sim
