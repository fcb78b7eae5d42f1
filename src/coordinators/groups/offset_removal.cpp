#include "coordinators/groups/offset_removal.h"

#include <set>

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

// An image that merely lacks the topic proves nothing: it may be behind.
bool was_deleted(const metadata::Image& image, const std::string& name, const TopicId& id) {
  const metadata::Topic* current = image.find_topic(name);
  return id.valid() && (current != nullptr ? current->id != id : image.was_removed(id));
}

// A write for each, since together they may not fit in a batch.
void erase_commits(Step& step, StoredGroups& stored, const std::set<CommitKey>& keys) {
  for (const CommitKey& key : keys) stored.write(step, {encode_change(CommitChange{key, std::nullopt})});
}

}  // namespace

void erase_group(Step& step, StoredGroups& stored, const std::string& group) {
  const StoredGroup* found = stored.find(group);
  if (found == nullptr) return;
  const bool has_generation = found->generation.has_value();
  std::set<CommitKey> keys;
  for (const auto& [topic, offsets] : found->offsets) {
    for (const auto& [index, commit] : offsets) keys.insert({group, topic, index});
  }
  for (const auto& [partition, line] : found->pending)
    keys.insert({group, partition.first, partition.second});
  erase_commits(step, stored, keys);
  if (has_generation) stored.write(step, {encode_change(GenerationChange{group, std::nullopt})});
}

std::vector<std::string> erase_offsets_of_deleted_topics(Step& step, StoredGroups& stored,
                                                         const metadata::Image& image) {
  std::vector<std::string> groups;
  std::set<CommitKey> keys;
  for (const auto& [topic, users] : stored.topic_use()) {
    const auto& [name, id] = topic;
    if (!was_deleted(image, name, id)) continue;
    for (const auto& [group, count] : users) {
      groups.push_back(group);
      for (const auto& [index, commit] : stored.find(group)->offsets.at(name)) {
        if (commit.topic_id == id) keys.insert({group, name, index});
      }
    }
  }
  for (const auto& [producer, written] : stored.transactions()) {
    for (const CommitKey& key : written) {
      const PendingCommit& newest = stored.find(key.group)->pending.at({key.topic, key.partition}).back();
      if (!newest.overtaken && was_deleted(image, key.topic, newest.commit.topic_id)) keys.insert(key);
    }
  }
  erase_commits(step, stored, keys);
  return groups;
}

protocol::OffsetDeleteResponse delete_offsets(Step& step, StoredGroups& stored, const metadata::Image& image,
                                              const protocol::OffsetDeleteRequest& request,
                                              const ReadsTopic& reads) {
  const StoredGroup* group = stored.find(request.group_id);
  protocol::OffsetDeleteResponse response;
  std::set<CommitKey> keys;
  for (const auto& asked : request.topics) {
    const metadata::Topic* topic = image.find_topic(asked.name);
    const ErrorCode verdict = reads(asked.name) ? ErrorCode::group_subscribed_to_topic : ErrorCode::none;
    auto& answered = response.topics.emplace_back();
    answered.name = asked.name;
    for (const auto& [index] : asked.partitions) {
      const bool exists = topic != nullptr && topic->find_partition(index) != nullptr;
      answered.partitions.push_back({index, exists ? verdict : ErrorCode::unknown_topic_or_partition});
      if (!exists || verdict != ErrorCode::none || group == nullptr) continue;
      if (group->find_commit(asked.name, index) != nullptr || group->is_pending(asked.name, index)) {
        keys.insert({request.group_id, asked.name, index});
      }
    }
  }
  erase_commits(step, stored, keys);
  return response;
}

size_t expire_offsets(Step& step, StoredGroups& stored, const std::string& group, const ExpiryRule& rule,
                      io::Millis retention) {
  const StoredGroup* found = stored.find(group);
  if (found == nullptr) return 0;
  const auto has_expired = [&](const Commit& commit) {
    if (commit.expires_at >= 0) return step.wall_ms >= commit.expires_at;
    return step.wall_ms - retention.count() >= rule.counts_from.value_or(commit.timestamp);
  };
  std::set<CommitKey> keys;
  for (const auto& [topic, offsets] : found->offsets) {
    if (rule.reads(topic)) continue;
    for (const auto& [index, commit] : offsets) {
      if (has_expired(commit) && !found->is_pending(topic, index)) keys.insert({group, topic, index});
    }
  }
  erase_commits(step, stored, keys);
  return keys.size();
}

}  // namespace millrace::coordinators
