// The calls about groups.
#include "client/admin/groups.h"

#include "config/text.h"
#include "http/api/look.h"
#include "protocol/describe_rebalances.h"
#include "protocol/list_groups.h"

namespace millrace::http::api {
namespace {

using Rebalances = protocol::DescribeRebalancesResponse;

constexpr size_t kMostOffsets = 100'000;
// By RebalanceKind.
constexpr std::array<std::string_view, 6> kRebalanceKinds{"other",  "joined", "left",
                                                          "silent", "slow",   "asked"};

// Where a group stands in one partition.
struct Standing {
  std::optional<int64_t> committed;
  std::optional<int64_t> end;
  int64_t member = -1;
};

using Standings = std::map<TopicPartition, Standing>;

// A session would otherwise remember the coordinator of every name that it was ever given.
class ForgetCoordinator {
 public:
  ForgetCoordinator(Session& session, const std::string& group)
      : cluster_(session.cluster()),
        coordinator_(client::Coordinator{client::Coordinator::Of::group, group}) {}
  ForgetCoordinator(const ForgetCoordinator&) = delete;
  ForgetCoordinator& operator=(const ForgetCoordinator&) = delete;
  ~ForgetCoordinator() { cluster_.doubt(coordinator_); }

 private:
  client::Cluster& cluster_;
  const client::Target coordinator_;
};

JsonObject summary_json(const GroupInfo& group) {
  return {{"name", group.name},
          {"state", group.state},
          {"protocol", group.protocol},
          {"coordinator", group.coordinator}};
}

Json rebalance_json(const Rebalances::Rebalance& rebalance) {
  const size_t kind = static_cast<uint8_t>(rebalance.kind);
  return JsonObject{{"kind", kRebalanceKinds[kind < kRebalanceKinds.size() ? kind : 0]},
                    {"member_id", rebalance.member_id},
                    {"event", rebalance.event},
                    {"age_ms", rebalance.age_ms},
                    {"took_ms", rebalance.took_ms},
                    {"held_by", rebalance.held_by},
                    {"held_for_ms", rebalance.held_for_ms}};
}

JsonArray standings_json(const Standings& standings) {
  const auto or_null = [](std::optional<int64_t> offset) { return offset ? offset_json(*offset) : Json(); };
  JsonArray topics;
  for (auto at = standings.begin(); at != standings.end();) {
    const std::string& topic = at->first.topic;
    JsonArray positions;
    for (; at != standings.end() && at->first.topic == topic; ++at) {
      const Standing& standing = at->second;
      positions.push_back(JsonArray{at->first.partition, or_null(standing.committed), or_null(standing.end),
                                    standing.member});
    }
    topics.push_back(JsonObject{{"name", topic}, {"positions", std::move(positions)}});
  }
  return topics;
}

io::Task<> learn_ends(Session& session, explain::Survey& survey, Standings& standings) {
  std::vector<std::string> names;
  for (const auto& [partition, standing] : standings) {
    if (names.empty() || names.back() != partition.topic) names.push_back(partition.topic);
  }
  const Expected<Layout> layout = co_await layout_of(session, std::move(names));
  if (!layout) co_return;
  explain::Leaders leaders;
  for (const Layout::Topic& topic : layout->topics) {
    for (const Layout::Partition& partition : topic.partitions) {
      TopicPartition name{topic.name.value_or(""), partition.partition_index};
      if (partition.leader_id >= 0 && standings.contains(name))
        leaders[BrokerId(partition.leader_id)].push_back(std::move(name));
    }
  }
  for (const auto& [partition, end] : co_await explain::records_at(survey, leaders, kEnd))
    standings[partition].end = end.offset;
}

}  // namespace

Answer list_groups(Session& session, const Arguments&) {
  const Expected<Layout> layout = co_await layout_of(session, std::vector<std::string>());
  if (!layout) co_return refuse(layout.error());
  // A group that is changing its coordinator may be listed twice.
  std::map<std::string, GroupInfo> found;
  for (const auto& [broker, reply] :
       co_await ask_every_broker(session, *layout, protocol::ListGroupsRequest())) {
    for (const auto& group : reply.groups)
      found[group.group_id] = {group.group_id, group.group_state, config::lowercase(group.group_type),
                               broker.value};
  }
  JsonArray groups;
  for (const auto& [name, group] : found) groups.push_back(summary_json(group));
  co_return JsonObject{{"groups", std::move(groups)}};
}

Answer describe_group(Session& session, const Arguments& arguments) {
  const std::string name = arguments["name"].text();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const ForgetCoordinator afterwards(session, name);
  client::Attempts attempts(session.context());
  const Outcome<GroupInfo> group = co_await client::admin::describe_group(session.cluster(), name, attempts);
  if (!group) co_return pass_on(group.error());
  // The commits come before the ends, or one could seem to lie past its end.
  const Outcome<Offsets> commits = co_await client::admin::group_offsets(session.cluster(), name, attempts);
  if (!commits) co_return pass_on(commits.error());
  Standings standings;
  for (const auto& [partition, offset] : *commits) standings[partition].committed = offset;
  JsonArray members;
  for (const GroupInfo::Member& member : group->members) {
    for (const TopicPartition& partition : member.partitions)
      standings[partition].member = std::ssize(members);
    members.push_back(JsonObject{{"id", member.id},
                                 {"instance_id", json::or_null(member.instance_id)},
                                 {"client_id", member.client_id},
                                 {"host", member.host}});
  }
  explain::Survey survey(session.cluster());
  auto reply = co_await survey.ask(BrokerId(group->coordinator), protocol::DescribeRebalancesRequest{name});
  const Rebalances history = reply ? std::move(reply->body) : Rebalances();
  co_await learn_ends(session, survey, standings);

  JsonArray finished;
  for (const Rebalances::Rebalance& rebalance : history.finished)
    finished.push_back(rebalance_json(rebalance));
  JsonObject described = summary_json(*group);
  described["assignor"] = group->assignor;
  described["members"] = std::move(members);
  described["topics"] = standings_json(standings);
  described["rebalances"] = std::move(finished);
  described["running"] = history.running ? rebalance_json(*history.running) : Json();
  described["awaited"] = JsonArray(history.awaited.begin(), history.awaited.end());
  co_return described;
}

Answer reset_group(Session& session, const Arguments& arguments) {
  const std::string name = arguments["group"].name();
  Offsets offsets;
  for (const Argument& item : arguments["offsets"].items(kMostOffsets)) {
    const std::vector<Argument> parts = item.tuple(3);
    const TopicPartition partition{parts[0].name(), parts[1].partition()};
    offsets[partition] = parts[2].offset();
  }
  if (offsets.empty()) arguments["offsets"].reject("a list of at least one");
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const ForgetCoordinator afterwards(session, name);
  client::Attempts attempts(session.context(), std::chrono::seconds(30));
  const Outcome<> set =
      co_await client::admin::set_group_offsets(session.cluster(), name, std::move(offsets), attempts);
  if (!set) co_return pass_on(set.error());
  co_return JsonObject();
}

}  // namespace millrace::http::api
