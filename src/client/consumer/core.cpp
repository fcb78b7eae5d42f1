#include "client/consumer/core.h"

#include <algorithm>

#include "protocol/types.h"

namespace millrace::client {
namespace {

// Anything longer is for ever, and would overflow a deadline.
constexpr io::Millis kLongestPoll = std::chrono::years(10);
constexpr io::Millis kTimeForLastCommits(2000);

Outcome<> check_topic(std::string_view name) {
  if (!name.empty() && name.size() <= protocol::kMaxStringSize) return {};
  return failure(Kind::invalid, "{}: a topic cannot have this name", topic_subject(name));
}

Outcome<> check_partitions(const std::vector<TopicPartition>& partitions) {
  for (const TopicPartition& partition : partitions) {
    if (Outcome<> named = check_topic(partition.topic); !named) return named;
    if (partition.partition < 0) return failure(Kind::invalid, "there is no {}", subject(partition));
  }
  return {};
}

std::vector<TopicPartition> partitions_of(const Offsets& offsets) {
  std::vector<TopicPartition> partitions;
  for (const auto& [partition, offset] : offsets) partitions.push_back(partition);
  return partitions;
}

io::Task<Outcome<>> drain(Committer& committer) {
  co_await committer.drain();
  co_return Outcome<>();
}

}  // namespace

// Marks a call that may change the assignment. No other such may start from its callbacks.
class ConsumerCore::Turn {
 public:
  explicit Turn(ConsumerCore& core) : core_(core) {
    core.is_in_turn_ = true;
    core.desk_.needs_poll = true;
  }
  Turn(const Turn&) = delete;
  ~Turn() { core_.is_in_turn_ = false; }

 private:
  ConsumerCore& core_;
};

Outcome<> ConsumerCore::require_open() const {
  if (is_closed_) return failure(Kind::closed, "the consumer is closed");
  return {};
}

Outcome<> ConsumerCore::require_turn(std::string_view call) const {
  if (!is_in_turn_) return {};
  return failure(Kind::invalid, "{}() was called from a rebalance callback, or during another call", call);
}

Outcome<> ConsumerCore::require_assigned(const std::vector<TopicPartition>& partitions,
                                         std::string_view call) {
  const Feeds::Locked feeds = desk_.feeds.lock();
  for (const TopicPartition& partition : partitions) {
    if (feeds.find(partition) != nullptr) continue;
    return failure(Kind::invalid, "cannot {} {}: it is not assigned to this consumer", call,
                   subject(partition));
  }
  return {};
}

void ConsumerCore::track_only(std::set<std::string> topics) {
  for (const std::string& topic : tracked_) {
    if (!topics.contains(topic)) desk_.cluster.untrack(topic);
  }
  tracked_ = std::move(topics);
  for (const std::string& topic : tracked_) desk_.cluster.track(topic);
}

io::Task<Outcome<>> ConsumerCore::subscribe(std::vector<std::string> topics, RebalanceCallbacks callbacks) {
  if (Outcome<> may = require_turn("subscribe"); !may) co_return may;
  if (is_assigned_) co_return failure(Kind::invalid, "call unsubscribe() between assign() and subscribe()");
  if (topics.empty()) co_return failure(Kind::invalid, "subscribe() needs a topic");
  for (const std::string& topic : topics) {
    if (Outcome<> named = check_topic(topic); !named) co_return named;
  }
  const Turn turn(*this);
  desk_.subscription = {topics.begin(), topics.end()};
  track_only(desk_.subscription);
  handover_.set_callbacks(std::move(callbacks));
  group_.subscription_changed();
  co_return Outcome<>();
}

io::Task<Outcome<>> ConsumerCore::assign(std::vector<TopicPartition> partitions) {
  if (Outcome<> may = require_turn("assign"); !may) co_return may;
  if (desk_.is_subscribed()) {
    co_return failure(Kind::invalid, "call unsubscribe() between subscribe() and assign()");
  }
  if (Outcome<> named = check_partitions(partitions); !named) co_return named;
  const Turn turn(*this);
  const Partitions wanted(partitions.begin(), partitions.end());
  Partitions dropped = desk_.feeds.names();
  std::erase_if(dropped, [&](const TopicPartition& partition) { return wanted.contains(partition); });
  if (!dropped.empty()) {
    if (Outcome<> committed = co_await commit_on_leaving(); !committed) co_return committed;
  }
  std::set<std::string> topics;
  for (const TopicPartition& partition : wanted) topics.insert(partition.topic);
  track_only(std::move(topics));
  desk_.feeds.remove(dropped);
  desk_.feeds.add(wanted, desk_.options.assigns_with_group);
  is_assigned_ = true;
  locator_.stop();
  fetcher_.stop();
  locator_.follow_cluster();
  co_return Outcome<>();
}

io::Task<Outcome<>> ConsumerCore::unsubscribe(Program& program) {
  if (Outcome<> may = require_turn("unsubscribe"); !may) co_return may;
  co_return co_await let_go(program, /*for_good=*/true);
}

io::Task<Outcome<>> ConsumerCore::close(Program& program) {
  if (is_closed_) co_return Outcome<>();
  if (Outcome<> may = require_turn("close"); !may) co_return may;
  const Outcome<> outcome = co_await let_go(program, /*for_good=*/false);
  is_closed_ = true;
  co_return outcome;
}

io::Task<Outcome<>> ConsumerCore::abandon() {
  is_closed_ = true;
  desk_.feeds.remove(desk_.feeds.names());
  stir();
  Attempts attempts(desk_.context, kTimeForLastCommits);
  std::ignore = co_await attempts.bound(drain(committer_), subject(desk_.coordinator()));
  co_await group_.leave(/*for_good=*/false);
  co_return Outcome<>();
}

io::Task<Outcome<>> ConsumerCore::commit_on_leaving() {
  desk_.feeds.mark_handled();
  const Outcome<> outcome = co_await committer_.commit_handled();
  // A deleted topic does not keep the other partitions from being committed.
  co_return outcome || outcome.error().kind() == Kind::not_found ? Outcome<>() : outcome;
}

// It lets go even if the last commit fails.
io::Task<Outcome<>> ConsumerCore::let_go(Program& program, bool for_good) {
  const Turn turn(*this);
  group_.note_poll();
  const Outcome<> committed = co_await commit_on_leaving();
  co_await handover_.close(program);
  desk_.feeds.remove(desk_.feeds.names());
  co_await committer_.drain();
  co_await group_.leave(for_good);
  handover_.reopen();
  handover_.set_callbacks({});
  desk_.subscription.clear();
  desk_.identity = {.group = desk_.options.group};
  desk_.problem.reset();
  is_assigned_ = false;
  track_only({});
  co_return committed;
}

io::Task<Outcome<std::vector<TopicPartition>>> ConsumerCore::assignment() {
  const Partitions names = desk_.feeds.names();
  co_return std::vector(names.begin(), names.end());
}

Feeds::Taken ConsumerCore::poll_buffer() {
  if (desk_.needs_poll || woken_) return {};
  group_.note_poll();
  desk_.feeds.mark_handled();
  return desk_.feeds.take();
}

io::Task<Outcome<Records>> ConsumerCore::poll(io::Millis timeout, Program& program) {
  if (Outcome<> may = require_turn("poll"); !may) co_return failure(may.error());
  if (!is_assigned_ && !desk_.is_subscribed()) {
    co_return failure(Kind::invalid, "call subscribe() or assign() before poll()");
  }
  const Turn turn(*this);
  const io::Clock& clock = desk_.context.clock;
  const io::Instant deadline = clock.now() + std::clamp(timeout, io::Millis(0), kLongestPoll);
  group_.note_poll();
  desk_.feeds.mark_handled();
  while (!is_closed_) {
    if (handover_.has_work()) co_await handover_.carry_out(program);
    if (is_closed_) break;
    group_.note_poll();
    if (program.thrown || woken_.exchange(false)) co_return Records();
    Outcome<Records> records = poll_once();
    if (!records || !records->empty() || clock.now() >= deadline) co_return records;
    group_.set_waiting(true);
    co_await desk_.changed.wait(deadline - clock.now());
    group_.set_waiting(false);
  }
  co_return failure(require_open().error());
}

Outcome<Records> ConsumerCore::poll_once() {
  if (desk_.problem) return failure(*std::exchange(desk_.problem, std::nullopt));
  if (desk_.is_subscribed()) {
    if (const Outcome<> attending = group_.attend(); !attending) return failure(attending.error());
  }
  locator_.start();
  fetcher_.start();
  Feeds::Taken taken = desk_.feeds.take();
  if (taken.has_work_for_loop) stir();
  if (taken.records && !taken.records->empty()) {
    desk_.needs_poll = handover_.has_work() || desk_.problem;
  } else if (taken.records) {
    if (const std::optional<ClientError> outage = locator_.take_outage()) return failure(*outage);
  }
  return std::move(taken.records);
}

io::Task<Outcome<>> ConsumerCore::seek(Offsets offsets) {
  if (Outcome<> assigned = require_assigned(partitions_of(offsets), "seek in"); !assigned) co_return assigned;
  for (const auto& [partition, offset] : offsets) {
    if (offset >= 0) continue;
    co_return failure(Kind::invalid, "{}: cannot seek to offset {}; seek_to_time() takes the two ends",
                      subject(partition), offset);
  }
  for (const auto& [partition, offset] : offsets) desk_.feeds.lock().find(partition)->seek(offset);
  stir();
  co_return Outcome<>();
}

// The old positions go before it waits, so no record from them is given even if nobody awaits this.
io::Task<Outcome<>> ConsumerCore::seek_to_time(std::vector<TopicPartition> partitions, int64_t time) {
  if (time < kBeginning) co_return failure(Kind::invalid, "{} is not a time", time);
  if (Outcome<> assigned = require_assigned(partitions, "seek in"); !assigned) co_return assigned;
  for (const TopicPartition& partition : partitions) desk_.feeds.lock().find(partition)->seek_to_time(time);
  stir();
  co_return co_await locator_.await_positions({partitions.begin(), partitions.end()});
}

io::Task<Outcome<Offsets>> ConsumerCore::offsets_at(std::vector<TopicPartition> partitions, int64_t time) {
  if (Outcome<> named = check_partitions(partitions); !named) co_return failure(named.error());
  Attempts attempts(desk_.context);
  co_return co_await client::offsets_at(desk_.cluster, std::move(partitions), time,
                                        desk_.options.reading.isolation, attempts);
}

io::Task<Outcome<Offsets>> ConsumerCore::positions() {
  const Outcome<> found = co_await locator_.await_positions(desk_.feeds.names());
  if (!found) co_return failure(found.error());
  co_return without_epochs(desk_.feeds.positions());
}

io::Task<Outcome<>> ConsumerCore::set_paused(std::vector<TopicPartition> partitions, bool paused) {
  if (Outcome<> assigned = require_assigned(partitions, paused ? "pause" : "resume"); !assigned) {
    co_return assigned;
  }
  for (const TopicPartition& partition : partitions) desk_.feeds.lock().find(partition)->set_paused(paused);
  stir();
  co_return Outcome<>();
}

io::Task<Outcome<>> ConsumerCore::commit(std::optional<Offsets> offsets) {
  if (is_assigned_ && !desk_.options.assigns_with_group) {
    co_return failure(Kind::invalid, "a commit after assign() needs a group.id");
  }
  if (desk_.is_lost) {
    co_return failure(Kind::rebalanced,
                      "{} has taken this consumer's partitions away; see max.poll.interval.ms",
                      group_subject(desk_.options.group));
  }
  if (!offsets) {
    // Or else an automatic commit could go back behind this one.
    desk_.feeds.mark_handled();
    co_return co_await committer_.commit(desk_.feeds.positions());
  }
  const std::vector<TopicPartition> partitions = partitions_of(*offsets);
  if (Outcome<> named = check_partitions(partitions); !named) co_return named;
  if (desk_.is_subscribed()) {
    const Outcome<> assigned = require_assigned(partitions, "commit for");
    if (!assigned) co_return failure(ClientError(Kind::rebalanced, assigned.error().what()));
  }
  co_return co_await committer_.commit(with_unknown_epochs(*offsets));
}

io::Task<Outcome<Offsets>> ConsumerCore::committed(std::vector<TopicPartition> partitions) {
  if (Outcome<> named = check_partitions(partitions); !named) co_return failure(named.error());
  if (partitions.empty()) co_return Offsets();
  Attempts attempts(desk_.context);
  const Outcome<Positions> found = co_await fetch_committed(desk_.cluster, desk_.options.group,
                                                            std::move(partitions), /*stable=*/true, attempts);
  if (!found) co_return failure(found.error());
  co_return without_epochs(*found);
}

io::Task<Outcome<GroupMembership>> ConsumerCore::membership() { co_return desk_.identity; }

}  // namespace millrace::client
