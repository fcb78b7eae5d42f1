#include "controller/member/member.h"

#include <algorithm>

#include "base/log.h"
#include "controller/brokers.h"
#include "controller/duties.h"

namespace millrace::controller {
namespace {

// Refusals of a registration that asking again cannot mend.
bool is_final(const Error& error) {
  return error.code == Errc::duplicate_broker || error.code == Errc::unsupported ||
         error.code == Errc::invalid_config || error.code == Errc::invalid_request;
}

int64_t milliseconds(io::Duration duration) {
  return std::chrono::duration_cast<io::Millis>(duration).count();
}

}  // namespace

Member::Member(const Context& context, Host& host, Desk& desk, Challenger& challenger, Publisher& publisher,
               ProducerIdPool& producer_ids)
    : context_(context),
      host_(host),
      desk_(desk),
      challenger_(challenger),
      publisher_(publisher),
      producer_ids_(producer_ids),
      line_(context, desk),
      pulse_(context.runtime),
      last_contact_(context.now()) {}

io::Task<Result<>> Member::join(Registration self) {
  if (failure_) co_return fail(*failure_);
  self_ = std::move(self);
  self_.incarnation = context_.runtime.random.uuid();
  if (context_.in_cluster()) {
    heartbeats_.spawn(enter_cluster());
  } else if (Result<> founded = co_await found_single_node(); !founded) {
    context_.sequencer.resign({Errc::not_controller, "The controller could not start."});
    co_return founded;
  }
  scope_.spawn(track_registration());
  while (!failure_ && !publisher_.index().valid()) co_await context_.changes().wait();
  // A log that was damaged after a clean stop shows it only when opened. The broker is still fenced.
  if (!failure_ && self_.clean_epoch.valid() && co_await host_.lost_data()) {
    log::warn("a log holds less than it did at the last stop, so this broker registers as after a crash");
    renew_registration();
  }
  logs_checked_ = true;
  while (!failure_ && !serves_unfenced()) co_await context_.changes().wait();
  if (failure_) co_return fail(*failure_);
  co_return Result<>();
}

void Member::abandon(Error why) {
  if (!failure_) failure_ = std::move(why);
  context_.changes().notify();
}

io::Task<Error> Member::failure() {
  while (!failure_) co_await context_.changes().wait();
  co_return *failure_;
}

io::Task<Result<>> Member::found_single_node() {
  Result<> step = co_await context_.follower.read_store();
  if (step) step = check_cluster_id();
  if (step) step = co_await context_.sequencer.take_over(context_.follower.claim().epoch);
  if (step) step = co_await register_once();
  co_await context_.sequencer.settle();
  co_return step;
}

io::Task<> Member::enter_cluster() {
  Follower& follower = context_.follower;
  scope_.spawn(follower.follow());
  while (!follower.reads_store()) {
    if (Result<> own = co_await check_divergence(); !own) co_return abandon(std::move(own.error()));
    if (!follower.reads_store()) co_await context_.changes().wait(context_.timing.session);
    // Each look at a store that has diverged reads all of it.
    if (follower.diverged()) co_await io::sleep(context_.timing.heartbeat);
  }
  if (Result<> known = check_cluster_id(); !known) co_return abandon(std::move(known.error()));
  // The controller would refuse it too, but it must not become the controller meanwhile.
  if (Result<> wanted = check_not_retired(context_.image(), self_.id, self_.data_folder); !wanted)
    co_return abandon(std::move(wanted.error()));
  challenger_.start(self_.data_folder);
  co_await keep_in_touch();
}

// A ZooKeeper that has lost this cluster's metadata is waited for. One that holds another cluster's is not.
io::Task<Result<>> Member::check_divergence() {
  if (!context_.follower.diverged()) co_return Result<>();
  const Result<metadata::Tail> whole = co_await context_.store.tail(metadata::Position());
  const Result<metadata::View> stored = whole ? metadata::advance({}, *whole) : fail(whole.error());
  const std::string& own = context_.image().cluster_id();
  if (!stored || stored->image->cluster_id().empty() || stored->image->cluster_id() == own)
    co_return Result<>();
  co_return fail(
      Errc::wrong_cluster,
      "{} belongs to cluster {}, but ZooKeeper holds cluster {}: correct zookeeper.connect, or set "
      "log.dirs to an empty folder to join that cluster",
      context_.config.log_dir, own, stored->image->cluster_id());
}

Result<> Member::check_cluster_id() const {
  if (context_.image().cluster_id().empty()) return {};
  Draft scratch(context_.image());
  return identify_cluster(scratch, context_.config, context_.runtime.random);
}

const metadata::Broker* Member::own_entry(const metadata::Image& image) const {
  const metadata::Broker* entry = image.find_broker(self_.id);
  return entry != nullptr && entry->incarnation == self_.incarnation ? entry : nullptr;
}

bool Member::serves_unfenced() const {
  const metadata::Broker* entry = own_entry(*publisher_.view().image);
  return entry != nullptr && !entry->fenced;
}

io::Task<> Member::track_registration() {
  for (;; co_await context_.changes().wait()) {
    if (const auto& defect = context_.follower.defect()) co_return abandon(*defect);
    if (const auto& failure = publisher_.failure()) co_return abandon(*failure);
    const metadata::Broker* holder = context_.image().find_broker(self_.id);
    if (const metadata::Broker* own = own_entry(context_.image())) {
      epoch_ = own->epoch;
      registered_ = seen_in_log_ = true;
      publisher_.offer(context_.follower.view());
    } else if (registered_ && holder != nullptr && holder->epoch > epoch()) {
      co_return abandon({Errc::stale_broker_epoch,
                         fmt::format("another process has registered as broker {}: give each broker its own "
                                     "broker.id and its own data folder",
                                     self_.id)});
    } else if (const metadata::Retirement* retirement = context_.image().find_retirement(self_.id);
               registered_ && retirement != nullptr && retirement->epoch >= epoch()) {
      retired_ = !failure_;
      co_return abandon({Errc::stale_broker_epoch, fmt::format("broker {} was unregistered", self_.id)});
    } else if (registered_ && holder == nullptr && context_.follower.index().value >= epoch().value) {
      // An epoch is no lower than the index of the entry that grants it.
      log::warn("the metadata no longer has this broker, so it registers again");
      renew_registration();
    } else if (seen_in_log_) {
      log::warn("the metadata was restored from before this broker started, so it registers again");
      renew_registration();
    }
  }
}

void Member::renew_registration() {
  self_.incarnation = context_.runtime.random.uuid();
  self_.clean_epoch = {};
  self_.vanished.clear();
  registered_ = seen_in_log_ = false;
}

io::Task<> Member::keep_in_touch() {
  const Timing& timing = context_.timing;
  io::Instant next_notice = context_.now() + timing.patience();
  bool met_duplicate = false;
  for (int failures = 0; registered_ || !(stopping_ || failure_);) {
    const bool registering = !registered_;
    const metadata::Claim claim = context_.follower.claim();
    const bool was_active = context_.sequencer.active();
    const Result<> outcome = registering ? co_await register_once() : co_await beat_once();
    failures = outcome ? 0 : failures + 1;
    if (outcome) {
      next_notice = context_.now() + timing.patience();
      continue;
    }
    // A late heartbeat can make a dead holder of this id seem alive once.
    const bool in_doubt =
        outcome.error().code == Errc::duplicate_broker && !std::exchange(met_duplicate, true);
    if (registering && is_final(outcome.error()) && !in_doubt) co_return abandon(outcome.error());
    if (context_.now() >= next_notice) {
      log::warn("waiting for a controller: {}", outcome.error().message);
      next_notice = context_.now() + std::chrono::minutes(1);
    }
    // A connection that has just ended is tried again at once: a refusal then proves the controller dead.
    if (failures == 1 && outcome.error().code == Errc::connection_closed) continue;
    const io::Instant retry = context_.now() + (failures <= 20 ? timing.retry() : timing.heartbeat);
    while (context_.now() < retry && context_.follower.claim() == claim &&
           context_.sequencer.active() == was_active) {
      co_await context_.changes().wait(retry - context_.now());
    }
  }
}

template <typename Request>
io::Task<Result<typename Request::Response>> Member::call(Request request) {
  const metadata::Claim claim = context_.follower.claim();
  const bool local = context_.sequencer.active();
  auto response = co_await line_.call(std::move(request));
  if (!response) {
    challenger_.note_failure(claim, response.error());
    co_return response;
  }
  challenger_.note_reply(claim, response->standing);
  const bool accepted = response->standing.error_code == protocol::ErrorCode::none;
  if (accepted && (!local || desk_.in_touch())) last_contact_ = context_.now();
  co_return response;
}

io::Task<Result<>> Member::register_once() {
  const metadata::Broker* holder = context_.image().find_broker(self_.id);
  const Uuid incarnation = self_.incarnation;
  const auto response = co_await call(
      wire::pack(self_, context_.sender(holder != nullptr ? holder->epoch : metadata::BrokerEpoch())));
  if (!response) co_return fail(Errc::connection_refused, "{}", response.error().message);
  if (Result<> granted = wire::result_of(response->standing); !granted) co_return granted;
  producer_ids_.add(wire::unpack(response->producer_ids));
  if (incarnation == self_.incarnation) {
    epoch_ = metadata::BrokerEpoch(response->broker_epoch);
    registered_ = true;
    context_.changes().notify();
  }
  co_return Result<>();
}

void Member::describe_replicas(protocol::MemberHeartbeatRequest& request) const {
  const Ailments ailments = host_.ailments();
  request.offline = wire::pack(ailments.offline);
  request.full = wire::pack(ailments.full);
  request.roll_version = roll_version_;
  for (const auto& [asked_at, position] : publisher_.reports()) {
    if (position.unreadable || std::ranges::binary_search(ailments.offline, position.partition)) continue;
    request.positions.push_back({position.partition.topic, position.partition.index, asked_at.value,
                                 position.last_epoch.value, position.end_offset.value, position.damaged});
  }
}

void Member::take_roll(const protocol::MemberHeartbeatResponse& response) {
  if (response.standing.error_code != protocol::ErrorCode::none || response.roll_version == roll_version_)
    return;
  roll_version_ = response.roll_version;
  OfflineReplicas offline;
  for (const auto& [broker, partitions] : response.roll) offline[BrokerId(broker)] = wire::unpack(partitions);
  host_.on_offline_replicas(offline);
}

io::Task<Result<>> Member::beat_once() {
  Follower& follower = context_.follower;
  const Timing& timing = context_.timing;
  // While it comes or goes, the controller waits to hear what it has applied.
  const bool in_transit = stopping_ || !serves_unfenced();
  protocol::MemberHeartbeatRequest request{
      .sender = context_.sender(epoch()),
      .max_wait_ms = static_cast<int32_t>(milliseconds(in_transit ? timing.retry() : timing.heartbeat)),
      .received_index = follower.index().value,
      .received_chain = static_cast<int64_t>(follower.view().position.chain),
      .applied_index = logs_checked_ && own_entry(*publisher_.view().image) ? publisher_.index().value : -1,
      .reads_store = follower.reads_store() || follower.diverged(),
      .stuck_ms = milliseconds(std::max(pulse_.stuck_for(timing.overdue()), host_.hung_for())),
      .stopping = stopping_};
  describe_replicas(request);
  const metadata::Position before = follower.view().position;
  auto response = co_await call(std::move(request));
  if (!response) co_return fail(std::move(response.error()));

  take_roll(*response);
  metadata::Tail shipped;
  if (response->snapshot) shipped.snapshot = wire::unpack(std::move(*response->snapshot));
  for (protocol::LogEntry& entry : response->entries)
    shipped.entries.push_back(wire::unpack(std::move(entry)));
  follower.accept(shipped);
  if ((shipped.snapshot || !shipped.entries.empty()) && follower.view().position == before) {
    co_return fail(Errc::not_controller, "the controller's metadata cannot be applied here");
  }
  if (Result<> accepted = wire::result_of(response->standing); !accepted) co_return accepted;
  if (!in_transit) producer_ids_.top_up(epoch());
  co_return Result<>();
}

io::Task<> Member::leave() {
  if (!context_.in_cluster()) co_return;
  stopping_ = true;
  const Follower& follower = context_.follower;
  const auto is_known_live = [&] {
    const metadata::Broker* entry = own_entry(context_.image());
    return entry != nullptr && (!entry->fenced || (serves_unfenced() && !publisher_.failure()));
  };
  // Without ZooKeeper here, a controller elsewhere may still have it: that gets one session's time.
  const io::Instant began = context_.now();
  const auto deadline = [&] {
    return began + (follower.reads_store() ? context_.timing.patience() : context_.timing.session);
  };
  while (is_known_live() && !follower.diverged() && context_.now() < deadline()) {
    co_await context_.changes().wait(deadline() - context_.now());
  }
  if (is_known_live()) log::warn("stopping without a hand-over, as the controller did not confirm one");
  co_await hand_over_role();
  heartbeats_.cancel();
}

io::Task<> Member::hand_over_role() {
  challenger_.retire();
  if (!context_.in_office()) co_return;
  const auto has_successor = [&] {
    for (const auto& [id, broker] : context_.image().brokers()) {
      if (id != self_.id && broker.eligible()) return true;
    }
    return false;
  };
  const io::Instant deadline = context_.now() + context_.timing.own_stall();
  // Behind all that was asked before, which thus gets its answer.
  io::Promise<Result<bool>> flushed;
  const io::Future<Result<bool>> flush = flushed.future();
  scope_.spawn(context_.sequencer.decide([](Draft&) { return true; }), std::move(flushed));
  co_await within(context_.timing.overdue(), flush);
  context_.sequencer.resign({Errc::not_controller, "The controller is stopping: try again."});
  context_.store.release();
  while (context_.follower.claim().controller == self_.id && context_.follower.reads_store() &&
         has_successor() && context_.now() < deadline) {
    co_await context_.changes().wait(deadline - context_.now());
  }
}

}  // namespace millrace::controller
