#include "coordinators/groups/offsets.h"

#include <algorithm>
#include <set>

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;
using protocol::OffsetFetchResponse;

namespace {

bool names_topics_by_id(int16_t version) { return version >= 10; }

const metadata::Topic* find_topic(const metadata::Image& image, int16_t version,
                                  const OffsetCommitRequest::Topic& asked) {
  return names_topics_by_id(version) ? image.find_topic(asked.topic_id) : image.find_topic(asked.name);
}

int64_t expiry_of(const OffsetCommitRequest& request, int64_t now_ms) {
  if (request.retention_time_ms == -1) return -1;
  return now_ms + std::clamp<int64_t>(request.retention_time_ms, 0, INT64_MAX - now_ms);
}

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

OffsetFetchResponse::Partition not_fetched(int32_t index, ErrorCode error) {
  OffsetFetchResponse::Partition partition = fetched(index, Commit());
  partition.error_code = error;
  return partition;
}

FetchedTopics fetch_all(const StoredGroup& group, const metadata::Image& image, int16_t version,
                        bool require_stable) {
  FetchedTopics topics;
  for (const auto& [name, offsets] : group.offsets) {
    const metadata::Topic* known = image.find_topic(name);
    if (known == nullptr && names_topics_by_id(version)) continue;
    auto& topic = topics.emplace_back();
    topic.name = name;
    if (known != nullptr) topic.topic_id = known->id;
    for (const auto& [index, commit] : offsets) {
      const bool unstable = require_stable && group.is_pending(name, index);
      topic.partitions.push_back(unstable ? not_fetched(index, ErrorCode::unstable_offset_commit)
                                          : fetched(index, commit));
    }
  }
  return topics;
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

std::vector<PartitionId> partitions_of(const OffsetCommitRequest& request, int16_t version,
                                       const metadata::Image& image) {
  std::vector<PartitionId> partitions;
  for (const auto& asked : request.topics) {
    const metadata::Topic* topic = find_topic(image, version, asked);
    if (topic == nullptr) continue;
    for (const auto& each : asked.partitions) {
      if (topic->find_partition(each.partition_index) != nullptr)
        partitions.push_back({topic->id, each.partition_index});
    }
  }
  return partitions;
}

OffsetCommitResponse commit_offsets(Step& step, StoredGroups& stored, const metadata::Image& image,
                                    const OffsetCommitRequest& request, const CommitRules& rules) {
  OffsetCommitResponse response = uniform_commit_response(request, ErrorCode::none);
  std::vector<CommitChange> changes;
  Write write;
  size_t size = 0;
  auto answered_topic = response.topics.begin();
  for (const auto& asked : request.topics) {
    const metadata::Topic* topic = find_topic(image, rules.version, asked);
    auto answered = (answered_topic++)->partitions.begin();
    for (const auto& partition : asked.partitions) {
      const ErrorCode error = check_commit(topic, partition, rules);
      (answered++)->error_code = error;
      if (error != ErrorCode::none || size > step.max_write_bytes) continue;
      changes.push_back({{request.group_id, topic->name, partition.partition_index},
                         Commit{partition.committed_offset, partition.committed_leader_epoch,
                                partition.committed_metadata.value_or(""), step.wall_ms, topic->id,
                                expiry_of(request, step.wall_ms)}});
      write.push_back(encode_change(changes.back()));
      size += write.back().size();
    }
  }
  if (size > step.max_write_bytes) {
    fail_accepted(response, ErrorCode::invalid_commit_offset_size);
  } else if (rules.producer.valid()) {
    for (auto& [key, commit] : changes)
      stored.apply_in_transaction(rules.producer, std::move(key), std::move(*commit));
    step.in_transaction = std::move(write);
  } else if (!write.empty()) {
    for (CommitChange& change : changes) stored.apply(std::move(change));
    step.writes.push_back(std::move(write));
  }
  return response;
}

FetchedTopics fetch_offsets(const StoredGroup* group, const metadata::Image& image, int16_t version,
                            const WantedTopics& wanted, bool require_stable) {
  if (!wanted) return group != nullptr ? fetch_all(*group, image, version, require_stable) : FetchedTopics();

  FetchedTopics topics;
  std::set<const Commit*> sent;  // Each once, or repeating a partition would multiply its metadata.
  for (const auto& asked : *wanted) {
    auto& topic = topics.emplace_back();
    topic.name = asked.name;
    topic.topic_id = asked.topic_id;
    const metadata::Topic* by_id = names_topics_by_id(version) ? image.find_topic(asked.topic_id) : nullptr;
    const bool unknown_id = names_topics_by_id(version) && by_id == nullptr;
    const std::string& name = by_id != nullptr ? by_id->name : asked.name;
    for (const int32_t index : asked.partition_indexes) {
      const Commit* commit = group != nullptr ? group->find_commit(name, index) : nullptr;
      if (require_stable && group != nullptr && group->is_pending(name, index)) {
        topic.partitions.push_back(not_fetched(index, ErrorCode::unstable_offset_commit));
      } else if (commit == nullptr) {
        topic.partitions.push_back(
            not_fetched(index, unknown_id ? ErrorCode::unknown_topic_id : ErrorCode::none));
      } else if (sent.insert(commit).second) {
        topic.partitions.push_back(fetched(index, *commit));
      }
    }
  }
  return topics;
}

}  // namespace millrace::coordinators
