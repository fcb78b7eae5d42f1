#include "migrate/copier.h"

#include "protocol/list_offsets.h"

namespace millrace::migrate {
namespace {

using client::Channel;
using protocol::FetchRequest;
using protocol::FetchResponse;
using Step = Track::Step;

constexpr size_t kMiB = 1 << 20;
// No fetch begins while this much waits to be stored. Those under way bring at most kFetchedAtOnce more, or a
// batch from each broker if that is more.
constexpr size_t kMostHeld = 64 * kMiB;
constexpr size_t kFetchedAtOnce = 32 * kMiB;
constexpr size_t kLargestRequest = 8 * kMiB;
constexpr int32_t kMostFromPartition = 4 * kMiB;
// One for the target to store, and one that is ready when it has.
constexpr int kFramesAhead = 2;
// A trickle is gathered for a moment, since each request names every partition.
constexpr int32_t kFetchMinBytes = 64 * 1024;
constexpr io::Millis kFetchWait(100);
constexpr io::Millis kStoreWait(15'000);
constexpr io::Millis kTick(100);
constexpr io::Millis kLeaderSearchPause(500);
constexpr int16_t kFirstFetchWithIds = 13;

void add_to(FetchRequest& request, const std::string& name, TopicId id, FetchRequest::Partition partition) {
  if (request.topics.empty() || request.topics.back().topic != name)
    request.topics.push_back({.topic = name, .topic_id = id});
  request.topics.back().partitions.push_back(partition);
}

// Finds a partition in a response, which names topics by their ids or by their names.
class FetchIndex {
 public:
  explicit FetchIndex(const FetchResponse& response) {
    for (const auto& topic : response.responses) {
      by_id_ = topic.topic_id.valid();
      for (const auto& answer : topic.partitions)
        answers_[{topic.topic_id, topic.topic, answer.partition_index}] = &answer;
    }
  }

  const FetchResponse::Partition* find(const std::string& name, TopicId id, int32_t index) const {
    const auto found = answers_.find({by_id_ ? id : TopicId(), by_id_ ? std::string_view() : name, index});
    return found == answers_.end() ? nullptr : found->second;
  }

 private:
  bool by_id_ = false;
  std::map<std::tuple<TopicId, std::string_view, int32_t>, const FetchResponse::Partition*> answers_;
};

// Nothing while the client knows no leader, or only that of another topic of the name.
std::optional<client::TopicView::Partition> leader_in(const client::TopicView* view, TopicId id,
                                                      int32_t index) {
  if (view == nullptr || view->id != id || std::cmp_greater_equal(index, view->partitions.size())) return {};
  const auto leader = view->partitions[static_cast<size_t>(index)];
  return leader.leader.valid() ? std::optional(leader) : std::nullopt;
}

// Of a partition for which leader_in() found none.
bool is_offline(const client::TopicView* view, TopicId id, int32_t index) {
  return view != nullptr && view->id == id && std::cmp_less(index, view->partitions.size());
}

// Whether the same request would meet the same answer, however long it waited.
bool is_lasting(ErrorCode code) {
  using enum ErrorCode;
  return code == topic_authorization_failed || code == cluster_authorization_failed ||
         code == invalid_record || code == invalid_request || code == unsupported_for_message_format ||
         code == unsupported_compression_type;
}

}  // namespace

// Counts an answer of the source against the limits, for as long as a chunk lies in it.
struct Copier::Claim {
  Claim(size_t& held, Broker& from, size_t size) : held_bytes(held), broker(from), bytes(size) {
    held_bytes += bytes;
    ++broker.frames;
  }
  Claim(const Claim&) = delete;
  ~Claim() {
    held_bytes -= bytes;
    --broker.frames;
  }

  size_t& held_bytes;
  Broker& broker;
  const size_t bytes;
};

Copier::Copier(Session& session) : session_(session) { tasks_.spawn(run()); }

void Copier::follow(const Pairs& pairs) {
  for (auto entry = topics_.begin(); entry != topics_.end();) {
    auto& [name, topic] = *entry;
    const auto pair = pairs.find(name);
    if (pair != pairs.end() && pair->second.standing == Pair::Standing::copying &&
        pair->second.target_id == topic.pair->target_id) {
      ++entry;
      continue;
    }
    drop(topic);
    session_.source.cluster.untrack(name);
    session_.target.cluster.untrack(name);
    entry = topics_.erase(entry);
  }
  for (const auto& [name, pair] : pairs) {
    if (pair.standing != Pair::Standing::copying) continue;
    Topic& topic = topics_[name];
    if (!topic.pair) topic.pair = std::make_shared<Pair>();
    *topic.pair = pair;
    while (!topic.has_stopped && std::cmp_less(topic.partitions.size(), pair.partitions)) {
      const auto index = static_cast<int32_t>(topic.partitions.size());
      topic.partitions.push_back(std::make_shared<Partition>(Partition{.pair = topic.pair, .index = index}));
    }
    session_.source.cluster.track(name);
    session_.target.cluster.track(name);
  }
  changed_.notify();
}

const Track* Copier::find(const TopicPartition& partition) const {
  const auto topic = topics_.find(partition.topic);
  const auto index = static_cast<size_t>(partition.partition);
  if (topic == topics_.end() || index >= topic->second.partitions.size()) return nullptr;
  return &topic->second.partitions[index]->track;
}

std::optional<Span> Copier::copied(const TopicPartition& partition) const {
  const Track* track = find(partition);
  return track == nullptr || track->copied().end < 0 ? std::nullopt : std::optional(track->copied());
}

bool Copier::has_reached(const TopicPartition& partition, Span span) const {
  const Track* track = find(partition);
  return track != nullptr && track->is_anchored() && track->copied().start >= span.start &&
         track->copied().end >= span.end;
}

bool Copier::has_stopped(const std::string& topic) const {
  const auto found = topics_.find(topic);
  return found != topics_.end() && found->second.has_stopped;
}

int64_t Copier::stopped_topics() const {
  return std::ranges::count_if(topics_, [](const auto& entry) { return entry.second.has_stopped; });
}

std::optional<int64_t> Copier::behind() const {
  int64_t total = 0;
  for (const auto& [name, topic] : topics_) {
    for (const auto& partition : topic.partitions) {
      const std::optional<int64_t> behind = partition->track.behind();
      if (!behind) return std::nullopt;
      total += *behind;
    }
  }
  return total;
}

io::Task<> Copier::run() {
  for (io::Instant next_search = session_.now();;) {
    co_await changed_.wait(kTick);
    Plan next;
    for (const auto& [name, topic] : topics_) plan(topic, next);
    for (auto& [broker, tickets] : next.writes) tasks_.spawn(visit_target(broker, std::move(tickets)));
    for (auto& [broker, tickets] : next.reads) tasks_.spawn(visit_source(broker, std::move(tickets)));
    if (!next.misses_leader || session_.now() < next_search) continue;
    next_search = session_.now() + kLeaderSearchPause;
    if (!next.leaderless.empty()) session_.setback({Kind::unreachable, next.leaderless});
    for (const Site* site : {&session_.source, &session_.target}) {
      if (site->cluster.trouble()) session_.setback(site->blame(*site->cluster.trouble()).error());
      site->cluster.refresh_soon();
    }
  }
}

void Copier::plan(const Topic& topic, Plan& plan) {
  const Pair& pair = *topic.pair;
  const auto original = session_.source.cluster.find(pair.name);
  const auto copy = session_.target.cluster.find(pair.name);
  const io::Instant now = session_.now();
  for (const std::shared_ptr<Partition>& partition : topic.partitions) {
    Track& track = partition->track;
    const auto from = leader_in(original.get(), pair.source_id, partition->index);
    const auto to = leader_in(copy.get(), pair.target_id, partition->index);
    plan.misses_leader |= !from || !to;
    const bool source_is_offline = !from && is_offline(original.get(), pair.source_id, partition->index);
    const bool target_is_offline = !to && is_offline(copy.get(), pair.target_id, partition->index);
    if (plan.leaderless.empty() && (source_is_offline || target_is_offline)) {
      plan.leaderless = fmt::format("{}: {} has no leader", source_is_offline ? "source" : "target",
                                    client::subject(partition->name()));
    }
    // What cannot be stored must not hold up the partitions that were fetched with it.
    if (!to && track.oldest() != nullptr && !partition->at_target) track.doubt();
    if (!to || now < partition->rests_until) continue;
    const bool has_work = track.step() != Step::copy || track.oldest() != nullptr;
    if (has_work && !partition->at_target && !targets_[to->leader].is_busy)
      plan.writes[to->leader].push_back({partition, track.version(), to->epoch});
    if (!from || track.step() != Step::copy || partition->at_source || held_bytes_ >= kMostHeld) continue;
    if (const Broker& source = sources_[from->leader]; !source.is_busy && source.frames < kFramesAhead)
      plan.reads[from->leader].push_back({partition, track.version(), from->epoch});
  }
}

io::Task<> Copier::visit_source(BrokerId broker, Tickets tickets) {
  // Only the first partition with records is sure to get a whole batch.
  std::ranges::sort(tickets, {}, [](const Ticket& ticket) {
    return std::tie(ticket.partition->fetched_turn, ticket.partition->pair->name, ticket.partition->index);
  });
  sources_[broker].is_busy = true;
  for (const Ticket& ticket : tickets) ticket.partition->at_source = true;
  const Outcome<> outcome = co_await read(broker, tickets);
  for (const Ticket& ticket : tickets) {
    ticket.partition->at_source = false;
    if (!outcome) rest(*ticket.partition);
  }
  if (!outcome) {
    session_.setback(session_.source.blame(outcome.error()).error());
    session_.source.cluster.doubt(broker);
  }
  sources_[broker].is_busy = false;
  changed_.notify();
}

io::Task<Outcome<>> Copier::read(BrokerId broker, const Tickets& tickets) {
  Cluster& cluster = session_.source.cluster;
  const auto channel = co_await cluster.channel(broker, client::Lane::data);
  if (!channel) co_return failure(channel.error());
  const size_t share = kFetchedAtOnce / std::max<size_t>(cluster.brokers().size(), 1);
  FetchRequest request{.max_wait_ms = static_cast<int32_t>(kFetchWait.count()),
                       .min_bytes = kFetchMinBytes,
                       .max_bytes = static_cast<int32_t>(std::min(share, kLargestRequest))};
  client::Versions versions;
  for (const auto& [partition, version, leader_epoch] : tickets) {
    // The epochs alone would not show a broker that has come back from a backup, and uses them again.
    const bool is_new_channel = std::exchange(partition->read_from, *channel).lock() != *channel;
    if (is_new_channel && partition->track.is_anchored()) partition->track.doubt();
    if (partition->track.version() != version) continue;
    const Pair& pair = *partition->pair;
    if (!pair.source_id.valid()) versions.max = kFirstFetchWithIds - 1;
    add_to(request, pair.name, pair.source_id,
           {.partition = partition->index,
            .current_leader_epoch = leader_epoch.value,
            .fetch_offset = partition->track.fetch_offset(),
            .last_fetched_epoch = partition->track.last_epoch().value,
            .partition_max_bytes = kMostFromPartition});
  }
  if (request.topics.empty()) co_return Outcome<>();
  const auto reply = co_await (*channel)->call(request, versions, kFetchWait);
  if (!reply) co_return failure(reply.error());
  if (reply->body.error_code != ErrorCode::none)
    co_return failure(client::refusal(reply->body.error_code, client::subject(broker)));

  const auto claim = std::make_shared<Claim>(held_bytes_, sources_[broker], reply->frame.size());
  const FetchIndex answers(reply->body);
  Tickets out_of_range;
  for (const Ticket& ticket : tickets) {
    Partition& partition = *ticket.partition;
    const Fetched* answer = answers.find(partition.pair->name, partition.pair->source_id, partition.index);
    if (answer == nullptr || !ticket.is_valid()) continue;
    if (answer->error_code == ErrorCode::offset_out_of_range) {
      out_of_range.push_back(ticket);
    } else {
      take(partition, *answer, reply->frame, claim);
    }
  }
  if (out_of_range.empty()) co_return Outcome<>();
  co_return co_await find_starts(**channel, out_of_range);
}

void Copier::take(Partition& partition, const Fetched& answer, const SharedBytes& frame,
                  const std::shared_ptr<Claim>& claim) {
  Track& track = partition.track;
  if (answer.error_code != ErrorCode::none) return stumble(partition, session_.source, answer.error_code);
  if (answer.diverging_epoch.end_offset >= 0)
    return stop(partition, truncation(track.fetch_offset()).error().what());
  const Outcome<bool> taken =
      track.take(frame.slice(std::get<ByteView>(answer.records)),
                 {answer.log_start_offset, answer.high_watermark}, partition.pair->compacts, claim);
  if (!taken) return stop(partition, taken.error().what());
  if (*taken) partition.fetched_turn = ++turn_;
  if (track.behind() == 0) partition.failures = 0;
}

// Kafka does not say with that error on which side of the log the offset lies.
io::Task<Outcome<>> Copier::find_starts(Channel& leader, const Tickets& tickets) {
  std::map<TopicPartition, const Ticket*> asked;
  for (const Ticket& ticket : tickets) asked[ticket.partition->name()] = &ticket;
  protocol::ListOffsetsRequest request{.replica_id = -1};
  for (const auto& [name, ticket] : asked) {
    client::entry_for(request.topics, name.topic)
        .partitions.push_back({name.partition, ticket->leader_epoch.value, kBeginning});
  }
  const auto reply = co_await leader.call(request, {.min = 2, .max = 9});
  if (!reply) co_return failure(reply.error());
  for (const auto& topic : reply->body.topics) {
    for (const auto& answer : topic.partitions) {
      const auto ticket = asked.extract({topic.name, answer.partition_index});
      if (!ticket || !ticket.mapped()->is_valid()) continue;
      Partition& partition = *ticket.mapped()->partition;
      if (answer.error_code != ErrorCode::none) {
        stumble(partition, session_.source, answer.error_code);
      } else if (const Outcome<int64_t> lost = partition.track.skip_to(answer.offset); !lost) {
        stop(partition, lost.error().what());
      } else if (*lost > 0) {
        session_.observer.note(fmt::format("{}: the source deleted offsets {} to {} before they were copied",
                                           client::subject(ticket.key()), answer.offset - *lost,
                                           answer.offset - 1));
      }
    }
  }
  co_return Outcome<>();
}

io::Task<> Copier::visit_target(BrokerId broker, Tickets tickets) {
  std::ranges::sort(tickets, {}, [](const Ticket& ticket) { return ticket.partition->stored_turn; });
  targets_[broker].is_busy = true;
  for (const Ticket& ticket : tickets) ticket.partition->at_target = true;
  const auto channel = co_await session_.target.cluster.channel(broker, client::Lane::data);
  Outcome<> outcome = channel ? co_await read_anchors(**channel, tickets) : failure(channel.error());
  if (outcome) outcome = co_await store(**channel, tickets);
  for (const Ticket& ticket : tickets) {
    ticket.partition->at_target = false;
    if (outcome) continue;
    ticket.partition->track.doubt();
    rest(*ticket.partition);
  }
  if (!outcome) {
    session_.setback(session_.target.blame(outcome.error()).error());
    session_.target.cluster.doubt(broker);
  }
  targets_[broker].is_busy = false;
  changed_.notify();
}

io::Task<Outcome<>> Copier::read_anchors(Channel& leader, const Tickets& tickets) {
  FetchRequest request{.max_bytes = kLargestRequest};
  Tickets asked;
  for (const Ticket& ticket : tickets) {
    const Partition& partition = *ticket.partition;
    if (!ticket.is_valid() || partition.track.step() != Step::anchor) continue;
    asked.push_back(ticket);
    add_to(request, partition.pair->name, partition.pair->target_id,
           {.partition = partition.index,
            .fetch_offset = partition.track.copied().end - 1,
            .partition_max_bytes = kMostFromPartition});
  }
  if (asked.empty()) co_return Outcome<>();
  const auto reply = co_await leader.call(request);
  if (!reply) co_return failure(reply.error());
  const FetchIndex answers(reply->body);
  for (const Ticket& ticket : asked) {
    Partition& partition = *ticket.partition;
    if (!ticket.is_valid()) continue;
    const Fetched* answer = answers.find(partition.pair->name, partition.pair->target_id, partition.index);
    ErrorCode code = answer == nullptr ? ErrorCode::offset_not_available : answer->error_code;
    if (code == ErrorCode::none && answer->high_watermark < partition.track.copied().end)
      code = ErrorCode::offset_not_available;
    if (code != ErrorCode::none) {
      partition.track.doubt();
      stumble(partition, session_.target, code);
    } else if (const auto last = records::BatchView::parse_header(std::get<ByteView>(answer->records))) {
      partition.track.ends_with(*last);
    }
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> Copier::store(Channel& leader, const Tickets& tickets) {
  protocol::ImportBatchesRequest request{.timeout_ms = static_cast<int32_t>(kStoreWait.count())};
  Tickets asked;
  size_t size = 0;
  for (const Ticket& ticket : tickets) {
    Partition& partition = *ticket.partition;
    const Chunk* chunk = partition.track.oldest();
    if (!ticket.is_valid() || (chunk == nullptr && partition.track.step() != Step::probe)) continue;
    if (chunk != nullptr && size > 0 && size + chunk->batches.size() > kLargestRequest) continue;
    asked.push_back(ticket);
    request.partitions.push_back({.topic_id = partition.pair->target_id, .partition = partition.index});
    if (chunk == nullptr) continue;
    auto& entry = request.partitions.back();
    entry.expected_end = chunk->expected_end;
    entry.start_offset = chunk->after.start;
    entry.end_offset = chunk->after.end;
    entry.batches = chunk->batches;
    size += chunk->batches.size();
    partition.stored_turn = ++turn_;
  }
  if (asked.empty()) co_return Outcome<>();
  const auto reply = co_await leader.call(request, {}, kStoreWait);
  if (!reply) co_return failure(reply.error());
  if (reply->body.partitions.size() != asked.size())
    co_return failure(Kind::refused, "a broker's answer left out some partitions");

  std::map<std::string, Order> raises;
  for (size_t index = 0; index < asked.size(); ++index) {
    if (asked[index].is_valid()) settle(*asked[index].partition, reply->body.partitions[index], raises);
  }
  std::vector<Order> orders;
  orders.reserve(raises.size());
  for (auto& [name, order] : raises) orders.push_back(std::move(order));
  const auto raised = co_await steer(session_.target, Action::raise, std::move(orders));
  if (!raised) co_return failure(raised.error());
  for (const Import& answer : *raised) {
    const auto topic = topics_.find(answer.name);
    if (answer.error_code == ErrorCode::none || topic == topics_.end() || topic->second.has_stopped) continue;
    const std::shared_ptr<Partition> first = topic->second.partitions.front();
    stumble(*first, session_.target, answer.error_code, answer.error_message);
  }
  co_return Outcome<>();
}

void Copier::settle(Partition& partition, const protocol::ImportBatchesResponse::Partition& answer,
                    std::map<std::string, Order>& raises) {
  Track& track = partition.track;
  const Chunk* chunk = track.oldest();
  const Span copy{answer.start_offset, answer.end_offset};
  const ErrorCode code = answer.error_code;
  if (code == ErrorCode::none && chunk != nullptr) {
    session_.status.records += chunk->records;
    session_.status.bytes += static_cast<int64_t>(chunk->batches.size());
    partition.failures = 0;
    track.stored(copy);
  } else if (code == ErrorCode::none || code == ErrorCode::out_of_order_sequence_number) {
    track.stands_at(copy);
  } else if (code == ErrorCode::unknown_leader_epoch && chunk != nullptr) {
    const Pair& pair = *partition.pair;
    Order& order =
        raises.try_emplace(pair.name, Order{.name = pair.name, .source = pair.origin}).first->second;
    order.leader_epoch = std::max({order.leader_epoch, pair.leader_epoch, chunk->highest_epoch.value});
    order.producer_id = std::max(order.producer_id, chunk->highest_producer.value);
    rest(partition);
  } else if (code == ErrorCode::corrupt_message) {
    stop(partition, "the source sent a damaged batch: " + answer.error_message.value_or(""));
  } else {
    track.doubt();
    stumble(partition, session_.target, code, answer.error_message);
  }
}

void Copier::rest(Partition& partition) {
  partition.rests_until =
      session_.now() + client::backoff(session_.target.cluster.context(), ++partition.failures);
}

void Copier::stumble(Partition& partition, const Site& site, ErrorCode code,
                     const std::optional<std::string>& message) {
  if (is_lasting(code))
    return stop(partition, client::refusal(code, fmt::format("the {} refuses", site.name), message).what());
  const ClientError cause = client::refusal(code, client::subject(partition.name()), message);
  session_.setback(site.blame({Kind::unreachable, cause.what(), cause.broker_code()}).error());
  site.cluster.refresh_soon();
  rest(partition);
}

// The whole topic stops, since only a whole topic can be copied afresh.
void Copier::stop(Partition& partition, std::string_view why) {
  session_.problem(fmt::format("{} cannot be copied: {}", client::subject(partition.name()), why));
  Topic& topic = topics_.at(partition.pair->name);
  topic.has_stopped = true;
  drop(topic);
}

void Copier::drop(Topic& topic) {
  for (const std::shared_ptr<Partition>& partition : topic.partitions) {
    partition->is_dropped = true;
    partition->track.doubt();
  }
  topic.partitions.clear();
}

}  // namespace millrace::migrate
