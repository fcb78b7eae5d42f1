#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/ids.h"
#include "base/result.h"
#include "coordinators/groups/records.h"
#include "coordinators/state_machine.h"

namespace millrace::coordinators {

using TopicOffsets = std::map<int32_t, Commit>;

struct StoredGroup {
  std::optional<Generation> generation;         // None for a group that only commits.
  std::map<std::string, TopicOffsets> offsets;  // By topic name; none is empty.

  bool operator==(const StoredGroup&) const = default;
};

// What the log says of a shard's groups. It changes through apply() alone, loading or running.
class StoredGroups {
 public:
  using Groups = std::map<std::string, StoredGroup>;
  // For each topic, by name and id, how many commits each group has in it.
  using TopicUse = std::map<std::pair<std::string, TopicId>, std::map<std::string, size_t>>;

  Result<> apply(ByteView key, std::optional<ByteView> value);
  // Applies the records, and hands them to `step` for the log.
  void write(Step& step, Write records);

  const Groups& groups() const { return groups_; }
  const StoredGroup* find(const std::string& group) const;
  const TopicUse& topic_use() const { return topic_use_; }

 private:
  void apply(CommitChange change);
  void apply(GenerationChange change);
  void forget_use(const CommitKey& key, const TopicId& topic);

  Groups groups_;  // None is empty.
  TopicUse topic_use_;
};

}  // namespace millrace::coordinators
