#include "migrate/migration.h"

#include "client/admin/topics.h"
#include "migrate/positions.h"
#include "migrate/survey.h"
#include "migrate/verify.h"
#include "protocol/init_producer_id.h"

namespace millrace::migrate {
namespace {

using client::subject;
using Phase = Status::Phase;
using enum Pair::Standing;

constexpr io::Millis kTick(100);

// The first partition of `now` that `before` lacks or has at another offset.
const TopicPartition* first_changed(const Offsets& before, const Offsets& now) {
  for (const auto& [partition, offset] : now) {
    const auto was = before.find(partition);
    if (was == before.end() || was->second != offset) return &partition;
  }
  return nullptr;
}

class Migration {
 public:
  explicit Migration(Session& session) : session_(session), copier_(session), positions_(session, copier_) {}

  // Reports progress while the work goes on, and ends it early if it is to stop.
  io::Task<Outcome<Summary>> run() {
    std::optional<Outcome<>> outcome;
    io::Signal ended;
    io::Scope working;
    working.spawn(keep(work(), outcome, ended));
    while (!outcome && !session_.fatal && !session_.observer.wants_stop()) {
      session_.observer.progress(status());
      co_await ended.wait(kTick);
    }
    if (outcome && !*outcome) co_return failure(outcome->error());
    if (!outcome && session_.fatal) co_return failure(*session_.fatal);
    summary_.status = status();
    co_return summary_;
  }

 private:
  static io::Task<> keep(io::Task<Outcome<>> task, std::optional<Outcome<>>& outcome, io::Signal& ended) {
    outcome = co_await task;
    ended.notify();
  }

  Status status() const {
    Status status = session_.status;
    status.stopped += copier_.stopped_topics();
    if (status.phase != Phase::starting) status.behind = copier_.behind();
    if (status.obstacle.empty()) status.obstacle = session_.recent_setback();
    return status;
  }

  io::Task<Outcome<>> work();
  io::Task<Outcome<std::string>> meet(const Site& site) const;
  io::Task<Outcome<>> take_survey();
  io::Task<Outcome<>> preview();
  io::Task<Outcome<>> follow();
  io::Task<> follow_positions();
  io::Task<bool> was_opened_without_source();
  io::Task<Outcome<>> catch_up(const Pairs& pairs);
  io::Task<Outcome<>> copy_positions(bool is_last);
  io::Task<Outcome<>> cut_over();
  io::Task<Outcome<Offsets>> await_quiet(const std::vector<TopicPartition>& partitions);
  io::Task<Outcome<>> check_copy(const Pairs& pairs, const Offsets& ends);
  io::Task<Outcome<>> check_unchanged(const Pairs& pairs, const Offsets& ends);
  io::Task<Outcome<int64_t>> recent_producer();
  io::Task<Outcome<>> open_without_source();
  Outcome<> require_none_stopped() const;

  Session& session_;
  Copier copier_;
  Positions positions_;
  std::optional<Survey> survey_;
  Pairs pairs_;
  Summary summary_;
};

io::Task<Outcome<>> Migration::work() {
  const Options& options = session_.options;
  const Outcome<std::string> target = co_await meet(session_.target);
  if (!target) co_return failure(target.error());
  if (options.mode == Mode::source_lost) co_return co_await open_without_source();
  const Outcome<std::string> source = co_await meet(session_.source);
  if (!source) co_return failure(source.error());
  if (*source == *target) co_return failure(Kind::invalid, "the source and the target are the same cluster");
  survey_.emplace(session_, *source);
  if (const Outcome<> taken = co_await take_survey(); !taken) co_return taken;
  if (pairs_.empty()) {
    if (options.mode != Mode::follow) co_return failure(Kind::not_found, "the source has no such topic");
    session_.note("the source has no such topic yet");
  }
  if (options.dry_run) co_return co_await preview();

  if (options.mode == Mode::verify) {
    session_.status.phase = Phase::verifying;
    std::erase_if(pairs_, [](const auto& entry) { return entry.second.standing == blocked; });
    const Outcome<int64_t> differing = co_await verify(session_, pairs_);
    if (!differing) co_return failure(differing.error());
    summary_.differing = *differing;
    co_return Outcome<>();
  }
  session_.status.phase = Phase::copying;
  copier_.follow(pairs_);
  if (options.mode == Mode::follow) co_return co_await follow();
  if (options.mode == Mode::cut_over) co_return co_await cut_over();
  if (const Outcome<> caught = co_await catch_up(with_standing(pairs_, copying)); !caught) co_return caught;
  co_return co_await copy_positions(false);
}

// Gives the cluster's id.
io::Task<Outcome<std::string>> Migration::meet(const Site& site) const {
  Attempts attempts(site.cluster.context(), session_.options.first_contact);
  const Outcome<ClusterInfo> cluster = co_await client::admin::describe_cluster(site.cluster, attempts);
  if (!cluster) co_return site.blame(cluster.error());
  co_return cluster->id;
}

io::Task<Outcome<>> Migration::take_survey() {
  Outcome<Pairs> pairs = co_await survey_->take();
  if (!pairs) co_return failure(pairs.error());
  pairs_ = std::move(*pairs);
  Status& status = session_.status;
  status.topics = status.partitions = status.stopped = 0;
  for (const auto& [name, pair] : pairs_) {
    status.stopped += pair.standing == blocked ? 1 : 0;
    if (pair.standing == blocked || (pair.standing == opened && session_.options.mode != Mode::verify))
      continue;
    ++status.topics;
    status.partitions += pair.partitions;
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> Migration::preview() {
  Pairs begun = with_standing(pairs_, copying);
  for (auto& [name, pair] : begun) pair.partitions = std::min(pair.partitions, pair.target_partitions);
  Outcome<Offsets> copied = co_await session_.target.offsets(partitions_of(begun), kEnd);
  if (!copied) co_return failure(copied.error());
  const Outcome<Offsets> starts = co_await session_.source.offsets(partitions_of(pairs_), kBeginning);
  if (!starts) co_return failure(starts.error());
  const Outcome<Offsets> ends = co_await session_.source.offsets(partitions_of(pairs_), kEnd);
  if (!ends) co_return failure(ends.error());
  for (const auto& [name, pair] : pairs_) {
    Intent intent{.topic = name, .partitions = pair.partitions, .action = "none"};
    if (pair.standing == absent || pair.standing == copying) {
      intent.action = session_.options.mode == Mode::cut_over ? "open"
                      : pair.standing == absent               ? "create"
                                                              : "continue";
      for (TopicPartition partition{name, 0}; partition.partition < pair.partitions; ++partition.partition) {
        const int64_t from = std::max(starts->at(partition), (*copied)[partition]);
        intent.behind += std::max<int64_t>(ends->at(partition) - from, 0);
      }
    }
    session_.observer.intent(std::move(intent));
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> Migration::follow() {
  io::Scope beside;
  beside.spawn(follow_positions());
  while (pairs_.empty() || session_.status.topics > copier_.stopped_topics()) {
    co_await io::sleep(session_.options.refresh);
    if (const Outcome<> taken = co_await take_survey(); taken) {
      copier_.follow(pairs_);
    } else if (co_await was_opened_without_source()) {
      break;
    } else {
      session_.setback(taken.error());
    }
  }
  summary_.opened = std::ssize(with_standing(pairs_, opened));
  co_return Outcome<>();
}

io::Task<> Migration::follow_positions() {
  while (true) {
    co_await io::sleep(session_.options.refresh);
    const Outcome<> copied = co_await positions_.copy(false);
    if (!copied) session_.setback(copied.error());
  }
}

// A survey needs the source.
io::Task<bool> Migration::was_opened_without_source() {
  const auto imports = co_await list_imports(session_.target);
  if (!imports) co_return false;
  for (auto& [name, pair] : pairs_) {
    const auto import = imports->find(name);
    if (pair.standing == copying && import != imports->end() &&
        state_of(import->second) == ImportState::opened)
      pair.standing = opened;
  }
  copier_.follow(pairs_);
  co_return with_standing(pairs_, copying).empty() && !with_standing(pairs_, opened).empty();
}

// Until the copy is where the source is now, but for topics that stop. It may take any time, if it moves.
io::Task<Outcome<>> Migration::catch_up(const Pairs& pairs) {
  const Outcome<Offsets> starts = co_await session_.source.offsets(partitions_of(pairs), kBeginning);
  if (!starts) co_return failure(starts.error());
  Outcome<Offsets> left = co_await session_.source.offsets(partitions_of(pairs), kEnd);
  if (!left) co_return failure(left.error());
  const io::Duration patience = session_.target.attempts().left();
  int64_t last_distance = -1;
  for (io::Instant moved_at = session_.now();; co_await io::sleep(kTick)) {
    int64_t distance = 0;
    std::erase_if(*left, [&](const auto& entry) {
      const auto& [partition, end] = entry;
      distance += std::max<int64_t>(end - copier_.copied(partition).value_or(Span()).end, 0);
      return copier_.has_stopped(partition.topic) ||
             copier_.has_reached(partition, {starts->at(partition), end});
    });
    if (left->empty()) co_return Outcome<>();
    if (std::exchange(last_distance, distance) != distance) moved_at = session_.now();
    if (session_.now() - moved_at < patience) continue;
    const std::string cause = session_.recent_setback();
    co_return failure(Kind::timed_out, "the copy of {} does not advance{}{}", subject(left->begin()->first),
                      cause.empty() ? "" : ": ", cause);
  }
}

// A coordinator may not know yet of a topic that has just been made.
io::Task<Outcome<>> Migration::copy_positions(bool is_last) {
  Attempts attempts = session_.target.attempts();
  while (true) {
    const Outcome<> copied = co_await positions_.copy(is_last);
    if (copied || copied.error().kind() != Kind::not_found) co_return copied;
    if (const Outcome<> again = co_await attempts.pause(copied.error()); !again) co_return again;
  }
}

Outcome<> Migration::require_none_stopped() const {
  if (status().stopped == 0) return {};
  return failure(Kind::refused, "not every topic can be copied");
}

io::Task<Outcome<>> Migration::cut_over() {
  const Pairs pairs = with_standing(pairs_, copying);
  const std::vector<TopicPartition> partitions = partitions_of(pairs);
  const auto give_up = [](const ClientError& cause) {
    return failure(cause.kind(), "nothing was opened: {}", cause.what());
  };
  Outcome<> step = require_none_stopped();
  if (step && pairs.empty()) co_return step;
  if (step) step = co_await catch_up(pairs);
  if (step) step = require_none_stopped();
  if (!step) co_return give_up(step.error());

  session_.status.phase = Phase::waiting;
  const Outcome<Offsets> ends = co_await await_quiet(partitions);
  session_.status.obstacle.clear();
  if (!ends) co_return give_up(ends.error());
  step = co_await catch_up(pairs);
  if (step) step = require_none_stopped();
  if (step) step = co_await check_copy(pairs, *ends);
  if (!step) co_return give_up(step.error());
  if (summary_.differing > 0) co_return step;

  session_.status.phase = Phase::opening;
  const Outcome<int64_t> producer = co_await recent_producer();
  if (!producer) co_return give_up(producer.error());
  step = co_await take_survey();
  if (step) step = co_await copy_positions(true);
  if (step) step = require_none_stopped();
  if (step) step = co_await check_unchanged(pairs, *ends);
  if (!step) co_return give_up(step.error());
  copier_.follow({});
  step = co_await open_topics(session_.target, with_standing(pairs_, copying), *producer);
  if (!step)
    co_return failure(step.error().kind(), "{}; run this again to open the rest", step.error().what());
  summary_.opened = std::ssize(pairs);
  step = co_await check_unchanged(pairs, *ends);
  if (step) co_return step;
  co_return failure(step.error().kind(), "the topics are open, but may lack the source's last records: {}",
                    step.error().what());
}

// Gives the source's ends, once they have stood still for long enough with no transaction open.
io::Task<Outcome<Offsets>> Migration::await_quiet(const std::vector<TopicPartition>& partitions) {
  const Options& options = session_.options;
  const io::Instant deadline = session_.now() + options.timeout;
  std::optional<Offsets> last;
  io::Instant quiet_since;
  std::string writer;
  for (;; co_await io::sleep(kTick)) {
    const io::Instant asked_at = session_.now();
    const auto stable = co_await session_.source.offsets(partitions, kEnd, Isolation::read_committed);
    if (!stable) co_return stable;
    const Outcome<Offsets> ends = co_await session_.source.offsets(partitions, kEnd);
    if (!ends) co_return ends;
    const TopicPartition* grown = last ? first_changed(*last, *ends) : nullptr;
    if (grown != nullptr) writer = fmt::format("{} is still written to on the source", subject(*grown));
    if (grown != nullptr || !last) quiet_since = session_.now();
    const TopicPartition* open = first_changed(*stable, *ends);
    const bool is_quiet = grown == nullptr && asked_at - quiet_since >= options.quiet;
    if (is_quiet && open == nullptr) co_return ends;
    session_.status.obstacle = writer;
    if (is_quiet) {
      session_.status.obstacle = fmt::format("{} has a transaction open on the source, from offset {}",
                                             subject(*open), stable->at(*open));
    }
    if ((is_quiet || grown != nullptr) && asked_at >= deadline)
      co_return failure(Kind::timed_out, "{}", session_.status.obstacle);
    last = *ends;
  }
}

io::Task<Outcome<>> Migration::check_copy(const Pairs& pairs, const Offsets& ends) {
  const auto stable = co_await session_.target.offsets(partitions_of(pairs), kEnd, Isolation::read_committed);
  if (!stable) co_return failure(stable.error());
  if (const Outcome<> same = co_await check_unchanged(pairs, ends); !same) co_return same;
  if (const TopicPartition* partition = first_changed(*stable, ends)) {
    co_return failure(
        Kind::refused,
        "the copy of {} is complete up to offset {}, and the source ends at {}; delete the topic "
        "from the target to copy it afresh",
        subject(*partition), stable->at(*partition), ends.at(*partition));
  }
  if (!session_.options.verifies) co_return Outcome<>();
  session_.status.phase = Phase::verifying;
  const Outcome<int64_t> differing = co_await verify(session_, pairs);
  if (!differing) co_return failure(differing.error());
  summary_.differing = *differing;
  co_return Outcome<>();
}

// Whether the last survey found the topics of `pairs` and no others to copy, and the source still ends there.
io::Task<Outcome<>> Migration::check_unchanged(const Pairs& pairs, const Offsets& ends) {
  const auto shape = [](const auto& entry) {
    return std::tie(entry.first, entry.second.target_id, entry.second.partitions);
  };
  if (!std::ranges::equal(pairs, with_standing(pairs_, copying), {}, shape, shape))
    co_return failure(Kind::refused, "topics or partitions came or went meanwhile; run this again");
  const Outcome<Offsets> now = co_await session_.source.offsets(partitions_of(pairs), kEnd);
  if (!now) co_return failure(now.error());
  if (const TopicPartition* grown = first_changed(ends, *now)) {
    co_return failure(Kind::refused, "{} was written to on the source, from offset {} on", subject(*grown),
                      ends.at(*grown));
  }
  co_return Outcome<>();
}

// The target has seen to the ids in the copied records, and leaves room for the other brokers' blocks. A user
// who may only read is given none.
io::Task<Outcome<int64_t>> Migration::recent_producer() {
  const Site& source = session_.source;
  Attempts attempts = source.attempts();
  const auto given = co_await ask(source.cluster, client::AnyBroker(), protocol::InitProducerIdRequest(),
                                  attempts, [](const auto& response) { return response.error_code; });
  if (!given) co_return source.blame(given.error());
  co_return given->error_code == ErrorCode::none ? given->producer_id : -1;
}

io::Task<Outcome<>> Migration::open_without_source() {
  const Site& target = session_.target;
  const auto imports = co_await list_imports(target);
  if (!imports) co_return failure(imports.error());
  const Selection selection(session_.options);
  bool has_any = false;
  for (const auto& [name, import] : *imports) {
    has_any |= selection.has(name);
    if (!selection.has(name) || state_of(import) != ImportState::importing) continue;
    if (!pairs_.empty() && cluster_of(pairs_.begin()->second.origin) != cluster_of(import.source)) {
      co_return failure(Kind::invalid, "{} and {} are copies from different clusters; choose with --topic",
                        client::topic_subject(pairs_.begin()->first), client::topic_subject(name));
    }
    pairs_[name] = {
        .name = name, .origin = import.source, .target_id = import.topic_id, .partitions = import.partitions};
  }
  if (!has_any) co_return failure(Kind::not_found, "the target has no such copy");
  const std::vector<TopicPartition> partitions = partitions_of(pairs_);
  session_.status.topics = std::ssize(pairs_);
  session_.status.partitions = std::ssize(partitions);
  const Outcome<Offsets> ends = co_await target.offsets(partitions, kEnd);
  if (!ends) co_return failure(ends.error());
  Outcome<Offsets> stable = co_await target.offsets(partitions, kEnd, Isolation::read_committed);
  if (!stable) co_return failure(stable.error());
  for (const auto& [partition, offset] : *stable) {
    if (offset < ends->at(partition))
      session_.note(
          fmt::format("{}: opening aborts what is open from offset {}", subject(partition), offset));
  }
  if (session_.options.dry_run) {
    for (const auto& [name, pair] : pairs_) session_.observer.intent({name, pair.partitions, "open"});
    co_return Outcome<>();
  }

  session_.status.phase = Phase::opening;
  if (const Outcome<> done = co_await open_topics(target, pairs_, -1); !done) co_return done;
  summary_.opened = std::ssize(pairs_);
  for (Attempts attempts = target.attempts();;) {
    stable = co_await target.offsets(partitions, kEnd, Isolation::read_committed);
    if (!stable) co_return failure(stable.error());
    std::erase_if(*stable, [&](const auto& entry) { return entry.second >= ends->at(entry.first); });
    if (stable->empty()) co_return Outcome<>();
    const auto cause =
        failure(Kind::timed_out, "the topics are open, but {} has not aborted its transactions",
                subject(stable->begin()->first));
    if (const Outcome<> again = co_await attempts.pause(cause.error()); !again) co_return again;
  }
}

}  // namespace

io::Task<Outcome<Summary>> run(client::ClientSettings source, Cluster& target, Options options,
                               Observer& observer) {
  const client::Context& shared = target.context();
  const auto dialer = source.protection().dialer(shared.plain, shared.clock, shared.random);
  if (!dialer) co_return failure(dialer.error().kind(), "source: {}", dialer.error().what());
  const client::Context context{shared.clock, shared.random, **dialer, std::move(source), shared.plain};
  Cluster original(context, /*creates_topics=*/false);
  Session session(original, target, options, observer);
  Migration migration(session);
  co_return co_await migration.run();
}

}  // namespace millrace::migrate
