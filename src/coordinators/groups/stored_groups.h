#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "coordinators/groups/records.h"
#include "coordinators/state_machine.h"

namespace millrace::coordinators {

using TopicOffsets = std::map<int32_t, Commit>;

// A commit whose transaction is open.
struct PendingCommit {
  ProducerId producer;
  Commit commit;
  // A later record for its key has taken effect. The log's order decides, as it does in compaction.
  bool overtaken = false;

  bool operator==(const PendingCommit&) const = default;
};

struct StoredGroup {
  std::optional<Generation> generation;         // None for a group that only commits.
  std::map<std::string, TopicOffsets> offsets;  // By topic name; none is empty.
  // By topic and partition, oldest first; none is empty.
  std::map<std::pair<std::string, int32_t>, std::vector<PendingCommit>> pending;

  const Commit* find_commit(const std::string& topic, int32_t partition) const;
  bool is_pending(const std::string& topic, int32_t partition) const {
    return !pending.empty() && pending.contains({topic, partition});
  }

  bool operator==(const StoredGroup&) const = default;
};

// What the log says of a shard's groups. It changes by the same calls, loading or running.
class StoredGroups {
 public:
  using Groups = std::map<std::string, StoredGroup>;
  // For each topic, by name and id, how many commits each group has in it.
  using TopicUse = std::map<std::pair<std::string, TopicId>, std::map<std::string, size_t>>;

  Result<> apply(ByteView key, std::optional<ByteView> value);
  void apply(CommitChange change);
  void apply(GenerationChange change);
  void apply_in_transaction(ProducerId producer, CommitKey key, Commit commit);
  // Returns the keys that the transaction had written.
  std::set<CommitKey> end_transaction(ProducerId producer, bool commits);
  // Applies the records, and hands them to `step` for the log.
  void write(Step& step, Write records);

  const Groups& groups() const { return groups_; }
  const StoredGroup* find(const std::string& group) const;
  const TopicUse& topic_use() const { return topic_use_; }
  const std::map<ProducerId, std::set<CommitKey>>& transactions() const { return transactions_; }

 private:
  void store(const CommitKey& key, StoredGroup& group, std::optional<Commit> commit);
  void forget_use(const CommitKey& key, const TopicId& topic);

  Groups groups_;  // None is empty.
  TopicUse topic_use_;
  std::map<ProducerId, std::set<CommitKey>> transactions_;
};

}  // namespace millrace::coordinators
