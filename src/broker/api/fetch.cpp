#include "replication/fetch.h"

#include "broker/api/broker_rights.h"
#include "broker/api/fetch_session.h"
#include "broker/api/partition_lookup.h"
#include "broker/api/traffic.h"
#include "broker/request_memory.h"

namespace millrace::broker {
namespace {

using protocol::FetchRequest;
using protocol::FetchResponse;
using replication::FetchOutcome;
using replication::FetchPlan;

constexpr int16_t kFirstVersionWithZstd = 10;
constexpr int16_t kFirstVersionWithFollowerReads = 11;
constexpr int16_t kFirstVersionWithTopicIds = 13;
constexpr int8_t kReadCommitted = 1;

// How long a client that has vanished without closing can hold its connection.
constexpr int32_t kLongestWaitMs = 600'000;

size_t as_size(int32_t bytes) { return static_cast<size_t>(std::max(bytes, 0)); }

bool claims_to_follow(const FetchRequest& message) {
  return message.replica_id >= 0 || message.replica_state.replica_id >= 0;
}

replication::Fetching fetching_of(const Request& request, const FetchRequest& message) {
  const config::BrokerConfig& config = request.config();
  if (message.replica_state.replica_id >= 0 && request.client.is_broker) {
    return {BrokerId(message.replica_state.replica_id),
            metadata::BrokerEpoch(message.replica_state.replica_epoch)};
  }
  return {.from_any_replica = request.version >= kFirstVersionWithFollowerReads,
          .rack = config.rack_aware_reads ? message.rack_id : "",
          .read_committed = message.isolation_level == kReadCommitted};
}

// Which topics a fetch may read. Every partition of a session is put to it on every fetch, so a session does
// not outlast an ACL.
struct Reader {
  enum class Kind { consumer, follower, refused };

  bool operator()(std::string_view topic) const { return kind == Kind::follower || may_read(topic); }

  Kind kind;
  OnTopic<security::Operation::read> may_read;
};

Reader::Kind kind_of_reader(const Request& request, const FetchRequest& message,
                            const MayActAsBroker& may_act) {
  if (request.from_broker) return Reader::Kind::follower;
  if (!claims_to_follow(message)) return Reader::Kind::consumer;
  // A client that claims to follow needs no right to a topic, since item_for() gives it no records.
  return may_act_as_broker(request, may_act) ? Reader::Kind::follower : Reader::Kind::refused;
}

Result<FetchPlan::Item> item_for(Request& request, const FetchRequest& message, const Reader& reader,
                                 const FetchSession::Entry& entry) {
  if (reader.kind == Reader::Kind::refused) return fail(Errc::unauthorized, "it is no broker");
  const FetchRequest::Partition& wanted = entry.wanted;
  const NamedTopic named(*request.shard.image(), reader, entry.topic, entry.topic_id,
                         request.version >= kFirstVersionWithTopicIds);
  MILLRACE_TRY_VALUE(partition, named.partition(wanted.partition));
  if (claims_to_follow(message) && !fetching_of(request, message).follower.valid()) {
    return fail(Errc::not_leader,
                "followers fetch through the inter-broker listener, with their broker epoch");
  }
  if (request.version < kFirstVersionWithZstd &&
      request.shard.rules_of(named.topic()).codec == records::Codec::zstd) {
    return fail(Errc::unsupported_compression, "the client cannot read zstd");
  }
  return FetchPlan::Item{partition,
                         Offset(wanted.fetch_offset),
                         as_size(wanted.partition_max_bytes),
                         LeaderEpoch(wanted.current_leader_epoch),
                         LeaderEpoch(wanted.last_fetched_epoch),
                         Offset(wanted.log_start_offset),
                         Offset(claims_to_follow(message) ? wanted.high_watermark : INT64_MAX)};
}

// `refusals` gets an element for each entry of the session: why it is not in the plan, if it is not.
FetchPlan plan_for(Request& request, const FetchRequest& message, const Reader& reader, FetchSession& session,
                   std::vector<std::optional<Errc>>& refusals) {
  FetchPlan plan{.by = fetching_of(request, message), .memory = &request.node().memory->budget()};
  plan.max_bytes = as_size(std::min(message.max_bytes, request.config().fetch_max_bytes));
  if (is_metered(request)) plan.max_bytes = std::min(plan.max_bytes, as_size(most_to_fetch(request)));
  plan.min_bytes = std::min(as_size(message.min_bytes), plan.max_bytes);
  // A follower is taken for silent by the time between its fetches.
  const int32_t longest_wait_ms =
      plan.by.follower.valid() ? request.config().broker_session_timeout_ms / 3 : kLongestWaitMs;
  plan.max_wait = io::Millis(std::min(message.max_wait_ms, longest_wait_ms));
  plan.items.reserve(session.entries().size());
  refusals.reserve(session.entries().size());
  for (const FetchSession::Entry& entry : session.entries()) {
    if (const Result<FetchPlan::Item> item = item_for(request, message, reader, entry)) {
      plan.items.push_back(*item);
      refusals.emplace_back();
    } else {
      plan.max_wait = {};
      refusals.emplace_back(item.error().code);
    }
  }
  return plan;
}

FetchResponse::Partition reply_for(int32_t index, FetchOutcome outcome, bool read_committed) {
  FetchResponse::Partition reply{.partition_index = index, .high_watermark = -1};
  if (outcome.error) {
    reply.error_code = partition_error(*outcome.error);
    return reply;
  }
  reply.high_watermark = outcome.high_watermark.value;
  reply.last_stable_offset = outcome.stable_offset.value;
  reply.log_start_offset = outcome.log_start_offset.value;
  if (outcome.diverged)
    reply.diverging_epoch = {outcome.diverged->epoch.value, outcome.diverged->end_offset.value};
  reply.preferred_read_replica = outcome.preferred_replica.value;
  if (read_committed) {
    auto& aborted = reply.aborted_transactions.emplace();
    for (const storage::AbortedTransaction& each : outcome.aborted)
      aborted.push_back({each.producer.value, each.first_offset.value});
  }
  std::visit([&](auto& batches) { reply.records = std::move(batches); }, outcome.batches);
  return reply;
}

// Lists each topic once, wherever its partitions stand in the session: some clients keep only the last.
class TopicList {
 public:
  explicit TopicList(std::vector<FetchResponse::Topic>& topics) : topics_(topics) {}

  void add(const FetchSession::Entry& entry, FetchResponse::Partition reply) {
    const auto [found, fresh] = positions_.try_emplace({entry.topic_id, entry.topic}, topics_.size());
    if (fresh) topics_.push_back({entry.topic, entry.topic_id});
    topics_[found->second].partitions.push_back(std::move(reply));
  }

 private:
  std::vector<FetchResponse::Topic>& topics_;
  std::map<std::pair<TopicId, std::string_view>, size_t> positions_;
};

FetchResponse respond(Request& request, const FetchRequest& message, FetchSession& session,
                      const std::vector<std::optional<Errc>>& refusals, std::vector<FetchOutcome> outcomes) {
  FetchResponse response{.session_id = session.id};
  TopicList topics(response.responses);
  const bool incremental = message.session_epoch > 0 && session.id != 0;
  auto next_entry = session.entries().begin();
  auto next_outcome = outcomes.begin();
  for (const std::optional<Errc>& refusal : refusals) {
    const auto entry = next_entry++;
    FetchOutcome outcome = refusal ? FetchOutcome{refusal} : std::move(*next_outcome++);
    const bool has_data = io::size_of(outcome.batches) > 0;
    if (has_data)
      count_fetched(request, entry->topic_id, entry->topic, io::size_of(outcome.batches), outcome.records);
    const bool urgent = outcome.urgent();
    const std::optional<Errc> error = outcome.error;
    auto reply =
        reply_for(entry->wanted.partition, std::move(outcome), message.isolation_level == kReadCommitted);
    if (error && !refusal)
      hint_at_leader(request, {entry->topic_id, entry->wanted.partition}, *error, reply, response);
    const bool moved = reply.high_watermark != entry->told_high_watermark ||
                       reply.last_stable_offset != entry->told_stable_offset ||
                       reply.log_start_offset != entry->told_log_start_offset;
    entry->told_high_watermark = reply.high_watermark;
    entry->told_stable_offset = reply.last_stable_offset;
    entry->told_log_start_offset = reply.log_start_offset;
    if (!incremental || has_data || urgent || moved) topics.add(*entry, std::move(reply));
    if (has_data) session.move_to_back(entry);
  }
  return response;
}

// A topic's name is copied for each of its partitions.
bool has_memory_for_names(Request& request, const FetchRequest& message) {
  size_t weight = 0;
  for (const FetchRequest::Topic& topic : message.topics)
    weight += topic.partitions.size() * FetchSession::weight_of_entry(topic.topic);
  if (weight <= request.node().memory->largest_job()) return true;
  request.close_because =
      "its Fetch would take more memory than queued.max.request.bytes leaves for one request";
  return false;
}

io::Task<FetchResponse> handle_fetch(Request& request, FetchRequest message,
                                     OnTopic<security::Operation::read> may_read, MayActAsBroker may_act) {
  if (!within_limits(request, message.topics, &FetchRequest::Topic::topic) ||
      !within_limits(request, message.forgotten_topics_data, &FetchRequest::ForgottenTopic::topic) ||
      !has_memory_for_names(request, message)) {
    co_return FetchResponse();
  }
  Node& node = request.node();
  request.from_broker = fetching_of(request, message).follower.valid();
  std::shared_ptr<FetchSessions>& sessions = request.client.fetch_sessions;
  if (!sessions) {
    sessions = std::make_shared<FetchSessions>(node.runtime.random, node.fetch_sessions,
                                               node.config.max_incremental_fetch_session_cache_slots,
                                               node.memory->session_budget());
  }
  const auto session =
      sessions->open(message, request.version >= kFirstVersionWithTopicIds, request.from_broker);
  if (!session) co_return FetchResponse{.error_code = session.error()};
  // The work follows the session, however little the request says.
  request.weight = std::max(request.weight, 2 * (*session)->weight());

  std::vector<std::optional<Errc>> refusals;
  const Reader reader{kind_of_reader(request, message, may_act), may_read};
  FetchPlan plan = plan_for(request, message, reader, **session, refusals);
  note_sole_owner(request, plan.items);
  std::vector<FetchOutcome> outcomes = co_await replication::fetch(node.replicas, std::move(plan));
  if (is_metered(request)) {
    // A client that owes a wait gets no records.
    if (most_to_fetch(request) == 0)
      co_return FetchResponse{.session_id = message.session_epoch > 0 ? (*session)->id : 0};
    size_t bytes = 0;
    for (const FetchOutcome& outcome : outcomes) bytes += io::size_of(outcome.batches);
    charge_fetched(request, bytes);
  }
  co_return respond(request, message, **session, refusals, std::move(outcomes));
}

}  // namespace

std::vector<Api> fetch_apis() { return {serve<FetchRequest, handle_fetch>()}; }

}  // namespace millrace::broker
