// What a consumer group tells others: its state, and whose offsets count.
#include "coordinators/groups/consumer/group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;
using Described = protocol::ConsumerGroupDescribeResponse;

namespace {

constexpr int16_t kFirstCommitWithMemberEpoch = 9;
constexpr int8_t kClassicMember = 0;
constexpr int8_t kConsumerMember = 1;

ErrorCode wrong_epoch(const Profile& profile) {
  return profile.classic ? ErrorCode::illegal_generation : ErrorCode::stale_member_epoch;
}

bool has_held_since(const Progress& progress, const PartitionId& partition, int32_t epoch) {
  const Holdings& holdings = progress.assigned.contains(partition) ? progress.assigned : progress.revoking;
  const auto held = holdings.find(partition);
  return held != holdings.end() && held->second <= epoch;
}

Described::Assignment described(const Partitions& partitions, const metadata::Image& image) {
  Described::Assignment assignment;
  for (Described::Topic& topic : by_topic<Described::Topic>(partitions)) {
    const metadata::Topic* known = image.find_topic(topic.topic_id);
    if (known == nullptr) continue;
    topic.topic_name = known->name;
    assignment.topic_partitions.push_back(std::move(topic));
  }
  return assignment;
}

}  // namespace

ErrorCode ConsumerGroup::admit_commit(Step&, const Committer& committer) {
  const int32_t epoch = committer.epoch();
  if (epoch < 0 && members_.empty()) return ErrorCode::none;
  if (committer.in_transaction && committer.is_anonymous()) return ErrorCode::none;
  const Consumer* member = find(committer.request.member_id);
  if (member == nullptr) return ErrorCode::unknown_member_id;
  if (!committer.in_transaction && !member->profile.classic &&
      committer.version < kFirstCommitWithMemberEpoch) {
    return ErrorCode::unsupported_version;
  }
  if (epoch == member->progress.epoch) return ErrorCode::none;
  if (epoch > member->progress.epoch) return wrong_epoch(member->profile);

  // A commit may be overtaken by a heartbeat. It is still good for partitions that have not changed hands
  // (KIP-1251).
  for (const PartitionId& partition :
       partitions_of(committer.request, committer.version, context_.catalog.image())) {
    if (!has_held_since(member->progress, partition, epoch)) return wrong_epoch(member->profile);
  }
  return ErrorCode::none;
}

ErrorCode ConsumerGroup::admit_fetch(const std::string& member_id, int32_t epoch) const {
  if (member_id.empty() && epoch < 0) return ErrorCode::none;
  const auto found = members_.find(member_id);
  if (found == members_.end()) return ErrorCode::unknown_member_id;
  return epoch == found->second.progress.epoch ? ErrorCode::none : wrong_epoch(found->second.profile);
}

std::optional<ReadsTopic> ConsumerGroup::topics_read() const {
  return [this](const std::string& topic) { return subscriptions_.includes(topic); };
}

// One that only waits for a partition to come free holds nobody up.
std::vector<std::string> ConsumerGroup::awaited() const {
  std::vector<std::string> late;
  for (const auto& [member_id, member] : members_) {
    if (member.behind_since || !member.progress.revoking.empty()) late.push_back(member_id);
  }
  return late;
}

std::string_view ConsumerGroup::state_name() const {
  if (members_.empty()) return "Empty";
  if (assignment_epoch_ != epoch_) return "Assigning";
  return unsettled_ > 0 ? "Reconciling" : "Stable";
}

void ConsumerGroup::describe(Described::Group& description) const {
  const metadata::Image& image = context_.catalog.image();
  description.group_state = state_name();
  description.group_epoch = epoch_;
  description.assignment_epoch = assignment_epoch_;
  description.assignor_name = assignor_name(elect_assignor());
  for (const auto& [member_id, member] : members_) {
    const Profile& profile = member.profile;
    const Subscription& subscription = member.subscription->first;
    description.members.push_back(
        {member_id, profile.instance_id, profile.rack_id, member.progress.epoch, profile.client_id,
         profile.client_host, subscription.names, subscription.pattern,
         described(partitions_in(member.progress.assigned), image), described(member.target, image),
         profile.classic ? kClassicMember : kConsumerMember});
  }
}

}  // namespace millrace::coordinators
