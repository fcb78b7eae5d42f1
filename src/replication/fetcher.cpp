#include "replication/fetcher.h"

#include <algorithm>

#include "base/log.h"
#include "protocol/log_start.h"

namespace millrace::replication {
namespace {

using protocol::ErrorCode;
using protocol::FetchRequest;

constexpr int16_t kFetchVersion = 18;
constexpr io::Millis kConnectTimeout{2000};
constexpr io::Millis kReplyTimeout{10'000};

// The first failures are usually a leader that has yet to hear of its election.
constexpr io::Millis kShortestRest{10};
constexpr io::Millis kLongestRest{500};
constexpr int kFailuresWorthAWarning = 16;

io::Duration rest_after(int failures) {
  return std::min(kLongestRest, kShortestRest * (1 << std::min(failures, 10)));
}

template <typename Topic>
Topic& topic_in(std::vector<Topic>& topics, const TopicId& id) {
  if (topics.empty() || topics.back().topic_id != id) topics.push_back({.topic_id = id});
  return topics.back();
}

}  // namespace

Fetcher::Fetcher(io::Runtime& runtime, const config::BrokerConfig& config, const controller::LeaderLink& link,
                 Throttles& throttles, BrokerId leader)
    : runtime_(runtime), config_(config), link_(link), throttles_(throttles), leader_(leader) {}

void Fetcher::set_address(std::optional<io::Address> address) {
  if (address == address_) return;
  address_ = std::move(address);
  restart_soon();
}

void Fetcher::follow(const std::shared_ptr<Partition>& partition) {
  Followed& followed = followed_[partition->id()];
  if (followed.partition == partition && followed.epoch == partition->leader_epoch()) return;
  followed = {partition, partition->leader_epoch()};
  restart_soon();
}

void Fetcher::unfollow(const PartitionId& id) {
  if (followed_.erase(id) > 0) restart_soon();
}

// A new connection is the one way to cut a long poll short, and a new leader should not have to wait it out.
void Fetcher::restart_soon() {
  if (!restart_timer_.pending()) restart_timer_.start(io::Millis(1), [this] { restart(); });
}

void Fetcher::restart() {
  scope_.cancel();
  if (address_) scope_.spawn(run());
}

io::Task<> Fetcher::run() {
  const std::string client_id = fmt::format("replica-{}", config_.node_id);
  for (int failures = 0;; ++failures) {
    session_id_ = session_epoch_ = 0;
    chores_.clear();
    out_of_range_.clear();
    auto connection =
        co_await client::Connection::open(runtime_.network, *address_, client_id, kConnectTimeout);
    Result<> outcome = connection ? Result<>() : fail(connection.error());
    while (outcome) {
      outcome = co_await fetch_once(**connection);
      if (outcome) failures = 0;
    }
    if (failures == kFailuresWorthAWarning)
      log::warn("cannot follow broker {}: {}", leader_, outcome.error().message);
    co_await io::sleep(rest_after(failures));
    if (!address_) co_return;
  }
}

io::Task<Result<>> Fetcher::fetch_once(client::Connection& connection) {
  co_await sync_before_reporting();
  const FetchRequest request = next_request();
  if (request.session_epoch == 0 && request.topics.empty()) {
    co_await io::sleep(io::Millis(request.max_wait_ms));
    co_return Result<>();
  }
  const auto reply = co_await connection.call(request, kFetchVersion, kReplyTimeout);
  if (!reply) co_return fail(reply.error());
  if (reply->body.error_code != ErrorCode::none)
    co_return fail(Errc::not_leader, "it answered {}", name(reply->body.error_code));
  session_id_ = reply->body.session_id;
  session_epoch_ = session_id_ == 0 ? 0 : session_epoch_ % INT32_MAX + 1;

  for (const auto& topic : reply->body.responses) {
    for (const auto& partition : topic.partitions) {
      const PartitionId id{topic.topic_id, partition.partition_index};
      Followed* followed = awaiting(id);
      const auto* records = std::get_if<ByteView>(&partition.records);
      if (followed != nullptr && records != nullptr && !records->empty()) {
        if (auto turn = followed->partition->log().wait_for_descriptor()) {
          co_await *turn;
          followed = awaiting(id);
        }
      }
      if (followed != nullptr && followed->partition->log().is_paused()) {
        co_await await_writable(id);
        followed = awaiting(id);
      }
      if (followed != nullptr) receive(*followed, partition, reply->frame);
    }
  }
  Result<> restarted;
  if (!out_of_range_.empty()) restarted = co_await restart_logs(connection);
  co_await finish_chores();
  co_return restarted;
}

io::Task<> Fetcher::await_writable(PartitionId id) {
  const auto found = followed_.find(id);
  const std::shared_ptr<Partition> partition = found != followed_.end() ? found->second.partition : nullptr;
  while (partition && partition->log().is_paused()) co_await partition->log().resumed();
}

// A fetch tells the leader that all before its offset is stored here, as safely as the topic demands.
io::Task<> Fetcher::sync_before_reporting() {
  for (auto& [id, followed] : followed_) {
    if (auto sync = followed.partition->sync_if_wanted()) chores_.push_back({id, std::move(*sync)});
  }
  if (!chores_.empty()) co_await finish_chores();
}

FetchRequest Fetcher::next_request() {
  FetchRequest request{.replica_state = {config_.node_id.value, link_.broker_epoch().value},
                       .min_bytes = 1,
                       .max_bytes = config_.replica_fetch_response_max_bytes,
                       .session_id = session_id_,
                       .session_epoch = session_epoch_};
  const io::Instant now = runtime_.clock.now();
  io::Duration wait = io::Millis(std::max(config_.replica_fetch_wait_max_ms, 1));
  for (auto& [id, followed] : followed_) {
    if (session_epoch_ == 0) followed.asked.reset();
    Partition& partition = *followed.partition;
    // A repair may be left from an earlier connection, and the partition may have come since the syncs began.
    const bool busy = partition.repairing() || partition.sync_if_wanted();
    if (busy) followed.resting_until = std::max(followed.resting_until, now + kShortestRest);
    io::Duration rest = followed.resting_until > now ? followed.resting_until - now : io::Duration();
    if (throttles_.any()) rest = std::max(rest, throttles_.wait_to_fetch(id, followed.is_level));
    if (rest > io::Duration()) wait = std::min(wait, rest);
    if (rest > io::Duration() || partition.log().failure() != nullptr) {
      if (followed.asked) topic_in(request.forgotten_topics_data, id.topic).partitions.push_back(id.index);
      followed.asked.reset();
    } else if (const FetchRequest::Partition position = position_of(followed); position != followed.asked) {
      followed.asked = topic_in(request.topics, id.topic).partitions.emplace_back(position);
    }
  }
  request.max_wait_ms = static_cast<int32_t>(std::chrono::ceil<io::Millis>(wait).count());
  return request;
}

FetchRequest::Partition Fetcher::position_of(const Followed& followed) const {
  Partition& partition = *followed.partition;
  FetchRequest::Partition position{.partition = partition.id().index,
                                   .current_leader_epoch = followed.epoch.value,
                                   .fetch_offset = partition.end_offset().value,
                                   .last_fetched_epoch = partition.log().last_batch_epoch().value,
                                   .log_start_offset = partition.start_offset().value,
                                   .partition_max_bytes = config_.replica_fetch_max_bytes};
  // This asks to hear of each commit at once, which doubles the fetches; only readers of a follower need it.
  if (config_.rack_aware_reads) position.high_watermark = partition.high_watermark().value;
  return position;
}

// Null unless the partition is still exactly as it was when it was asked about.
Fetcher::Followed* Fetcher::awaiting(const PartitionId& id) {
  const auto found = followed_.find(id);
  if (found == followed_.end() || !found->second.asked) return nullptr;
  const Partition& partition = *found->second.partition;
  const FetchRequest::Partition& asked = *found->second.asked;
  const bool current =
      partition.check_replica(LeaderEpoch(asked.current_leader_epoch)) && partition.leader() == leader_;
  return current && partition.end_offset().value == asked.fetch_offset ? &found->second : nullptr;
}

void Fetcher::receive(Followed& followed, const protocol::FetchResponse::Partition& reply,
                      const SharedBytes& frame) {
  Partition& partition = *followed.partition;
  if (reply.error_code == ErrorCode::offset_out_of_range) return out_of_range_.push_back(partition.id());
  if (reply.error_code != ErrorCode::none) {
    return rest(followed, {Errc::not_leader, fmt::format("it answered {}", name(reply.error_code))});
  }
  if (reply.diverging_epoch.end_offset >= 0) {
    const Offset end = partition.end_of_common_prefix(
        {LeaderEpoch(reply.diverging_epoch.epoch), Offset(reply.diverging_epoch.end_offset)});
    if (end < partition.start_offset()) return out_of_range_.push_back(partition.id());
    if (end >= partition.end_offset())
      return rest(followed, {Errc::malformed, "it reports a fork past this log's end"});
    return chores_.push_back({partition.id(), partition.truncate(end)});
  }
  const SharedBytes batches = frame.slice(std::get<ByteView>(reply.records));
  const Offset from = partition.end_offset();
  const Offset committed(reply.high_watermark);
  const Result<> stored = partition.replicate(batches, committed, Offset(reply.log_start_offset));
  followed.is_level = partition.end_offset() >= committed;
  if (throttles_.any() && !batches.empty())
    throttles_.note_fetched(partition.id(), {batches.size(), from, partition.end_offset(), committed});
  if (!stored) return rest(followed, stored.error());
  followed.failures = 0;
}

// These logs share no offset with the leader's. They start again where it does, with what it remembers of the
// producers before that.
io::Task<Result<>> Fetcher::restart_logs(client::Connection& connection) {
  for (const PartitionId& id : std::exchange(out_of_range_, {})) {
    const Followed* before = awaiting(id);
    if (before == nullptr) continue;
    const protocol::LogStartRequest request{id.topic, id.index, before->epoch.value};
    auto reply = co_await connection.call(request, 0, kReplyTimeout);
    if (!reply) co_return fail(reply.error());
    co_await await_writable(id);
    Followed* followed = awaiting(id);
    if (followed == nullptr) continue;
    if (reply->body.error_code != ErrorCode::none) {
      rest(*followed, {Errc::not_leader, fmt::format("it answered {}", name(reply->body.error_code))});
    } else {
      chores_.push_back({id, followed->partition->restart_at(Offset(reply->body.start_offset),
                                                             std::move(reply->body.state))});
    }
  }
  co_return Result<>();
}

io::Task<> Fetcher::finish_chores() {
  for (const Chore& chore : std::exchange(chores_, {})) {
    const Result<> done = co_await chore.done;
    if (const auto found = followed_.find(chore.id); !done && found != followed_.end())
      rest(found->second, done.error());
  }
}

void Fetcher::rest(Followed& followed, const Error& why) {
  followed.resting_until = runtime_.clock.now() + rest_after(followed.failures);
  const bool stopped = followed.partition->log().failure() != nullptr;
  if (++followed.failures == kFailuresWorthAWarning || stopped) {
    log::warn("{} cannot follow broker {}: {}", followed.partition->name(), leader_, why.message);
  }
}

}  // namespace millrace::replication
