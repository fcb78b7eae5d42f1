#include "broker/lag.h"

#include <algorithm>

#include "base/log.h"
#include "client/connection.h"
#include "coordinators/next_turn.h"
#include "io/signal.h"
#include "records/batch.h"

namespace millrace::broker {
namespace {

using replication::Partition;
using replication::Replicas;

constexpr io::Millis kTimeForReads{500};
constexpr io::Millis kTimeForLeaders{1500};
// Then the loop's other work has a turn.
constexpr size_t kReadsPerTurn = 64;
constexpr int kMostBatchesPassed = 16;

using Header = std::array<uint8_t, records::kBatchHeaderSize>;

PartitionId partition_of(const Position& position) { return {position.topic_id, position.partition}; }

bool copy_first_header(const io::Payload& batches, Header& header) {
  if (io::size_of(batches) < header.size()) return false;
  if (const auto* range = std::get_if<io::FileRange>(&batches))
    return range->file->read_cached_at(range->position, header) == header.size();
  std::ranges::copy(std::get<SharedBytes>(batches).view().first(header.size()), header.begin());
  return true;
}

// Inside a batch the time of its newest record stands in, so that nothing need be decompressed.
int64_t time_at(records::BatchView batch, Offset offset) {
  const bool is_first = offset <= batch.base_offset() && !batch.has_delete_horizon() &&
                        batch.timestamp_type() == records::TimestampType::create_time;
  return std::max(is_first ? batch.base_timestamp() : batch.max_timestamp(), records::kNoTimestamp);
}

// Markers are passed over: a consumer that has read everything may well have committed a marker's offset.
io::Task<std::optional<int64_t>> time_of_next_record(Replicas& replicas, Position position) {
  Offset offset(position.offset);
  for (int passed = 0; passed < kMostBatchesPassed; ++passed) {
    const Result<Partition*> found = replicas.find(partition_of(position));
    if (!found) break;
    Partition& partition = **found;
    offset = std::max(offset, partition.start_offset());
    if (offset >= partition.high_watermark()) co_return records::kNoTimestamp;
    Result<std::optional<storage::Fetched>> read =
        partition.try_read(offset, records::kBatchHeaderSize, true);
    if (read && !*read) read = co_await partition.read(offset, records::kBatchHeaderSize, true);
    if (!read) break;
    if (io::size_of((*read)->batches) == 0) co_return records::kNoTimestamp;
    Header header;
    if (!copy_first_header((*read)->batches, header)) break;
    const records::BatchView batch(header);
    if (!batch.is_control() && batch.record_count() > 0) co_return time_at(batch, offset);
    offset = batch.next_offset();
  }
  co_return std::nullopt;
}

// One at a time, so that it never holds more than one of the pool's threads.
io::Task<> read_times(Replicas& replicas, const std::vector<Position>& positions,
                      std::vector<Backlog>& backlogs, bool& finished, io::Signal& signal) {
  size_t reads = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    if (backlogs[i].high_watermark < 0 || backlogs[i].timed) continue;
    if (++reads % kReadsPerTurn == 0) co_await coordinators::next_turn();
    const std::optional<int64_t> time = co_await time_of_next_record(replicas, positions[i]);
    backlogs[i].timed = time.has_value();
    backlogs[i].timestamp = time.value_or(records::kNoTimestamp);
  }
  finished = true;
  signal.notify();
}

io::Task<std::vector<Backlog>> measure_on_loop(Replicas& replicas, std::vector<Position> positions) {
  std::vector<Backlog> backlogs(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    const Position& position = positions[i];
    const Result<Partition*> found = replicas.find(partition_of(position));
    if (!found || !(*found)->check_high_watermark_is_current()) continue;
    Backlog& backlog = backlogs[i] = {(*found)->high_watermark().value};
    if (position.offset >= backlog.high_watermark) {
      backlog.timed = true;
    } else if (position.timestamp >= 0 && position.offset >= (*found)->start_offset().value) {
      backlog.timed = true;
      backlog.timestamp = position.timestamp;
    }
  }
  bool finished = false;
  io::Signal signal;
  io::Scope reading;
  reading.spawn(read_times(replicas, positions, backlogs, finished, signal));
  if (!finished) co_await signal.wait(kTimeForReads);
  co_return backlogs;
}

void add(Lag& lag, const Position& position, const Backlog& backlog, int64_t now_ms) {
  if (backlog.high_watermark < 0) return;
  --lag.unanswered;
  lag.records =
      records::wrapping_add(lag.records, std::max<int64_t>(backlog.high_watermark - position.offset, 0));
  if (!backlog.timed) return;
  --lag.untimed;
  if (backlog.timestamp >= 0) lag.age_ms = std::max(lag.age_ms, now_ms - backlog.timestamp);
}

}  // namespace

io::Task<std::vector<Backlog>> measure_backlogs(const Node& node, std::vector<Position> positions) {
  const size_t loops = node.replicas.size();
  std::vector<std::vector<Position>> shares(loops);
  for (const Position& position : positions)
    shares[replication::loop_index_of(partition_of(position), loops)].push_back(position);
  std::vector<io::Future<std::vector<Backlog>>> started;
  started.reserve(loops);
  for (Replicas* replicas : node.replicas) {
    started.push_back(io::ask<std::vector<Backlog>>(
        replicas->loop(), [replicas, share = std::move(shares[started.size()])](auto promise) mutable {
          replicas->scope().spawn(measure_on_loop(*replicas, std::move(share)), std::move(promise));
        }));
  }
  std::vector<std::vector<Backlog>> answers;
  answers.reserve(loops);
  for (const auto& future : started) answers.push_back(co_await future);
  std::vector<Backlog> backlogs;
  backlogs.reserve(positions.size());
  std::vector<size_t> taken(loops);
  for (const Position& position : positions) {
    const size_t loop = replication::loop_index_of(partition_of(position), loops);
    backlogs.push_back(answers[loop][taken[loop]++]);
  }
  co_return backlogs;
}

// All that one leader is asked.
struct LagMeter::Question {
  std::vector<Position> positions;
  std::vector<size_t> askers;     // For each position, the index of its subscription.
  std::vector<Backlog> backlogs;  // Empty if the leader did not answer.
  io::Promise<io::Done> done;
};

LagMeter::LagMeter(const Node& node) : node_(node) {}

LagMeter::~LagMeter() = default;

io::Task<std::vector<Lag>> LagMeter::measure(metadata::ImagePtr image,
                                             std::vector<Subscription> subscriptions) {
  std::vector<Lag> lags;
  lags.reserve(subscriptions.size());
  std::map<BrokerId, Question> questions;
  for (Subscription& subscription : subscriptions) {
    for (Position position : subscription.positions) {
      const metadata::Topic* topic = image->find_topic(position.topic_id);
      const metadata::Partition* state =
          topic != nullptr ? topic->find_partition(position.partition) : nullptr;
      if (state == nullptr || !image->is_live(state->leader)) continue;
      const auto known = timestamps_.find({partition_of(position), position.offset});
      if (known != timestamps_.end()) position.timestamp = known->second;
      Question& question = questions[state->leader];
      question.positions.push_back(position);
      question.askers.push_back(lags.size());
    }
    const size_t count = subscription.positions.size();
    lags.push_back({std::move(subscription.group), std::move(subscription.topic), subscription.has_members, 0,
                    0, count, count, count});
  }
  std::erase_if(idle_, [&](const auto& entry) { return !questions.contains(entry.first); });
  co_await ask_all(image, questions);

  const int64_t now_ms = node_.runtime.clock.wall_ms();
  Timestamps timestamps;
  for (const auto& [leader, question] : questions) {
    for (size_t i = 0; i < question.backlogs.size(); ++i) {
      const Position& position = question.positions[i];
      const Backlog& backlog = question.backlogs[i];
      add(lags[question.askers[i]], position, backlog, now_ms);
      if (backlog.timestamp >= 0) timestamps[{partition_of(position), position.offset}] = backlog.timestamp;
    }
  }
  timestamps_ = std::move(timestamps);
  co_return lags;
}

io::Task<> LagMeter::ask_all(metadata::ImagePtr image, std::map<BrokerId, Question>& questions) {
  const io::Clock& clock = node_.runtime.clock;
  const io::Instant deadline = clock.now() + kTimeForLeaders;
  std::vector<io::Future<io::Done>> answers;
  answers.reserve(questions.size());
  io::Scope asking;
  for (auto& [leader, question] : questions) {
    answers.push_back(question.done.future());
    asking.spawn(ask(*image->find_broker(leader), question));
  }
  for (const auto& answer : answers) {
    if (!co_await io::within(std::max(deadline - clock.now(), io::Duration()), answer)) break;
  }
}

io::Task<> LagMeter::ask(const metadata::Broker& leader, Question& question) {
  if (leader.id == node_.config.node_id) {
    question.backlogs = co_await measure_backlogs(node_, question.positions);
  } else {
    question.backlogs = co_await ask_peer(leader, question.positions);
  }
  if (question.backlogs.size() != question.positions.size()) question.backlogs.clear();
  question.done.set({});
}

// The connection is kept only if it answers, so nothing piles up behind a peer that hangs.
io::Task<std::vector<Backlog>> LagMeter::ask_peer(const metadata::Broker& peer,
                                                  std::vector<Position> positions) {
  std::unique_ptr<client::Connection> connection = std::move(idle_[peer.id]);
  if (!connection || !connection->is_open()) {
    const metadata::Endpoint* endpoint = peer.find_endpoint(node_.config.inter_broker_listener_name);
    if (endpoint == nullptr) co_return std::vector<Backlog>();
    auto opened =
        co_await client::Connection::open(node_.runtime.network, {endpoint->host, endpoint->port},
                                          fmt::format("lag-{}", node_.config.node_id), kTimeForLeaders);
    if (!opened) {
      log::debug("broker {} cannot be asked about lag: {}", peer.id, opened.error().message);
      co_return std::vector<Backlog>();
    }
    connection = std::move(*opened);
  }
  const protocol::MeasureLagRequest request{std::move(positions)};
  auto reply = co_await connection->call(request, 0, kTimeForLeaders);
  if (!reply) {
    log::debug("broker {} does not answer about lag: {}", peer.id, reply.error().message);
    co_return std::vector<Backlog>();
  }
  idle_[peer.id] = std::move(connection);
  co_return std::move(reply->body.backlogs);
}

}  // namespace millrace::broker
