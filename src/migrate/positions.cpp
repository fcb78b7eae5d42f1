#include "migrate/positions.h"

#include "client/admin/groups.h"
#include "client/admin/topics.h"
#include "protocol/offset_commit.h"
#include "protocol/offset_fetch.h"

namespace millrace::migrate {
namespace {

using client::Coordinator;
using client::group_subject;

constexpr const char* kOffsetsTopic = "__consumer_offsets";
constexpr size_t kGroupsAtOnce = 16;
// The target forgets a position that is not committed again, though its group lives on the source.
constexpr io::Millis kRenewal = std::chrono::hours(1);

bool has_members(const GroupInfo& group) {
  return !group.state.empty() && group.state != "Empty" && group.state != "Dead";
}

ErrorCode code_of(const protocol::OffsetCommitResponse& response) {
  for (const auto& topic : response.topics) {
    for (const auto& [index, code] : topic.partitions) {
      if (code != ErrorCode::none) return code;
    }
  }
  return ErrorCode::none;
}

io::Task<Outcome<std::vector<GroupInfo>>> groups_of(const Site& site) {
  Attempts attempts = site.attempts();
  auto groups = co_await client::admin::list_groups(site.cluster, attempts);
  if (!groups) co_return site.blame(groups.error());
  co_return groups;
}

// The leader epoch of each partition of the offsets topic, or nothing for one without a leader. Empty if
// there is no such topic, or this user may not see it.
io::Task<Outcome<std::vector<std::optional<int32_t>>>> coordinators_of(const Site& site) {
  Attempts attempts = site.attempts();
  const auto topics = co_await client::admin::list_topics(site.cluster, attempts);
  if (!topics) co_return site.blame(topics.error());
  std::vector<std::optional<int32_t>> epochs;
  const auto offsets = std::ranges::find(*topics, kOffsetsTopic, &TopicInfo::name);
  if (offsets == topics->end()) co_return epochs;
  for (const TopicInfo::Partition& partition : offsets->partitions)
    epochs.push_back(partition.leader < 0 ? std::nullopt : std::optional(partition.leader_epoch));
  co_return epochs;
}

// No broker lists a group whose coordinator is away or changing, and none says so.
io::Task<Outcome<std::vector<GroupInfo>>> every_group_of_source(Session& session) {
  const Site& source = session.source;
  for (Attempts attempts = source.attempts();;) {
    const auto before = co_await coordinators_of(source);
    if (!before) co_return failure(before.error());
    if (std::ranges::all_of(*before, [](const auto& epoch) { return epoch.has_value(); })) {
      auto groups = co_await groups_of(source);
      if (!groups) co_return groups;
      const auto after = co_await coordinators_of(source);
      if (!after) co_return failure(after.error());
      if (*after == *before) co_return groups;
    }
    const ClientError cause =
        failure(Kind::timed_out, "source: some groups have no coordinator, so their positions are not known")
            .error();
    session.setback(cause);
    if (const Outcome<> again = co_await attempts.pause(cause); !again) co_return failure(again.error());
  }
}

}  // namespace

io::Task<Outcome<>> Positions::copy(bool is_last) {
  auto listing = is_last ? every_group_of_source(session_) : groups_of(session_.source);
  const auto originals = co_await listing;
  if (!originals) co_return failure(originals.error());
  const auto copies = co_await groups_of(session_.target);
  if (!copies) co_return failure(copies.error());
  const bool renews = session_.now() >= renew_at_;
  if (renews) renew_at_ = session_.now() + kRenewal;

  std::map<std::string, Group> known = std::exchange(groups_, {});
  for (const GroupInfo& original : *originals) {
    Group& group = groups_[original.name] = std::move(known[original.name]);
    const auto copy = std::ranges::lower_bound(*copies, original.name, {}, &GroupInfo::name);
    const bool exists = copy != copies->end() && copy->name == original.name;
    // A group that is only between two runs on the target is still the target's.
    group.has_moved = exists && (group.has_moved || has_members(*copy));
    if (renews || !exists) group.settled.clear();
  }
  const Outcome<> copied = co_await in_parallel(originals->size(), kGroupsAtOnce, [&](size_t index) {
    return try_to_copy((*originals)[index], is_last);
  });
  session_.status.groups = std::ranges::count_if(
      groups_, [](const auto& entry) { return !entry.second.settled.empty() && !entry.second.has_moved; });
  co_return copied;
}

// One group that is refused must not end a copy that is to run for good.
io::Task<Outcome<>> Positions::try_to_copy(const GroupInfo& info, bool is_last) {
  const Outcome<> copied = co_await copy(info, is_last);
  if (copied || session_.options.mode != Mode::follow || copied.error().kind() != Kind::refused)
    co_return copied;
  session_.problem(copied.error().what());
  co_return Outcome<>();
}

io::Task<Outcome<>> Positions::copy(const GroupInfo& info, bool is_last) {
  const std::string subject = group_subject(info.name);
  if (info.protocol == "share") {
    session_.note(subject + " is not copied: Millrace has no share groups");
    co_return Outcome<>();
  }
  Group& group = groups_.at(info.name);
  Outcome<Commits> original = co_await fetch(session_.source, info.name, is_last);
  if (!original) co_return failure(original.error());
  Commits wanted = *original;
  for (auto& [partition, commit] : wanted)
    commit.offset = std::min(commit.offset, copier_.copied(partition).value_or(Span()).end);
  std::erase_if(wanted, [](const auto& entry) { return entry.second.offset < 0; });
  if (wanted.empty() || wanted == group.settled) co_return Outcome<>();
  const std::string is_live = subject + " has run on the target, so its positions there are left alone";
  if (group.has_moved) {
    session_.note(is_live);
    co_return Outcome<>();
  }
  if (is_last && has_members(info))
    session_.note(subject + " still runs on the source; what it reads from now on it will read again");

  const Outcome<Commits> present = co_await fetch(session_.target, info.name, false);
  if (!present) co_return failure(present.error());
  Commits changes;
  for (const auto& [partition, commit] : wanted) {
    if (const auto was = group.settled.find(partition); was != group.settled.end() && was->second == commit)
      continue;
    // A position goes back only if the source is seen to move it. Else a consumer of the target got there.
    const int64_t offset = original->at(partition).offset;
    const auto seen = group.seen.find(partition);
    const bool was_moved =
        seen != group.seen.end() && seen->second.offset != offset && offset == commit.offset;
    const auto has = present->find(partition);
    if (has == present->end() || has->second.offset <= commit.offset || was_moved) {
      changes[partition] = commit;
    } else if (has->second.offset > offset) {
      session_.note(fmt::format("{} is further in {} on the target than on the source, and stays there",
                                subject, client::topic_subject(partition.topic)));
    }
  }
  const Outcome<> committed = co_await commit(info.name, std::move(changes));
  if (!committed && committed.error().kind() != Kind::rebalanced) co_return committed;
  if (!committed) session_.note(is_live);
  group = {.seen = std::move(*original), .settled = std::move(wanted), .has_moved = !committed};
  co_return Outcome<>();
}

// Only of the partitions that are being copied.
io::Task<Outcome<Positions::Commits>> Positions::fetch(const Site& site, std::string group,
                                                       bool stable) const {
  protocol::OffsetFetchRequest request{.group_id = group, .require_stable = stable};
  request.topics.reset();
  const auto code_in = [this](const protocol::OffsetFetchResponse& response) {
    for (const auto& topic : response.topics) {
      for (const auto& answer : topic.partitions) {
        if (answer.error_code != ErrorCode::none && copier_.copied({topic.name, answer.partition_index}))
          return answer.error_code;
      }
    }
    return response.error_code;
  };
  Attempts attempts = site.attempts();
  const auto response = co_await ask(site.cluster, Coordinator{Coordinator::Of::group, group},
                                     std::move(request), attempts, code_in, {.min = 2, .max = 7});
  if (!response) co_return site.blame(response.error());
  const ErrorCode code = code_in(*response);
  if (code != ErrorCode::none && code != ErrorCode::group_id_not_found)
    co_return site.blame(client::refusal(code, group_subject(group)));
  Commits commits;
  for (const auto& topic : response->topics) {
    for (const auto& answer : topic.partitions) {
      const TopicPartition partition{topic.name, answer.partition_index};
      if (answer.committed_offset >= 0 && copier_.copied(partition))
        commits[partition] = {answer.committed_offset, answer.metadata.value_or("")};
    }
  }
  co_return commits;
}

// Without the source's leader epoch, since the copy's records carry others. A coordinator refuses this commit
// while the group has members.
io::Task<Outcome<>> Positions::commit(std::string group, Commits commits) const {
  if (commits.empty()) co_return Outcome<>();
  const Site& target = session_.target;
  protocol::OffsetCommitRequest request{.group_id = group};
  for (const auto& [partition, commit] : commits) {
    client::entry_for(request.topics, partition.topic)
        .partitions.push_back({.partition_index = partition.partition,
                               .committed_offset = commit.offset,
                               .committed_metadata = commit.metadata});
  }
  Attempts attempts = target.attempts();
  const auto response = co_await ask(target.cluster, Coordinator{Coordinator::Of::group, group},
                                     std::move(request), attempts, code_of, {.max = 9});
  if (!response) co_return target.blame(response.error());
  if (const ErrorCode code = code_of(*response); code != ErrorCode::none)
    co_return target.blame(client::refusal(code, "the positions of " + group_subject(group)));
  co_return Outcome<>();
}

}  // namespace millrace::migrate
