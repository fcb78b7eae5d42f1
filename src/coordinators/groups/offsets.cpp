#include "coordinators/groups/offsets.h"

#include <set>

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;
using protocol::OffsetFetchResponse;

namespace {

bool names_topics_by_id(int16_t version) { return version >= 10; }

ErrorCode check_commit(const metadata::Topic* topic, const OffsetCommitRequest::Partition& partition,
                       const CommitRules& rules) {
  if (topic == nullptr && names_topics_by_id(rules.version)) return ErrorCode::unknown_topic_id;
  if (topic == nullptr || topic->find_partition(partition.partition_index) == nullptr) {
    return ErrorCode::unknown_topic_or_partition;
  }
  if (rules.admission != ErrorCode::none) return rules.admission;
  const bool too_large =
      partition.committed_metadata && partition.committed_metadata->size() > rules.max_metadata_bytes;
  return too_large ? ErrorCode::offset_metadata_too_large : ErrorCode::none;
}

void fail_accepted(OffsetCommitResponse& response, ErrorCode error) {
  for (auto& topic : response.topics) {
    for (auto& partition : topic.partitions) {
      if (partition.error_code == ErrorCode::none) partition.error_code = error;
    }
  }
}

OffsetFetchResponse::Partition fetched(int32_t index, const Commit& commit) {
  return {.partition_index = index,
          .committed_offset = commit.offset,
          .committed_leader_epoch = commit.leader_epoch,
          .metadata = commit.metadata};
}

FetchedTopics fetch_all(const StoredGroup& group, const metadata::Image& image, int16_t version) {
  FetchedTopics topics;
  for (const auto& [name, offsets] : group.offsets) {
    const metadata::Topic* known = image.find_topic(name);
    if (known == nullptr && names_topics_by_id(version)) continue;
    auto& topic = topics.emplace_back();
    topic.name = name;
    if (known != nullptr) topic.topic_id = known->id;
    for (const auto& [index, commit] : offsets) topic.partitions.push_back(fetched(index, commit));
  }
  return topics;
}

const Commit* find_commit(const StoredGroup* group, const std::string& topic, int32_t partition) {
  if (group == nullptr) return nullptr;
  const auto offsets = group->offsets.find(topic);
  if (offsets == group->offsets.end()) return nullptr;
  const auto commit = offsets->second.find(partition);
  return commit != offsets->second.end() ? &commit->second : nullptr;
}

// An image that merely lacks the topic proves nothing: it may be behind.
bool was_deleted(const metadata::Image& image, const std::string& name, const TopicId& id) {
  const metadata::Topic* current = image.find_topic(name);
  return id.valid() && (current != nullptr ? current->id != id : image.was_removed(id));
}

// A write for each, since together they may not fit in a batch.
void erase_commits(Step& step, StoredGroups& stored, const std::vector<CommitKey>& keys) {
  for (const CommitKey& key : keys) stored.write(step, {encode_change(CommitChange{key, std::nullopt})});
}

}  // namespace

OffsetCommitResponse uniform_commit_response(const OffsetCommitRequest& request, ErrorCode error) {
  OffsetCommitResponse response;
  for (const auto& asked : request.topics) {
    auto& topic = response.topics.emplace_back();
    topic.name = asked.name;
    topic.topic_id = asked.topic_id;
    for (const auto& partition : asked.partitions)
      topic.partitions.push_back({partition.partition_index, error});
  }
  return response;
}

OffsetCommitResponse commit_offsets(Step& step, StoredGroups& stored, const metadata::Image& image,
                                    const OffsetCommitRequest& request, const CommitRules& rules) {
  OffsetCommitResponse response = uniform_commit_response(request, ErrorCode::none);
  Write write;
  size_t size = 0;
  auto answered_topic = response.topics.begin();
  for (const auto& asked : request.topics) {
    const metadata::Topic* topic =
        names_topics_by_id(rules.version) ? image.find_topic(asked.topic_id) : image.find_topic(asked.name);
    auto answered = (answered_topic++)->partitions.begin();
    for (const auto& partition : asked.partitions) {
      const ErrorCode error = check_commit(topic, partition, rules);
      (answered++)->error_code = error;
      if (error != ErrorCode::none || size > step.max_write_bytes) continue;
      write.push_back(encode_change(
          CommitChange{{request.group_id, topic->name, partition.partition_index},
                       Commit{partition.committed_offset, partition.committed_leader_epoch,
                              partition.committed_metadata.value_or(""), step.wall_ms, topic->id}}));
      size += write.back().size();
    }
  }
  if (size > step.max_write_bytes) {
    fail_accepted(response, ErrorCode::invalid_commit_offset_size);
  } else {
    stored.write(step, std::move(write));
  }
  return response;
}

FetchedTopics fetch_offsets(const StoredGroup* group, const metadata::Image& image, int16_t version,
                            const WantedTopics& wanted) {
  if (!wanted) return group != nullptr ? fetch_all(*group, image, version) : FetchedTopics();

  FetchedTopics topics;
  std::set<const Commit*> sent;  // Each once, or repeating a partition would multiply its metadata.
  for (const auto& asked : *wanted) {
    auto& topic = topics.emplace_back();
    topic.name = asked.name;
    topic.topic_id = asked.topic_id;
    const metadata::Topic* by_id = names_topics_by_id(version) ? image.find_topic(asked.topic_id) : nullptr;
    const bool unknown_id = names_topics_by_id(version) && by_id == nullptr;
    for (const int32_t index : asked.partition_indexes) {
      const Commit* commit = find_commit(group, by_id != nullptr ? by_id->name : asked.name, index);
      if (commit != nullptr && !sent.insert(commit).second) continue;
      topic.partitions.push_back(commit != nullptr ? fetched(index, *commit) : fetched(index, Commit()));
      if (unknown_id) topic.partitions.back().error_code = ErrorCode::unknown_topic_id;
    }
  }
  return topics;
}

void erase_group(Step& step, StoredGroups& stored, const std::string& group) {
  std::vector<CommitKey> keys;
  if (const StoredGroup* found = stored.find(group)) {
    for (const auto& [topic, offsets] : found->offsets) {
      for (const auto& [index, commit] : offsets) keys.push_back({group, topic, index});
    }
  }
  erase_commits(step, stored, keys);
  stored.write(step, {encode_change(GenerationChange{group, std::nullopt})});
}

std::vector<std::string> erase_offsets_of_deleted_topics(Step& step, StoredGroups& stored,
                                                         const metadata::Image& image) {
  std::vector<std::string> groups;
  std::vector<CommitKey> keys;
  for (const auto& [topic, users] : stored.topic_use()) {
    const auto& [name, id] = topic;
    if (!was_deleted(image, name, id)) continue;
    for (const auto& [group, count] : users) {
      groups.push_back(group);
      for (const auto& [index, commit] : stored.find(group)->offsets.at(name)) {
        if (commit.topic_id == id) keys.push_back({group, name, index});
      }
    }
  }
  erase_commits(step, stored, keys);
  return groups;
}

}  // namespace millrace::coordinators
