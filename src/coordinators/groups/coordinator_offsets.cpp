// Asks a group whether its offsets may be written, read or removed.
#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/consumer/group.h"
#include "coordinators/groups/coordinator.h"

namespace millrace::coordinators {

using protocol::ErrorCode;
using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;

namespace {

constexpr int16_t kLastCommitWithClassicCodes = 8;
constexpr int16_t kFirstCommitWithTopicIds = 10;
constexpr int16_t kFirstTransactionalWithTopicIds = 6;

}  // namespace

OffsetCommitResponse GroupCoordinator::commit(Step& step, int16_t version,
                                              const OffsetCommitRequest& request) {
  return commit(step, request, {.version = version});
}

// It follows the rules of the plain commit that names topics, and has error codes, as it does.
OffsetCommitResponse GroupCoordinator::commit_in_transaction(Step& step, int16_t version, ProducerId producer,
                                                             const OffsetCommitRequest& request) {
  const int16_t alike =
      version >= kFirstTransactionalWithTopicIds ? kFirstCommitWithTopicIds : kLastCommitWithClassicCodes;
  return commit(step, request, {.version = alike, .producer = producer});
}

OffsetCommitResponse GroupCoordinator::commit(Step& step, const OffsetCommitRequest& request,
                                              CommitRules rules) {
  rules.max_metadata_bytes = context_.settings.max_offset_metadata_bytes;
  const Committer committer{request, rules.version, rules.producer.valid()};
  Membership* group = find(request.group_id);
  if (group != nullptr) {
    rules.admission = group->admit_commit(step, committer);
  } else if (committer.epoch() >= 0) {
    rules.admission = ErrorCode::group_id_not_found;
  } else if (lack_of_room(step, request.group_id)) {
    rules.admission = ErrorCode::policy_violation;
  }
  if (rules.version <= kLastCommitWithClassicCodes && (rules.admission == ErrorCode::group_id_not_found ||
                                                       rules.admission == ErrorCode::stale_member_epoch)) {
    rules.admission = ErrorCode::illegal_generation;
  }
  auto response = commit_offsets(step, context_.stored, *image_, request, rules);
  if (group == nullptr && context_.stored.find(request.group_id) != nullptr)
    make_classic(step, request.group_id);
  return response;
}

ErrorCode GroupCoordinator::admit_fetch(const std::string& group_id, const std::string& member_id,
                                        int32_t epoch) const {
  const ConsumerGroup* group = find_consumers(group_id);
  return group != nullptr ? group->admit_fetch(member_id, epoch) : ErrorCode::none;
}

FetchedTopics GroupCoordinator::fetch(int16_t version, const std::string& group_id,
                                      const WantedTopics& wanted, bool require_stable) const {
  return fetch_offsets(context_.stored.find(group_id), *image_, version, wanted, require_stable);
}

protocol::OffsetDeleteResponse GroupCoordinator::erase_offsets(Step& step,
                                                               const protocol::OffsetDeleteRequest& request) {
  if (request.group_id.empty()) return {.error_code = ErrorCode::invalid_group_id};
  const Membership* group = find(request.group_id);
  if (group == nullptr) return {.error_code = ErrorCode::group_id_not_found};
  const std::optional<ReadsTopic> reads = group->topics_read();
  if (!reads) return {.error_code = ErrorCode::non_empty_group};
  auto response = delete_offsets(step, context_.stored, *image_, request, *reads);
  forget_if_unused(request.group_id);
  return response;
}

// An empty group goes with its last offset.
void GroupCoordinator::expire_all_offsets(Step& step) {
  const io::Millis retention = std::chrono::minutes(context_.settings.broker->offsets_retention_minutes);
  std::vector<std::string> unused;
  for (const auto& [id, group] : groups_) {
    const std::optional<ExpiryRule> rule = group.members->expiry_rule();
    const size_t expired = rule ? expire_offsets(step, context_.stored, id, *rule, retention) : 0;
    if (expired > 0) step.notes.push_back(fmt::format("Group {}: {} of its offsets expired", id, expired));

    const StoredGroup* stored = context_.stored.find(id);
    const bool has_offsets = stored != nullptr && !(stored->offsets.empty() && stored->pending.empty());
    const auto* classic = dynamic_cast<const ClassicGroup*>(group.members.get());
    const bool in_use = !group.members->is_empty() || (classic != nullptr && classic->has_clients());
    if (!has_offsets && !in_use) unused.push_back(id);
  }
  for (const std::string& id : unused) erase(step, id);
}

}  // namespace millrace::coordinators
