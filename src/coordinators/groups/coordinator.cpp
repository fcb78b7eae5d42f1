// A shard's groups: loading them, their deadlines, and which exist.
#include "coordinators/groups/coordinator.h"

#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/consumer/group.h"

namespace millrace::coordinators {

GroupCoordinator::GroupCoordinator(const GroupSettings& settings, io::Random& random,
                                   const metadata::ImagePtr& image)
    : context_{settings, random, TopicCatalog(image, *settings.broker)},
      image_(image),
      expiry_(context_.deadlines, {GroupTimeout::Kind::expiry, "", ""}) {}

Result<> GroupCoordinator::replay(ByteView key, std::optional<ByteView> value) {
  return is_consumer_record(key) ? replay_consumer_record(loaded_, key, value)
                                 : context_.stored.apply(key, value);
}

Result<> GroupCoordinator::replay_in_transaction(ProducerId producer, ByteView key,
                                                 std::optional<ByteView> value) {
  MILLRACE_TRY_VALUE(change, decode_change(key, value));
  auto* commit = std::get_if<CommitChange>(&change);
  if (commit == nullptr || !commit->commit)
    return fail(Errc::unsupported, "a transaction has a record that is no commit");
  context_.stored.apply_in_transaction(producer, std::move(commit->key), std::move(*commit->commit));
  return {};
}

void GroupCoordinator::end_transaction(ProducerId producer, bool commits) {
  for (const CommitKey& key : context_.stored.end_transaction(producer, commits)) forget_if_unused(key.group);
}

void GroupCoordinator::start(Step& step) {
  // A topic may have been deleted just before a crash, or while another broker led the partition.
  on_new_image(step);
  for (auto& [id, stored] : std::exchange(loaded_, {})) {
    if (stored.epoch) {
      make_consumers(step, id).restore(step, std::move(stored));
      continue;
    }
    const ConsumerRecords remnants{id};
    for (const auto& [member_id, member] : stored.members)
      write_together(step, remnants.member_removal(member_id));
    write_together(step, remnants.group_removal());
  }
  for (const auto& [id, stored] : context_.stored.groups()) {
    if (find(id) != nullptr) continue;
    ClassicGroup& group = make_classic(step, id);
    if (stored.generation) group.restore(step, *stored.generation);
  }
  for (const auto& [id, group] : groups_) downgrade_if_possible(step, id);
}

void GroupCoordinator::expire(Step& step) {
  while (const std::optional<GroupTimeout> timeout = context_.deadlines.take_due(step.now)) {
    if (timeout->kind == GroupTimeout::Kind::expiry) {
      expire_all_offsets(step);
      if (!groups_.empty()) plan_expiry(step);
      continue;
    }
    find(timeout->group)->on_timeout(step, *timeout);
    downgrade_if_possible(step, timeout->group);
    forget_if_unused(timeout->group);
  }
}

void GroupCoordinator::on_new_image(Step& step) {
  context_.catalog.update(image_);
  for (const std::string& id : erase_offsets_of_deleted_topics(step, context_.stored, *image_)) {
    forget_if_unused(id);
  }
}

Membership* GroupCoordinator::find(const std::string& group_id) const {
  const auto found = groups_.find(group_id);
  return found != groups_.end() ? found->second.members.get() : nullptr;
}

ClassicGroup* GroupCoordinator::find_classic(const std::string& group_id) const {
  return dynamic_cast<ClassicGroup*>(find(group_id));
}

ConsumerGroup* GroupCoordinator::find_consumers(const std::string& group_id) const {
  return dynamic_cast<ConsumerGroup*>(find(group_id));
}

std::optional<std::string> GroupCoordinator::lack_of_room(Step& step, const std::string& group_id) const {
  if (groups_.contains(group_id)) return std::nullopt;
  std::optional<std::string> lack = context_.settings.capacity->lack_of(Capacity::Kind::group);
  if (lack) step.notes.push_back(fmt::format("The new group {:.255} is refused. {}", group_id, *lack));
  return lack;
}

ClassicGroup& GroupCoordinator::make_classic(const Step& step, const std::string& group_id) {
  plan_expiry(step);
  Group& group = groups_.try_emplace(group_id, context_, group_id).first->second;
  group.members = std::make_unique<ClassicGroup>(context_, group.history, group_id);
  return static_cast<ClassicGroup&>(*group.members);
}

ConsumerGroup& GroupCoordinator::make_consumers(const Step& step, const std::string& group_id) {
  plan_expiry(step);
  Group& group = groups_.try_emplace(group_id, context_, group_id).first->second;
  group.members = std::make_unique<ConsumerGroup>(context_, group.history, group_id);
  return static_cast<ConsumerGroup&>(*group.members);
}

// One deadline serves all groups, so an idle group has none of its own.
void GroupCoordinator::plan_expiry(const Step& step) {
  constexpr io::Millis kLongest = std::chrono::years(100);  // The clock holds no more.
  if (expiry_.pending()) return;
  expiry_.set(step.now +
              std::min(io::Millis(context_.settings.broker->offsets_retention_check_interval_ms), kLongest));
}

void GroupCoordinator::forget_if_unused(const std::string& group_id) {
  const ClassicGroup* group = find_classic(group_id);
  if (group != nullptr && !group->has_clients() && context_.stored.find(group_id) == nullptr) {
    groups_.erase(group_id);
  }
}

}  // namespace millrace::coordinators
