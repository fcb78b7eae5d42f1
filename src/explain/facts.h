#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <millrace/admin.h>

#include "explain/sighting.h"
#include "io/network.h"
#include "protocol/describe_rebalances.h"

// What brokers said, as plain values. gather.h fills them in, and findings.h reads them.
namespace millrace::explain {

// The offsets of a partition, in rising order.
struct Extent {
  int64_t start = 0;
  int64_t stable = 0;  // Where the oldest open transaction begins, or else the end.
  int64_t end = 0;     // The high watermark.
};

struct OpenTransaction {
  enum class Standing {
    running,
    ending,   // Decided, and waiting for its markers.
    hanging,  // No coordinator knows it, so none will end it.
    unknown,  // Not every coordinator could be asked.
  };

  TopicPartition partition;
  int64_t producer_id = -1;
  int64_t first_offset = 0;
  int64_t age_ms = 0;  // Since it began, or else since its last write.
  Standing standing = Standing::unknown;
  // These two only if it is running or ending.
  std::string id{};
  int64_t timeout_ms = 0;
};

// Where a group stood in a partition at one moment.
struct Progress {
  std::optional<int64_t> committed;
  Extent extent;
  int64_t next = 0;             // The commit, moved past markers, aborted records and gaps.
  int64_t next_timestamp = -1;  // Of the record there, if it was read.
};

struct GroupFacts {
  struct Partition {
    Progress before;  // The watch.
    Progress after;
  };

  GroupInfo info;
  std::optional<std::string> coordinator_trouble{};  // With this, only the name is known.
  bool reads_partitions = true;                      // Not so in Connect's groups, for one.
  std::optional<protocol::DescribeRebalancesResponse> rebalances{};
  std::map<TopicPartition, Partition> partitions{};  // Those assigned or with a commit.
  std::vector<TopicPartition> leaderless{};
  std::vector<OpenTransaction> transactions{};
  int64_t watched_ms = 0;
  int64_t now_ms = 0;
  std::vector<std::string> unseen{};
};

struct Folder {
  std::string path;
  bool failed = false;
  int64_t total_bytes = -1;
  int64_t free_bytes = -1;
  std::map<int32_t, int64_t> replica_bytes{};  // By partition, of the topic in question.
};

// One that the cluster lists as live.
struct BrokerFacts {
  std::optional<std::string> trouble{};  // Why it did not answer.
  std::vector<Folder> folders{};

  const Folder* folder_of(int32_t partition) const {
    for (const Folder& folder : folders) {
      if (folder.replica_bytes.contains(partition)) return &folder;
    }
    return nullptr;
  }
};

struct TimedOffset {
  int64_t offset = 0;
  int64_t timestamp = -1;
};

struct PartitionFacts {
  TopicInfo::Partition state;
  std::vector<int32_t> eligible{};  // Out of sync, but known to lack nothing.
  std::vector<int32_t> adding{};
  std::vector<int32_t> removing{};
  std::optional<Extent> extent{};
  std::optional<TimedOffset> oldest{};      // The first record.
  std::optional<TimedOffset> newest{};      // The record with the highest timestamp.
  std::optional<TimedOffset> first_kept{};  // The first that is younger than retention.ms.
};

// The settings of a topic and its leader that decide what is deleted. -1 is no limit.
struct Cleanup {
  static constexpr int64_t kDefaultSegmentMs = 604'800'000;
  static constexpr int64_t kDefaultSegmentBytes = 1 << 30;

  bool deletes = true;
  bool compacts = false;
  int64_t retention_ms = -1;
  int64_t retention_bytes = -1;
  int64_t segment_ms = kDefaultSegmentMs;
  int64_t segment_bytes = kDefaultSegmentBytes;
  int64_t min_compaction_lag_ms = 0;
  int64_t max_compaction_lag_ms = INT64_MAX;
  int64_t delete_retention_ms = 0;
  std::string dirty_ratio{};
  std::optional<int64_t> check_interval_ms{};
  bool cleaner_enabled = true;
  bool trims_segments = false;  // Millrace does, at the default segment settings.

  bool by_time() const { return deletes && retention_ms >= 0; }
  bool by_size() const { return deletes && retention_bytes >= 0; }
};

struct TopicQuestion {
  std::string topic;
  std::optional<int32_t> partition{};
  std::optional<int64_t> offset{};  // Needs a partition, if the topic has several.
};

struct TopicFacts {
  TopicQuestion question;
  std::map<int32_t, PartitionFacts> partitions{};  // Those in question.
  std::map<int32_t, BrokerFacts> brokers{};
  int64_t min_in_sync = 1;
  Cleanup cleanup{};
  std::vector<OpenTransaction> transactions{};
  std::optional<Sighting> sighting{};  // Of the offset in question.
  int64_t now_ms = 0;
  std::vector<std::string> unseen{};
};

// What came of connecting to one address.
struct Probe {
  // `mismatched` is another security.protocol, `distrusted` a failed TLS handshake, and `denied` a failed
  // login.
  enum class Result {
    answered,
    unresolved,
    refused,
    silent,
    no_route,
    not_a_broker,
    mismatched,
    distrusted,
    denied
  };

  io::Address address;
  Result result = Result::answered;
  std::string detail{};  // The failure, as it was reported.
  std::string remedy{};  // For the last three results: the client's settings to change.
  // The rest only if it answered.
  std::string cluster_id{};
  std::map<int32_t, io::Address> advertised{};
  std::optional<int32_t> broker{};  // Which one it is, if it would say.
  std::string listeners{};          // That broker's setting.
};

struct ConnectionFacts {
  std::vector<Probe> bootstrap;
  std::map<int32_t, Probe> advertised{};  // As the first bootstrap address that answered gave them.
};

}  // namespace millrace::explain
