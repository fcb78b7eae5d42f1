#include "coordinators/groups/stored_groups.h"

namespace millrace::coordinators {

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
  TopicOffsets& offsets = group.offsets[key.topic];
  if (change.commit) ++topic_use_[{key.topic, change.commit->topic_id}][key.group];
  if (const auto old = offsets.find(key.partition); old != offsets.end()) {
    forget_use(key, old->second.topic_id);
  }
  if (change.commit) {
    offsets[key.partition] = std::move(*change.commit);
    return;
  }
  offsets.erase(key.partition);
  if (offsets.empty()) group.offsets.erase(key.topic);
  if (group == StoredGroup()) groups_.erase(key.group);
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
