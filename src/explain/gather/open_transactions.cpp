// The transactions that partitions hold open, and what their coordinators know of them.
#include <set>

#include "client/admin/topics.h"
#include "client/offsets.h"
#include "explain/gather/survey.h"
#include "protocol/describe_producers.h"
#include "protocol/describe_transactions.h"
#include "protocol/list_transactions.h"

namespace millrace::explain {
namespace {

using Standing = OpenTransaction::Standing;
using Described = protocol::DescribeTransactionsResponse::Transaction;
using Opens = std::vector<OpenTransaction>;

constexpr std::string_view kOwners = "Whose the open transactions are";

struct Known {
  std::map<int64_t, Described> by_producer;
  bool is_complete = true;
};

io::Task<> find_at(Survey& survey, BrokerId leader, const std::vector<TopicPartition>& names, Opens& found) {
  protocol::DescribeProducersRequest request;
  for (const auto& [topic, index] : names)
    client::entry_for(request.topics, topic).partition_indexes.push_back(index);
  const auto reply = co_await survey.ask(leader, std::move(request));
  const std::string what = fmt::format("Open transactions at broker {}", leader);
  if (!reply) co_return survey.miss(what, reply.error());
  for (const auto& topic : reply->body.topics) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name, partition.partition_index};
      if (partition.error_code != ErrorCode::none)
        survey.miss(what, client::refusal(partition.error_code, client::subject(name)));
      for (const auto& producer : partition.active_producers) {
        if (producer.current_txn_start_offset < 0) continue;
        const int64_t age =
            producer.last_timestamp < 0 ? 0 : std::max<int64_t>(survey.now_ms() - producer.last_timestamp, 0);
        found.push_back({name, producer.producer_id, producer.current_txn_start_offset, age});
      }
    }
  }
}

io::Task<Opens> find_open(Survey& survey, const Leaders& leaders) {
  Opens found;
  std::vector<io::Task<>> questions;
  for (const auto& [leader, names] : leaders) questions.push_back(find_at(survey, leader, names, found));
  co_await all_of(std::move(questions));
  std::ranges::sort(found, {}, &OpenTransaction::partition);
  co_return found;
}

io::Task<> ask_coordinator(Survey& survey, BrokerId broker, const std::set<int64_t>& producers,
                           Known& known) {
  const auto listed = co_await survey.ask(
      broker, protocol::ListTransactionsRequest{.producer_id_filters = {producers.begin(), producers.end()}});
  if (!listed || listed->body.error_code != ErrorCode::none) {
    known.is_complete = false;
    co_return;
  }
  protocol::DescribeTransactionsRequest request;
  for (const auto& each : listed->body.transaction_states)
    request.transactional_ids.push_back(each.transactional_id);
  if (request.transactional_ids.empty()) co_return;
  const auto described = co_await survey.ask(broker, std::move(request));
  if (!described) {
    known.is_complete = false;
    co_return;
  }
  for (const Described& each : described->body.transaction_states) {
    if (each.error_code != ErrorCode::none) known.is_complete = false;
    known.by_producer[each.producer_id] = each;
  }
}

// A coordinator leaves the ids that the user may not describe out of its list, without a word. So this asks
// about one that nobody has, which takes a right to all.
io::Task<> check_access(Survey& survey, BrokerId broker, Known& known) {
  const std::string id = survey.cluster().context().random.uuid().to_string();
  const auto reply = co_await survey.ask(broker, protocol::DescribeTransactionsRequest{{id}});
  if (!reply || reply->body.transaction_states.empty()) co_return;
  const ErrorCode code = reply->body.transaction_states.front().error_code;
  if (code != ErrorCode::transactional_id_authorization_failed) co_return;
  known.is_complete = false;
  survey.miss(std::string(kOwners), client::refusal(code, "describing every transactional id"));
}

// A partition of the state topic that has no leader is in nobody's list.
io::Task<Known> ask_coordinators(Survey& survey, const Opens& opens) {
  client::Attempts attempts(survey.cluster().context());
  const auto state =
      co_await client::admin::describe_topic(survey.cluster(), "__transaction_state", attempts);
  if (!state) {
    if (state.error().kind() == client::Kind::refused) survey.miss(std::string(kOwners), state.error());
    co_return Known{.is_complete = false};
  }
  Known known;
  std::set<int64_t> producers;
  for (const OpenTransaction& open : opens) producers.insert(open.producer_id);
  std::set<BrokerId> coordinators;
  for (const TopicInfo::Partition& partition : state->partitions) coordinators.emplace(partition.leader);
  if (coordinators.erase(BrokerId()) > 0) known.is_complete = false;
  std::vector<io::Task<>> questions;
  questions.reserve(coordinators.size());
  for (const BrokerId broker : coordinators)
    questions.push_back(ask_coordinator(survey, broker, producers, known));
  co_await all_of(std::move(questions));
  if (known.by_producer.size() < producers.size() && !coordinators.empty())
    co_await check_access(survey, *coordinators.begin(), known);
  co_return known;
}

Standing standing_in(const Described& described, const TopicPartition& name) {
  if (described.transaction_state.starts_with("Prepare")) return Standing::ending;
  const bool has_partition = std::ranges::any_of(described.topics, [&](const auto& topic) {
    return topic.topic == name.topic && std::ranges::count(topic.partitions, name.partition) > 0;
  });
  return described.transaction_state == "Ongoing" && has_partition ? Standing::running : Standing::hanging;
}

void identify(OpenTransaction& open, const Known& known, int64_t now_ms) {
  const auto found = known.by_producer.find(open.producer_id);
  if (found == known.by_producer.end()) {
    open.standing = known.is_complete ? Standing::hanging : Standing::unknown;
    return;
  }
  const Described& described = found->second;
  open.standing = standing_in(described, open.partition);
  if (open.standing == Standing::hanging) return;
  open.id = described.transactional_id;
  open.timeout_ms = described.transaction_timeout_ms;
  if (described.transaction_start_time_ms >= 0)
    open.age_ms = std::max<int64_t>(now_ms - described.transaction_start_time_ms, 0);
}

}  // namespace

io::Task<Opens> open_transactions(Survey& survey, Leaders leaders) {
  Opens opens = co_await find_open(survey, leaders);
  if (opens.empty()) co_return opens;
  const Known known = co_await ask_coordinators(survey, opens);

  // One that ended meanwhile would pass for hanging, so only those count that are open afterwards too.
  std::set<std::pair<TopicPartition, int64_t>> still_open;
  for (const OpenTransaction& open : co_await find_open(survey, leaders))
    still_open.emplace(open.partition, open.first_offset);
  std::erase_if(opens, [&](const OpenTransaction& open) {
    return !still_open.contains({open.partition, open.first_offset});
  });
  for (OpenTransaction& open : opens) identify(open, known, survey.now_ms());
  co_return opens;
}

}  // namespace millrace::explain
