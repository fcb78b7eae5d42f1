#include "client/admin/groups.h"
#include "client/offsets.h"
#include "explain/gather.h"
#include "explain/gather/survey.h"
#include "protocol/describe_groups.h"

namespace millrace::explain {
namespace {

using client::Attempts;
using client::failure;
using client::Kind;
using Sample = std::map<TopicPartition, Progress>;

constexpr io::Millis kWatchInterval(250);
// Room for a few hundred markers.
constexpr int32_t kPeekBytes = 16 << 10;

io::Task<Outcome<Offsets>> commits_of(Survey& survey, const std::string& group) {
  Attempts attempts(survey.cluster().context());
  const auto positions =
      co_await client::fetch_committed(survey.cluster(), group, std::nullopt, false, attempts);
  if (!positions) co_return failure(positions.error());
  co_return client::without_epochs(*positions);
}

io::Task<> learn_rebalances(Survey& survey, GroupFacts& facts) {
  const BrokerId coordinator(facts.info.coordinator);
  auto reply = co_await survey.ask(coordinator, protocol::DescribeRebalancesRequest{facts.info.name});
  const std::string what = "Why it rebalances, and who holds that up";
  if (!reply && reply.error().broker_code() == std::to_underlying(ErrorCode::unsupported_version)) {
    survey.miss(what, failure(Kind::refused,
                              "its coordinator, broker {}, writes that only to its log, as Apache Kafka does",
                              coordinator)
                          .error());
  } else if (!reply) {
    survey.miss(what, reply.error());
  } else if (reply->body.error_code != ErrorCode::none) {
    survey.miss(what, client::refusal(reply->body.error_code, client::subject(coordinator)));
  } else {
    facts.rebalances = std::move(reply->body);
  }
}

io::Task<bool> reads_partitions(Survey& survey, const GroupInfo& group) {
  const auto is_idle = [](const GroupInfo::Member& member) { return member.partitions.empty(); };
  if (group.protocol != "classic" || !std::ranges::all_of(group.members, is_idle)) co_return true;
  const auto reply =
      co_await survey.ask(BrokerId(group.coordinator), protocol::DescribeGroupsRequest{{group.name}});
  co_return reply && !reply->body.groups.empty() && reply->body.groups[0].protocol_type == "consumer";
}

// Of the partitions that are assigned or have a commit.
io::Task<Outcome<Leaders>> find_leaders(Survey& survey, const Offsets& commits, GroupFacts& facts) {
  client::Cluster& cluster = survey.cluster();
  std::set<TopicPartition> names;
  for (const auto& [name, offset] : commits) names.insert(name);
  for (const GroupInfo::Member& member : facts.info.members)
    names.insert(member.partitions.begin(), member.partitions.end());
  for (const TopicPartition& name : names) cluster.track(name.topic);
  Attempts attempts(cluster.context());
  const Outcome<> fresh = co_await attempts.bound(cluster.refresh(), client::subject(client::AnyBroker()));
  if (!fresh) co_return failure(fresh.error());

  Leaders leaders;
  for (const TopicPartition& name : names) {
    const auto topic = cluster.find(name.topic);
    const auto index = static_cast<size_t>(name.partition);
    if (!topic || index >= topic->partitions.size()) {
      const ErrorCode code =
          topic && topic->error != ErrorCode::none ? topic->error : ErrorCode::unknown_topic_or_partition;
      survey.miss("Its lag in " + client::topic_subject(name.topic),
                  client::refusal(code, client::subject(name)));
    } else if (const BrokerId leader = topic->partitions[index].leader; leader.valid()) {
      leaders[leader].push_back(name);
    } else {
      facts.leaderless.push_back(name);
    }
  }
  co_return leaders;
}

// `commits` must be older than this call, or one could seem to lie past the end.
io::Task<Sample> take_sample(Survey& survey, const Leaders& leaders, const Offsets& commits) {
  Sample sample;
  std::map<TopicPartition, Sighting> sightings;
  for (const auto& [name, extent] : co_await extents_of(survey, leaders)) {
    Progress& progress = sample[name] = {.extent = extent, .next = extent.end};
    const auto commit = commits.find(name);
    if (commit == commits.end()) continue;
    progress.committed = commit->second;
    progress.next = std::clamp(commit->second, extent.start, std::max(extent.start, extent.end));
    if (progress.next < extent.stable) sightings.emplace(name, progress.next);
  }
  // Many clients never commit past the marker after their last record, which would look like lag for ever.
  co_await read_on(survey, leaders, sightings, kPeekBytes, true);
  for (const auto& [name, seen] : sightings) {
    sample[name].next = seen.first_record.value_or(seen.read_to);
    sample[name].next_timestamp = seen.first_record_timestamp;
  }
  co_return sample;
}

// Until the group has committed all that `first` shows waiting, or the time is up. Gives the last commits.
io::Task<Outcome<Offsets>> watch_commits(Survey& survey, const std::string& group, const Sample& first,
                                         io::Millis watch) {
  const Attempts time(survey.cluster().context(), watch);
  while (true) {
    co_await io::sleep(std::min<io::Duration>(kWatchInterval, time.left()));
    Outcome<Offsets> commits = co_await commits_of(survey, group);
    if (!commits || time.left() == io::Duration(0)) co_return commits;
    const auto has_caught_up = [&](const Sample::value_type& entry) {
      const auto& [name, progress] = entry;
      return progress.next >= progress.extent.end ||
             (commits->contains(name) && commits->at(name) >= progress.extent.end);
    };
    if (std::ranges::all_of(first, has_caught_up)) co_return commits;
  }
}

io::Task<Outcome<>> learn_progress(Survey& survey, GroupFacts& facts, io::Millis watch) {
  Outcome<Offsets> commits = co_await commits_of(survey, facts.info.name);
  if (!commits) co_return failure(commits.error());
  const Outcome<Leaders> leaders = co_await find_leaders(survey, *commits, facts);
  if (!leaders) co_return failure(leaders.error());
  const Sample before = co_await take_sample(survey, *leaders, *commits);
  Sample after = before;

  const bool lags = std::ranges::any_of(
      before, [](const auto& entry) { return entry.second.next < entry.second.extent.end; });
  // In a rebalance it is expected to stand still.
  const bool is_settled = facts.info.members.empty() || facts.info.state == "Stable";
  if (lags && is_settled && watch > io::Millis(0)) {
    const io::Clock& clock = survey.cluster().context().clock;
    const io::Instant began = clock.now();
    commits = co_await watch_commits(survey, facts.info.name, before, watch);
    if (!commits) co_return failure(commits.error());
    facts.watched_ms = std::min<int64_t>((clock.now() - began) / io::Millis(1), watch.count());
    after = co_await take_sample(survey, *leaders, *commits);
  }

  Leaders blocked;
  for (const auto& [leader, names] : *leaders) {
    for (const TopicPartition& name : names) {
      if (!before.contains(name) || !after.contains(name)) continue;
      const Progress& now = after.at(name);
      facts.partitions[name] = {before.at(name), now};
      if (now.extent.stable <= now.next && now.next < now.extent.end) blocked[leader].push_back(name);
    }
  }
  facts.transactions = co_await open_transactions(survey, std::move(blocked));
  co_return Outcome<>();
}

}  // namespace

io::Task<Outcome<GroupFacts>> gather_group(client::Cluster& cluster, std::string name, io::Millis watch) {
  Attempts attempts(cluster.context());
  Outcome<GroupInfo> info = co_await client::admin::describe_group(cluster, name, attempts);
  if (!info) {
    // Some broker has answered, so the trouble is with this group's coordinator.
    const bool is_coordinators =
        client::is_retriable(info.error()) && (info.error().broker_code() != 0 || !cluster.brokers().empty());
    if (!is_coordinators) co_return failure(info.error());
    co_return GroupFacts{.info = {.name = std::move(name)}, .coordinator_trouble = info.error().what()};
  }
  Survey survey(cluster);
  GroupFacts facts{.info = std::move(*info)};
  co_await learn_rebalances(survey, facts);
  facts.reads_partitions = co_await reads_partitions(survey, facts.info);
  if (const Outcome<> learnt = co_await learn_progress(survey, facts, watch); !learnt)
    survey.miss("Its lag", learnt.error());
  facts.now_ms = survey.now_ms();
  facts.unseen = survey.unseen();
  co_return facts;
}

}  // namespace millrace::explain
