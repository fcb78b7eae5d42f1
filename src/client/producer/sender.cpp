#include "client/producer/sender.h"

#include <algorithm>

namespace millrace::client::producer {
namespace {

// How often to look for overdue batches, and to ask about partitions without a leader.
constexpr io::Millis kSweep(100);
// A connection keeps what it has written until it has written all, so it must run dry now and then.
constexpr size_t kMostBytesWithoutIdling = size_t{32} << 20;

}  // namespace

Sender::Sender(const Config& config, Cluster& cluster, Accumulator& accumulator, Results& results,
               Session& session, io::Signal stir)
    : config_(config),
      context_(cluster.context()),
      cluster_(cluster),
      accumulator_(accumulator),
      results_(results),
      session_(session),
      stir_(std::move(stir)) {
  tasks_.spawn(run());
  tasks_.spawn(follow_metadata());
}

io::Task<> Sender::run() {
  while (true) {
    stirred_ = false;
    const io::Instant next = round(context_.clock.now());
    if (stirred_) {
      co_await io::sleep(io::Duration(0));
    } else if (next == io::Instant::max()) {
      co_await stir_.wait();
    } else {
      co_await stir_.wait(next - context_.clock.now());
    }
  }
}

void Sender::stir() {
  stirred_ = true;
  stir_.notify();
}

io::Task<> Sender::follow_metadata() {
  while (true) {
    co_await cluster_.refreshed().wait();
    accumulator_.learn(cluster_);
    for (const auto& partition : partitions_) {
      if (!partition) continue;
      const BrokerId leader = leader_of(partition->slot.name);
      if (std::exchange(partition->leader, leader) != leader) partition->paused_until = io::Instant::min();
      if (leader.valid() || !partition->active) continue;
      if (const auto cause = lasting_trouble(partition->slot.name)) give_up_all(*partition, *cause);
    }
    stir();
  }
}

// Why the last refresh found no leader, if waiting would not help: a login or an ACL that has been taken
// away.
std::optional<ClientError> Sender::lasting_trouble(const TopicPartition& name) const {
  if (const auto& trouble = cluster_.trouble()) return is_retriable(*trouble) ? std::nullopt : trouble;
  const auto topic = cluster_.find(name.topic);
  if (!topic || topic->error != ErrorCode::topic_authorization_failed) return std::nullopt;
  return refusal(topic->error, topic_subject(name.topic));
}

BrokerId Sender::leader_of(const TopicPartition& name) const {
  const auto topic = cluster_.find(name.topic);
  const auto index = static_cast<size_t>(name.partition);
  return topic && index < topic->partitions.size() ? topic->partitions[index].leader : BrokerId();
}

// Does all that can be done now, and says when to look again.
io::Instant Sender::round(io::Instant now) {
  accumulator_.collect(now, ready_);
  for (Accumulator::Slot* slot : ready_) activate(*slot);
  ready_.clear();

  const bool sweeps = now >= next_sweep_;
  if (sweeps) next_sweep_ = now + kSweep;
  io::Instant next = next_sweep_;
  for (auto place = active_.begin(); place != active_.end();) {
    Partition& partition = **place++;
    if (sweeps || accumulator_.halted()) give_up_overdue(partition, now);
    report_finished(partition);
    if (partition.queue.empty() && !partition.slot_has_more) {
      active_.erase(*std::exchange(partition.active, std::nullopt));
    } else if (!partition.leader.valid()) {
      if (sweeps) cluster_.refresh_soon();
    } else if (now < partition.paused_until) {
      next = std::min(next, partition.paused_until);
    } else if (partition.queue.in_flight() == 0 || partition.last_asked == partition.leader) {
      links_[partition.leader].led.push_back(&partition);
    }
  }
  for (auto& [broker, link] : links_) {
    if (!link.led.empty() && !accumulator_.halted()) serve(broker, link, now);
    link.led.clear();
  }
  return std::min(accumulator_.next_due(), active_.empty() ? io::Instant::max() : next);
}

void Sender::activate(Accumulator::Slot& slot) {
  if (slot.number >= partitions_.size()) partitions_.resize(slot.number + 1);
  std::unique_ptr<Partition>& partition = partitions_[slot.number];
  if (!partition) {
    partition = std::make_unique<Partition>(
        Partition{slot, PartitionQueue(config_.guarantee, config_.retries), leader_of(slot.name)});
  }
  partition->slot_has_more = true;
  if (!partition->active) partition->active = active_.insert(active_.end(), partition.get());
}

bool Sender::take(Partition& partition, io::Instant cutoff) {
  if (!partition.slot_has_more) return false;
  auto [batch, has_more] = accumulator_.take(partition.slot, cutoff);
  partition.slot_has_more = has_more;
  if (!batch) return false;
  partition.queue.push(std::move(batch));
  return true;
}

void Sender::give_up_overdue(Partition& partition, io::Instant now) {
  const std::optional<ClientError>& halted = accumulator_.halted();
  const io::Instant cutoff = now - config_.delivery_timeout;
  while (take(partition, halted ? io::Instant::max() : cutoff)) {
  }
  if (halted) partition.queue.abandon(*halted);
  if (partition.queue.has_opened_by(cutoff)) partition.queue.expire(cutoff, expiry(partition));
}

void Sender::give_up_all(Partition& partition, const ClientError& cause) {
  while (take(partition)) {
  }
  partition.queue.abandon(cause);
}

ClientError Sender::expiry(const Partition& partition) const {
  const TopicPartition& name = partition.slot.name;
  std::optional<ClientError> cause = session_.trouble();
  if (const auto link = links_.find(partition.leader); !cause && link != links_.end()) {
    cause = link->second.trouble;
    if (const auto& channel = link->second.channel; !cause && channel && channel->connection().is_paused())
      cause = failure(Kind::timed_out, "broker {} holds this client to a quota", partition.leader).error();
  }
  if (!cause && !partition.leader.valid()) {
    const auto topic = cluster_.find(name.topic);
    const ErrorCode code =
        topic && topic->error != ErrorCode::none ? topic->error : ErrorCode::leader_not_available;
    cause = cluster_.trouble().value_or(refusal(code, topic_subject(name.topic)));
  }
  if (!cause) cause = partition.queue.trouble();
  const std::string lead =
      fmt::format("no result from {} in {} ms", subject(name), config_.delivery_timeout.count());
  if (!cause)
    return failure(Kind::timed_out, "{}: broker {} has not answered", lead, partition.leader).error();
  const bool keeps_kind = cause->kind() == Kind::unreachable || cause->kind() == Kind::not_found;
  return {keeps_kind ? cause->kind() : Kind::timed_out, log::printable(lead) + ": " + cause->what(),
          cause->broker_code()};
}

void Sender::report_finished(Partition& partition) {
  while (const std::shared_ptr<Batch> batch = partition.queue.pop_finished()) {
    if (batch->fate->error) session_.note_failure(*batch->fate->error);
    results_.report(*batch, partition.slot.name.partition);
  }
}

void Sender::serve(BrokerId broker, Link& link, io::Instant now) {
  if (link.in_flight == 0) {
    link.bytes_since_idle = 0;
    if (!link.dialling && !(link.channel && link.channel->is_open())) tasks_.spawn(dial(broker, link));
  }
  if (!session_.identity()) return;
  while (link.channel && link.channel->is_open() && link.in_flight < config_.max_in_flight &&
         link.bytes_since_idle < kMostBytesWithoutIdling) {
    Flight flight = load(broker, link, now);
    if (flight.empty()) break;
    ++link.in_flight;
    tasks_.spawn(fly(link, std::move(flight)));
  }
  if (!link.unconfirmed.empty() && !link.confirming) tasks_.spawn(confirm(link));
}

io::Task<> Sender::dial(BrokerId broker, Link& link) {
  link.dialling = true;
  auto channel = co_await cluster_.channel(broker, Lane::data);
  if (channel) {
    link = {.channel = std::move(*channel), .led = std::move(link.led)};
  } else {
    link.trouble = channel.error();
    if (!is_retriable(channel.error())) {
      for (Partition* partition : active_) {
        if (partition->leader == broker) give_up_all(*partition, channel.error());
      }
      stir();
    }
    cluster_.doubt(broker);
    co_await io::sleep(backoff(context_, ++link.failures));
    link.dialling = false;
  }
  stir();
}

// The next batch of each partition that has one, as far as they fit in a request.
Sender::Flight Sender::load(BrokerId broker, Link& link, io::Instant now) {
  Flight flight;
  size_t size = 0;
  for (Partition* partition : link.led) {
    PartitionQueue& queue = partition->queue;
    std::shared_ptr<Batch> batch = queue.next(now);
    if (!batch && !(partition->slot_has_more && queue.has_room(now))) continue;
    if (!session_.admits(partition->slot.name)) continue;
    if (!batch && take(*partition)) batch = queue.next(now);
    if (!batch) continue;
    batch->compress(config_.codec);
    if (size > 0 && size + batch->size() > config_.max_request_size) break;
    const std::optional<Identity> identity = identity_for(*partition);
    if (!identity) break;
    size += batch->size();
    queue.launch(*batch, *identity);
    partition->last_asked = broker;
    active_.splice(active_.end(), active_, *partition->active);
    flight.push_back({partition, std::move(batch)});
  }
  // Those that did not fit come first in the next request.
  if (!flight.empty())
    std::ranges::rotate(link.led, std::ranges::find(link.led, flight.back().partition) + 1);
  link.bytes_since_idle += size;
  std::ranges::sort(flight, {}, [](const Cargo& cargo) -> const auto& { return cargo.partition->slot.name; });
  return flight;
}

std::optional<Identity> Sender::identity_for(const Partition& partition) {
  const std::optional<Identity> current = session_.identity();
  if (!current || !partition.queue.has_spoiled(*current)) return current;
  session_.renew();
  return session_.identity();
}

protocol::ProduceRequest Sender::request_for(const Flight& flight) const {
  protocol::ProduceRequest request{.transactional_id = config_.transactional_id,
                                   .acks = config_.acks,
                                   .timeout_ms = static_cast<int32_t>(config_.request_timeout.count())};
  for (const Cargo& cargo : flight) {
    const auto& [topic, index] = cargo.partition->slot.name;
    if (request.topic_data.empty() || request.topic_data.back().name != topic) {
      request.topic_data.push_back({.name = topic});
    }
    request.topic_data.back().partition_data.push_back(
        {index, cargo.batch->seal(config_.guarantee == Guarantee::transactional)});
  }
  return request;
}

io::Task<> Sender::fly(Link& link, Flight flight) {
  const Outcome<int16_t> version =
      link.channel->version<protocol::ProduceRequest>(session_.produce_versions());
  if (!version) co_return land(link, flight, &version.error());
  if (config_.acks == 0) {
    link.channel->connection().send(request_for(flight), *version);
    link.unconfirmed.push_back(std::move(flight));
    co_return;
  }
  auto exchange = link.channel->call(request_for(flight), {*version, *version});
  const auto reply = co_await exchange;
  if (!reply) co_return land(link, flight, &reply.error());
  const auto name_of = [](const Cargo& cargo) {
    const TopicPartition& name = cargo.partition->slot.name;
    return std::pair(std::string_view(name.topic), name.partition);
  };
  for (const auto& topic : reply->body.responses) {
    for (const auto& answer : topic.partition_responses) {
      const std::pair name(std::string_view(topic.name), answer.index);
      const auto cargo = std::ranges::lower_bound(flight, name, {}, name_of);
      if (cargo != flight.end() && name_of(*cargo) == name && !cargo->answered) read_answer(*cargo, answer);
    }
  }
  land(link, flight, nullptr);
}

// A broker does not answer acks=0, but it takes requests in order and hangs up on an error. So the answer to
// any later request shows that it has read them, and that closing the connection can no longer lose them.
io::Task<> Sender::confirm(Link& link) {
  link.confirming = true;
  while (!link.unconfirmed.empty()) {
    std::vector<Flight> flights = std::exchange(link.unconfirmed, {});
    const auto reply = co_await link.channel->call(protocol::ApiVersionsRequest(), {.max = 2});
    for (Flight& flight : flights) {
      for (Cargo& cargo : flight) {
        if (reply) read_answer(cargo, {.base_offset = -1});
      }
      land(link, flight, reply ? nullptr : &reply.error());
    }
  }
  link.confirming = false;
}

// Ends a request. `loss` is why it got no answer.
void Sender::land(Link& link, Flight& flight, const ClientError* loss) {
  for (Cargo& cargo : flight) {
    if (cargo.answered) continue;
    const std::string name = subject(cargo.partition->slot.name);
    refuse(cargo,
           loss != nullptr
               ? ClientError(loss->kind(), log::printable(name) + ": " + loss->what(), loss->broker_code())
               : refusal(ErrorCode::network_exception, name, "its leader's answer left it out"));
  }
  --link.in_flight;
  stir();
}

void Sender::read_answer(Cargo& cargo, const protocol::ProduceResponse::Partition& answer) {
  cargo.answered = true;
  const ErrorCode code = answer.error_code;
  if (code == ErrorCode::none || code == ErrorCode::duplicate_sequence_number) {
    const Fate fate = code == ErrorCode::none ? Fate{answer.base_offset, answer.log_append_time_ms} : Fate();
    return cargo.partition->queue.stored(*cargo.batch, fate, context_.clock.now());
  }
  const std::string name = subject(cargo.partition->slot.name);
  PartitionQueue::Culprits culprits;
  for (const auto& [index, message] : answer.record_errors) {
    culprits.emplace(index, refusal(code, name, message ? message : answer.error_message));
  }
  const ClientError cause = refusal(code, name, answer.error_message);
  // The coordinator has ended the transaction. Aborting it tells whether a successor is the reason.
  const bool has_ended = config_.transactional_id &&
                         (code == ErrorCode::invalid_producer_epoch || code == ErrorCode::invalid_txn_state);
  refuse(cargo, has_ended ? ClientError(Kind::must_abort, cause.what(), cause.broker_code()) : cause,
         culprits);
}

void Sender::refuse(Cargo& cargo, const ClientError& cause, const PartitionQueue::Culprits& culprits) {
  Partition& partition = *cargo.partition;
  if (!partition.queue.refused(*cargo.batch, cause, culprits)) return;
  cluster_.refresh_soon();
  if (partition.leader != partition.last_asked) return;
  partition.paused_until = context_.clock.now() + backoff(context_, partition.queue.failures());
}

}  // namespace millrace::client::producer
