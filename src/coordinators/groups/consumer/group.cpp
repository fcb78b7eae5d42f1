// The members of a consumer group: how they come, change and go, and what is stored of that.
#include "coordinators/groups/consumer/group.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

void append(Write& records, Write more) { std::ranges::move(more, std::back_inserter(records)); }

}  // namespace

ConsumerGroup::ConsumerGroup(GroupContext& context, RebalanceHistory& history, std::string id)
    : context_(context), history_(history), id_(std::move(id)), subscriptions_(context.catalog) {}

void ConsumerGroup::restore(Step& step, StoredConsumerGroup stored) {
  epoch_ = *stored.epoch;
  assignment_epoch_ = stored.assignment_epoch.value_or(1);
  topics_hash_ = stored.topics_hash;
  Write remnants;
  for (auto& [member_id, parts] : stored.members) {
    if (!parts.profile || find_instance(parts.profile->instance_id) != nullptr) {
      append(remnants, records().member_removal(member_id));
      continue;
    }
    const size_t size = records().profile(member_id, *parts.profile, parts.subscription).size();
    if (context_.settings.broker->authorizer && !parts.subscription.pattern.empty()) {
      std::set<TopicId>& topics = parts.subscription.inherited.emplace();
      for (const PartitionId& partition : parts.target.value_or(Partitions())) topics.insert(partition.topic);
    }
    Consumer& member = add(member_id, std::move(parts));
    member.memory = context_.settings.capacity->lease(size);
    renew_session(step, member);
    if (member.progress.epoch != assignment_epoch_) fall_behind(step, member);
    if (!member.progress.revoking.empty()) start_task(step, member);
  }
  if (!members_.empty() && (epoch_ != assignment_epoch_ || unsettled_ > 0)) {
    history_.begin(step, {"", "it was rebalancing when it was loaded"});
  }
  if (remnants.empty()) return;
  remnants.insert(remnants.begin(), raise_epoch(step, {"", "a change of its members was cut short"}));
  write_together(step, std::move(remnants));
}

void ConsumerGroup::create(Step& step, StoredConsumerGroup stored, Write last, const std::string& joiner) {
  const bool converts = !stored.members.empty();
  if (converts)
    history_.begin(step, member_event(joiner, RebalanceKind::joined, "brought the consumer protocol"));
  restore(step, std::move(stored));
  for (const auto& [member_id, member] : members_) {
    write_together(
        step, {records().profile(member_id, member.profile, member.subscription->first),
               records().target(member_id, member.target), records().progress(member_id, member.progress)});
  }
  last.insert(last.begin(), {records().assignment_epoch(assignment_epoch_, step.wall_ms),
                             converts ? raise_epoch(step, {}) : records().epoch(epoch_, topics_hash_)});
  write_together(step, std::move(last));
}

void ConsumerGroup::erase(Step& step, Write first) {
  append(first, records().group_removal());
  write_together(step, std::move(first));
  for (const auto& [member_id, member] : members_) write_together(step, records().member_removal(member_id));
}

StoredConsumerGroup ConsumerGroup::snapshot() const {
  StoredConsumerGroup stored{epoch_, topics_hash_, assignment_epoch_, {}};
  for (const auto& [member_id, member] : members_) {
    stored.members[member_id] = {member.profile, member.subscription->first, member.target, member.progress};
  }
  return stored;
}

bool ConsumerGroup::take_chance_to_downgrade() {
  const bool only_classic = classic_members_ > 0 && classic_members_ == members_.size();
  return std::exchange(may_downgrade_, !only_classic) && only_classic;
}

ConsumerGroup::Consumer* ConsumerGroup::find(const std::string& member_id) {
  const auto found = members_.find(member_id);
  return found != members_.end() ? &found->second : nullptr;
}

ConsumerGroup::Consumer* ConsumerGroup::find_instance(const std::optional<std::string>& instance_id) {
  const auto found = instance_id ? instances_.find(*instance_id) : instances_.end();
  return found != instances_.end() ? found->second : nullptr;
}

std::expected<ConsumerGroup::Consumer*, ErrorCode> ConsumerGroup::identify(
    const std::string& member_id, const std::optional<std::string>& instance_id) {
  Consumer* member = instance_id ? find_instance(instance_id) : find(member_id);
  if (member == nullptr) return std::unexpected(ErrorCode::unknown_member_id);
  if (member->id != member_id) return std::unexpected(ErrorCode::fenced_instance_id);
  return member;
}

bool ConsumerGroup::is_full() const {
  return std::cmp_greater_equal(members_.size(), context_.settings.broker->group_consumer_max_size);
}

// A raised epoch is written before its reason: alone it is harmless, while a change without it is never acted
// on.
std::expected<ConsumerGroup::Consumer*, Rejection> ConsumerGroup::enrol(Step& step, Application application) {
  auto& [member_id, member, profile, subscription] = application;
  if (member != nullptr && subscription == member->subscription->first) subscription.reset();
  if (member != nullptr && member->id == member_id && !subscription && member->profile == profile) {
    notice_topics(step);
    return member;
  }
  Record record =
      records().profile(member_id, profile, subscription ? *subscription : member->subscription->first);
  if (record.size() > step.max_write_bytes) return std::unexpected(too_large_to_store());
  if ((member == nullptr || Capacity::weight_of(record.size()) > member->memory.size()) &&
      !may_grow(step, context_)) {
    return std::unexpected(Rejection{ErrorCode::policy_violation,
                                     "The coordinator has no memory left for members; see its log."});
  }

  notice_topics(step);
  Write write;
  if (member == nullptr) {
    member = &add(member_id, {std::move(profile), std::move(*subscription), {}, {}});
    fall_behind(step, *member);
    // As in Kafka, one that wants nothing disturbs nobody.
    if (member->subscription->first != Subscription())
      write.push_back(raise_epoch(step, member_event(member_id, RebalanceKind::joined, "joined")));
  } else {
    const bool votes_anew = member->profile.assignor != profile.assignor;
    if (member->id != member_id) member = &replace(step, *member, member_id, write);
    set_profile(*member, std::move(profile));
    if (subscription) {
      subscriptions_.release(
          std::exchange(member->subscription, subscriptions_.acquire(std::move(*subscription))));
      fall_behind(step, *member);
    }
    if (subscription || votes_anew) {
      const auto* event = subscription ? "changed its subscription" : "asked for another assignor";
      write.insert(write.begin(), raise_epoch(step, member_event(member_id, RebalanceKind::asked, event)));
    }
  }
  member->memory = context_.settings.capacity->lease(record.size());
  write.push_back(std::move(record));
  write_together(step, std::move(write));
  return member;
}

ConsumerGroup::Consumer& ConsumerGroup::add(const std::string& member_id, StoredConsumer stored) {
  Consumer& member = members_.try_emplace(member_id, context_.deadlines, id_, member_id).first->second;
  member.subscription = subscriptions_.acquire(std::move(stored.subscription));
  member.target = std::move(stored.target).value_or(Partitions());
  set_profile(member, std::move(*stored.profile));
  set_progress(member, std::move(stored.progress).value_or(Progress()));
  return member;
}

// A static member has restarted under a new id, and takes over all that it had. The caller sets its profile.
ConsumerGroup::Consumer& ConsumerGroup::replace(Step& step, Consumer& old, const std::string& member_id,
                                                Write& written) {
  written = records().member_removal(old.id);
  Progress progress = old.progress;
  progress.epoch = progress.previous_epoch = 0;
  Consumer& member = add(member_id, {Profile(), old.subscription->first, std::move(old.target), {}});
  member.behind_since = old.behind_since;
  forget(old);
  set_progress(member, std::move(progress));
  fall_behind(step, member);
  written.push_back(records().target(member_id, member.target));
  written.push_back(records().progress(member_id, member.progress));
  return member;
}

void ConsumerGroup::forget(Consumer& member) {
  member.behind_since.reset();
  set_progress(member, {});
  set_profile(member, {});
  subscriptions_.release(member.subscription);
  members_.erase(members_.find(member.id));
}

void ConsumerGroup::remove(Step& step, Consumer& member, RebalanceCause cause) {
  if (member.behind_since) history_.waited_for(step, member.id, *member.behind_since);
  Write write = records().member_removal(member.id);
  forget(member);
  write.insert(write.begin(), raise_epoch(step, std::move(cause)));
  write_together(step, std::move(write));
  // The next to come need not wait: its assignment disturbs nobody.
  if (members_.empty()) assigned_at_.reset();
  finish_if_settled(step);
}

void ConsumerGroup::set_profile(Consumer& member, Profile profile) {
  if (member.profile.instance_id) instances_.erase(*member.profile.instance_id);
  if (member.profile.classic) {
    --classic_members_;
    for (const Offer& offer : member.profile.classic->offers) {
      if (--supporters_[offer.name] == 0) supporters_.erase(offer.name);
    }
  }
  member.profile = std::move(profile);
  if (member.profile.instance_id) instances_[*member.profile.instance_id] = &member;
  if (member.profile.classic) {
    ++classic_members_;
    for (const Offer& offer : member.profile.classic->offers) ++supporters_[offer.name];
  }
}

config::GroupConfig ConsumerGroup::config() const {
  return config::resolve_group(*context_.settings.broker, context_.catalog.image().group_configs(id_));
}

void ConsumerGroup::renew_session(Step& step, Consumer& member) {
  const std::optional<ClassicTerms>& classic = member.profile.classic;
  member.session.set(
      step.now + io::Millis(classic ? classic->session_timeout_ms : config().consumer_session_timeout_ms));
}

void ConsumerGroup::start_task(Step& step, Consumer& member) {
  member.task.set(step.now + io::Millis(member.profile.rebalance_timeout_ms));
}

void ConsumerGroup::on_timeout(Step& step, const GroupTimeout& timeout) {
  if (timeout.kind == GroupTimeout::Kind::invitation) {
    invited_.erase(timeout.member);
    return;
  }
  Consumer& member = *find(timeout.member);
  std::string event = member.progress.epoch == kAwayEpoch ? "left, and did not return within its session"
                                                          : "sent no heartbeat within its session";
  RebalanceKind kind = member.progress.epoch == kAwayEpoch ? RebalanceKind::left : RebalanceKind::silent;
  if (timeout.kind != GroupTimeout::Kind::session) {
    kind = RebalanceKind::slow;
    event =
        fmt::format("did not {} within {} ms", member.profile.classic ? "rejoin" : "give up its partitions",
                    member.profile.rebalance_timeout_ms);
  }
  remove(step, member, member_event(member.id, kind, event));
}

}  // namespace millrace::coordinators
