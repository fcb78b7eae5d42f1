#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinators/groups/stored_groups.h"
#include "metadata/image.h"
#include "protocol/offset_commit.h"
#include "protocol/offset_fetch.h"

// Committed offsets, whatever protocol the group uses. From version 10 requests name topics by id.
namespace millrace::coordinators {

using FetchedTopics = std::vector<protocol::OffsetFetchResponse::Topic>;
using WantedTopics = std::optional<std::vector<protocol::OffsetFetchRequest::Topic>>;  // None means all.

// The response that gives `error` for every partition of the request.
protocol::OffsetCommitResponse uniform_commit_response(const protocol::OffsetCommitRequest& request,
                                                       protocol::ErrorCode error);

struct CommitRules {
  int16_t version = 0;
  protocol::ErrorCode admission = protocol::ErrorCode::none;  // The group's verdict on the sender.
  size_t max_metadata_bytes = 0;
  ProducerId producer{};  // Valid if the commit is part of its transaction.
};

// The sender of a commit.
struct Committer {
  const protocol::OffsetCommitRequest& request;
  int16_t version;
  bool in_transaction;

  int32_t epoch() const { return request.generation_id_or_member_epoch; }
  bool is_anonymous() const { return epoch() < 0 && request.member_id.empty() && !request.group_instance_id; }
};

// The partitions of the request that exist.
std::vector<PartitionId> partitions_of(const protocol::OffsetCommitRequest& request, int16_t version,
                                       const metadata::Image& image);

// Stores the acceptable offsets of the request, all or none of them.
protocol::OffsetCommitResponse commit_offsets(Step& step, StoredGroups& stored, const metadata::Image& image,
                                              const protocol::OffsetCommitRequest& request,
                                              const CommitRules& rules);

// `group` is null if nothing is stored for it.
FetchedTopics fetch_offsets(const StoredGroup* group, const metadata::Image& image, int16_t version,
                            const WantedTopics& wanted, bool require_stable = false);

}  // namespace millrace::coordinators
