#include "client/consumer/locator.h"

#include "protocol/offset_for_leader_epoch.h"

namespace millrace::client {
namespace {

// A new topic may be unknown to some brokers for a moment.
constexpr io::Millis kTimeToAppear(2000);
constexpr int32_t kNotAReplica = -1;

io::Task<Outcome<Codes>> ask_epoch_ends(Channel& leader, const Led& led, const Positions& positions,
                                        Positions& ends) {
  protocol::OffsetForLeaderEpochRequest request{.replica_id = kNotAReplica};
  for (const auto& [topic, partitions] : led) {
    auto& asked = request.topics.emplace_back(topic).partitions;
    for (const auto& [index, epoch] : partitions) {
      asked.push_back({index, epoch.value, positions.at({topic, index}).epoch.value});
    }
  }
  const auto reply = co_await leader.call(request);
  if (!reply) co_return failure(reply.error());
  Codes codes;
  for (const auto& topic : reply->body.topics) {
    for (const auto& answer : topic.partitions) {
      const TopicPartition name{topic.topic, answer.partition};
      codes[name] = answer.error_code;
      if (answer.error_code == ErrorCode::none)
        ends[name] = {answer.end_offset, LeaderEpoch(answer.leader_epoch)};
    }
  }
  co_return codes;
}

void tell(Feed& feed, Feed::Need need, const Positions& answers) {
  const auto found = answers.find(feed.name());
  const auto answer = found == answers.end() ? std::nullopt : std::optional(found->second);
  if (need == Feed::Need::commit) feed.found_commit(answer);
  if (need == Feed::Need::time) feed.found_offset(answer->offset);
  if (need == Feed::Need::validation) feed.found_epoch_end(answer.value_or(Position()));
}

}  // namespace

std::vector<TopicPartition> Locator::Batch::names() const {
  std::vector<TopicPartition> names;
  names.reserve(tickets.size());
  for (const Feeds::Ticket& ticket : tickets) names.push_back(ticket.feed->name());
  return names;
}

Locator::Locator(Desk& desk) : desk_(desk) {
  tasks_.spawn(watch_cluster());
  tasks_.spawn(run());
}

void Locator::start() {
  if (!std::exchange(active_, true)) desk_.changed.notify();
}

io::Task<> Locator::watch_cluster() {
  for (int tries = 0;; tries = lacks_leader_ ? tries + 1 : 0) {
    const auto pause = lacks_leader_ ? std::optional(backoff(desk_.context, tries)) : std::nullopt;
    if (!co_await desk_.cluster.refreshed().wait(pause)) {
      desk_.cluster.refresh_soon();
      continue;
    }
    if (!desk_.cluster.trouble()) {
      cut_off_since_.reset();
    } else if (!cut_off_since_) {
      cut_off_since_ = desk_.context.clock.now();
    }
    // So that it asks again only after the pause.
    lacks_leader_ = true;
    follow_cluster();
  }
}

void Locator::follow_cluster() {
  const bool lacked_leader = std::exchange(lacks_leader_, false);
  {
    const Feeds::Locked feeds = desk_.feeds.lock();
    for (const auto& [name, feed] : feeds) {
      if (const auto topic = desk_.cluster.find(name.topic)) {
        feed->follow(*topic);
        if (feed->is_missing()) note_missing(*feed, *topic);
      }
      lacks_leader_ |= !feed->leader().valid();
    }
    std::erase_if(missing_since_, [&](const auto& entry) {
      const Feed* feed = feeds.find(entry.first);
      return feed == nullptr || !feed->is_missing();
    });
  }
  if (lacks_leader_ && !lacked_leader) desk_.cluster.refresh_soon();
  desk_.changed.notify();
}

// A group takes such a partition away by itself.
void Locator::note_missing(Feed& feed, const TopicView& topic) {
  if (desk_.is_subscribed() || desk_.cluster.trouble() || is_retriable(topic.error)) return;
  const io::Instant now = desk_.context.clock.now();
  const bool may_appear = topic.error != ErrorCode::topic_authorization_failed;
  if (may_appear && now - missing_since_.try_emplace(feed.name(), now).first->second < kTimeToAppear) return;
  feed.fail(topic.error == ErrorCode::none
                ? refusal(ErrorCode::unknown_topic_or_partition, subject(feed.name()))
                : refusal(topic.error, topic_subject(topic.name)));
}

std::optional<ClientError> Locator::take_outage() {
  if (!cut_off_since_ || !desk_.cluster.trouble()) return std::nullopt;
  const io::Instant now = desk_.context.clock.now();
  if (!is_retriable(*desk_.cluster.trouble())) {
    cut_off_since_.reset();
    return desk_.cluster.trouble();
  }
  if (now - *cut_off_since_ < desk_.context.settings.millis("default.api.timeout.ms")) return std::nullopt;
  cut_off_since_ = now;
  return desk_.cluster.trouble();
}

io::Task<> Locator::run() {
  while (true) {
    co_await desk_.changed.wait();
    if (!active_) continue;
    for (auto& [question, batch] : plan()) tasks_.spawn(settle(question, std::move(batch)));
  }
}

// Each leader is asked apart, so that one which is down holds up only its own partitions.
std::map<Locator::Question, Locator::Batch> Locator::plan() {
  std::map<Question, Batch> batches;
  for (const auto& [name, feed] : desk_.feeds.lock()) {
    Question question{feed->need()};
    if (question.need == Feed::Need::nothing) continue;
    if (question.need != Feed::Need::commit) question.leader = feed->leader();
    if (question.need == Feed::Need::time) question.time = feed->wanted_time();
    Batch& batch = batches[question];
    batch.tickets.push_back({feed, feed->version()});
    if (question.need == Feed::Need::validation) {
      batch.positions[name] = *feed->position();
      batch.is_ahead_of_metadata |= feed->position()->epoch > feed->leader_epoch();
    }
    feed->start_asking();
  }
  return batches;
}

io::Task<> Locator::settle(Question question, Batch batch) {
  const Outcome<Positions> answers = co_await look_up(question, batch);
  // A partition that is being read waits for its leader as long as it takes.
  const auto will_pass = [&](const ClientError& error) {
    const bool ran_out = error.kind() == Kind::timed_out || error.kind() == Kind::unreachable;
    return error.kind() == Kind::not_found || (ran_out && question.need == Feed::Need::validation);
  };
  if (!answers) desk_.cluster.refresh_soon();
  const Feeds::Locked feeds = desk_.feeds.lock();
  for (const Feeds::Ticket& ticket : batch.tickets) {
    Feed* feed = ticket.redeem(feeds);
    if (feed == nullptr) continue;
    if (answers) {
      tell(*feed, question.need, *answers);
    } else {
      will_pass(answers.error()) ? feed->doubt() : feed->fail(answers.error());
    }
  }
  desk_.changed.notify();
}

io::Task<Outcome<Positions>> Locator::look_up(Question question, const Batch& batch) {
  Attempts attempts(desk_.context);
  Cluster& cluster = desk_.cluster;
  const std::vector<TopicPartition> names = batch.names();
  if (question.need == Feed::Need::commit) {
    co_return co_await fetch_committed(cluster, desk_.options.group, names, /*stable=*/true, attempts);
  }
  if (question.need == Feed::Need::time) {
    const Outcome<Offsets> offsets =
        co_await offsets_at(cluster, names, question.time, desk_.options.reading.isolation, attempts);
    if (!offsets) co_return failure(offsets.error());
    co_return with_unknown_epochs(*offsets);
  }
  // Another member has committed what it read from a leader that is newer than the one known here.
  if (batch.is_ahead_of_metadata) {
    if (const Outcome<> fresh = co_await cluster.refresh(); !fresh) co_return failure(fresh.error());
  }
  Positions ends;
  const Outcome<> asked = co_await ask_leaders(
      cluster, {names.begin(), names.end()}, attempts,
      [&](Channel& leader, const Led& led) { return ask_epoch_ends(leader, led, batch.positions, ends); });
  if (!asked) co_return failure(asked.error());
  co_return ends;
}

io::Task<Outcome<>> Locator::await_positions(Partitions partitions) {
  start();
  const Attempts attempts(desk_.context);
  while (true) {
    const auto waiting = first_without_position(partitions);
    if (!waiting) {
      desk_.changed.notify();
      co_return failure(waiting.error());
    }
    if (!*waiting) co_return Outcome<>();
    if (attempts.left() == io::Duration(0)) {
      if (desk_.cluster.trouble()) co_return failure(*desk_.cluster.trouble());
      co_return failure(Kind::timed_out, "{}: no position was found in time", subject(**waiting));
    }
    co_await desk_.changed.wait(attempts.left());
  }
}

Outcome<std::optional<TopicPartition>> Locator::first_without_position(const Partitions& partitions) {
  const Feeds::Locked feeds = desk_.feeds.lock();
  std::optional<TopicPartition> first;
  for (const TopicPartition& partition : partitions) {
    Feed* feed = feeds.find(partition);
    if (feed == nullptr || feed->position()) continue;
    if (feed->has_problem()) return failure(feed->take_problem());
    if (!first) first = partition;
  }
  return first;
}

}  // namespace millrace::client
