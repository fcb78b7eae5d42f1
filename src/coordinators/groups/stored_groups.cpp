#include "coordinators/groups/stored_groups.h"

#include <algorithm>

namespace millrace::coordinators {

const Commit* StoredGroup::find_commit(const std::string& topic, int32_t partition) const {
  const auto of_topic = offsets.find(topic);
  if (of_topic == offsets.end()) return nullptr;
  const auto commit = of_topic->second.find(partition);
  return commit != of_topic->second.end() ? &commit->second : nullptr;
}

Result<> StoredGroups::apply(ByteView key, std::optional<ByteView> value) {
  MILLRACE_TRY_VALUE(change, decode_change(key, value));
  std::visit([this](auto& typed) { apply(std::move(typed)); }, change);
  return {};
}

void StoredGroups::write(Step& step, Write records) {
  if (records.empty()) return;
  for (const Record& record : records) {
    const Result<> applied = apply(record.key, record.value);
    MILLRACE_CHECK(applied.has_value());
  }
  step.writes.push_back(std::move(records));
}

const StoredGroup* StoredGroups::find(const std::string& group) const {
  const auto found = groups_.find(group);
  return found != groups_.end() ? &found->second : nullptr;
}

void StoredGroups::apply(CommitChange change) {
  const CommitKey& key = change.key;
  StoredGroup& group = groups_[key.group];
  if (group.is_pending(key.topic, key.partition)) {
    for (PendingCommit& earlier : group.pending[{key.topic, key.partition}]) earlier.overtaken = true;
  }
  store(key, group, std::move(change.commit));
  if (group == StoredGroup()) groups_.erase(key.group);
}

void StoredGroups::apply_in_transaction(ProducerId producer, CommitKey key, Commit commit) {
  std::vector<PendingCommit>& line = groups_[key.group].pending[{key.topic, key.partition}];
  std::erase_if(line, [&](const PendingCommit& earlier) { return earlier.producer == producer; });
  line.push_back({producer, std::move(commit)});
  transactions_[producer].insert(std::move(key));
}

std::set<CommitKey> StoredGroups::end_transaction(ProducerId producer, bool commits) {
  auto ended = transactions_.extract(producer);
  if (!ended) return {};
  for (const CommitKey& key : ended.mapped()) {
    StoredGroup& group = groups_.at(key.group);
    std::vector<PendingCommit>& line = group.pending.at({key.topic, key.partition});
    const auto own = std::ranges::find(line, producer, &PendingCommit::producer);
    if (commits && !own->overtaken) {
      for (auto earlier = line.begin(); earlier != own; ++earlier) earlier->overtaken = true;
      store(key, group, std::move(own->commit));
    }
    line.erase(own);
    if (line.empty()) group.pending.erase({key.topic, key.partition});
    if (group == StoredGroup()) groups_.erase(key.group);
  }
  return std::move(ended.mapped());
}

void StoredGroups::store(const CommitKey& key, StoredGroup& group, std::optional<Commit> commit) {
  TopicOffsets& offsets = group.offsets[key.topic];
  const auto old = offsets.find(key.partition);
  if (commit && old != offsets.end() && old->second.topic_id == commit->topic_id) {
    old->second = std::move(*commit);
    return;
  }
  if (old != offsets.end()) {
    forget_use(key, old->second.topic_id);
    offsets.erase(old);
  }
  if (commit) {
    ++topic_use_[{key.topic, commit->topic_id}][key.group];
    offsets.emplace(key.partition, std::move(*commit));
  }
  if (offsets.empty()) group.offsets.erase(key.topic);
}

void StoredGroups::apply(GenerationChange change) {
  StoredGroup& group = groups_[change.group];
  group.generation = std::move(change.generation);
  if (group == StoredGroup()) groups_.erase(change.group);
}

void StoredGroups::forget_use(const CommitKey& key, const TopicId& topic) {
  const auto users = topic_use_.find({key.topic, topic});
  if (--users->second[key.group] == 0) users->second.erase(key.group);
  if (users->second.empty()) topic_use_.erase(users);
}

}  // namespace millrace::coordinators
