#include "controller/member/desk.h"

#include <algorithm>

#include "controller/brokers.h"
#include "controller/partitions.h"
#include "controller/topics.h"

namespace millrace::controller {
namespace {

using metadata::BrokerEpoch;

// A decision that can itself fail, and its commit, as one result.
template <typename T>
Result<T> flatten(Result<Result<T>> decided) {
  if (!decided) return fail(std::move(decided.error()));
  return std::move(*decided);
}

}  // namespace

void Desk::begin_term(BrokerId deposed, BrokerEpoch deposed_epoch) {
  scope_.cancel();
  warden_ = std::make_unique<Warden>(context_, deposed, deposed_epoch);
  scope_.spawn(end_term_when_over(context_.sequencer.epoch()));
}

io::Task<> Desk::end_term_when_over(metadata::ControllerEpoch term) {
  while (context_.sequencer.epoch() == term) co_await context_.changes().wait();
  warden_.reset();
}

void Desk::on_heartbeats_ended(BrokerId broker) {
  if (warden_) warden_->on_heartbeats_ended(broker);
}

protocol::Standing Desk::standing(const Result<>& outcome) const {
  protocol::Standing standing = context_.standing();
  standing.invites_takeover = warden_ && warden_->invites_takeover();
  if (!outcome) wire::put_error(standing, outcome.error());
  return standing;
}

io::Task<Result<>> Desk::admit_unregistered(protocol::Sender sender) {
  if (context_.is_foreign(sender)) {
    co_return fail(Errc::wrong_cluster, "this address belongs to cluster {}", context_.image().cluster_id());
  }
  const io::Instant deadline = context_.now() + context_.timing.heartbeat;
  while (context_.sequencer.claiming() && context_.now() < deadline) {
    co_await context_.changes().wait(deadline - context_.now());
  }
  // With a newer epoch, the sender knows of decisions that this controller does not. With an older one,
  // the request may have been overtaken by others that were decided in another term.
  if (!context_.sequencer.active() || sender.controller_epoch != context_.sequencer.epoch().value) {
    co_return fail(Errc::not_controller, "Broker {} is not the controller of epoch {}.", context_.self(),
                   sender.controller_epoch);
  }
  co_return Result<>();
}

io::Task<Result<>> Desk::admit(protocol::Sender sender) {
  if (Result<> admitted = co_await admit_unregistered(sender); !admitted) co_return admitted;
  co_return check_broker_epoch(context_.image(), BrokerId(sender.broker_id),
                               BrokerEpoch(sender.broker_epoch));
}

io::Task<protocol::RegisterMemberResponse> Desk::answer(protocol::RegisterMemberRequest request) {
  if (const Result<> admitted = co_await admit_unregistered(request.sender); !admitted) {
    co_return protocol::RegisterMemberResponse{standing(admitted)};
  }
  const Registration registration = wire::unpack(request);
  Result<Admission> admission = co_await enrol(registration, BrokerEpoch(request.sender.broker_epoch));
  if (!admission && admission.error().code == Errc::duplicate_broker) {
    admission = fail(co_await judge_duplicate(registration, admission.error()));
  }
  if (!admission) co_return protocol::RegisterMemberResponse{standing(fail(admission.error()))};
  co_return protocol::RegisterMemberResponse{standing(), admission->epoch.value,
                                             wire::pack(admission->producer_ids)};
}

io::Task<Result<Desk::Admission>> Desk::enrol(Registration registration, BrokerEpoch replaces) {
  if (!registration.id.valid() || !registration.incarnation.valid()) {
    co_return fail(Errc::invalid_request, "A registration needs a broker id and an incarnation.");
  }
  while (true) {
    Result<Admission> admission =
        flatten(co_await context_.sequencer.decide([this, registration, replaces](Draft& draft) {
          return decide_enrolment(draft, registration, replaces);
        }));
    if (!admission || admission->epoch.valid()) co_return admission;
  }
}

Result<Desk::Admission> Desk::decide_enrolment(Draft& draft, const Registration& registration,
                                               BrokerEpoch replaces) const {
  // A request that a dead process left in the network must not displace its successor.
  const metadata::Broker* holder = draft.image().find_broker(registration.id);
  if (holder != nullptr && holder->incarnation != registration.incarnation && holder->epoch != replaces) {
    return fail(Errc::stale_broker_epoch, "Broker {} has registered again meanwhile.", registration.id);
  }
  if (draft.image().cluster_id().empty()) {
    MILLRACE_TRY(
        identify_cluster(draft, context_.config, context_.runtime.random, registration.newest_level));
  }
  MILLRACE_TRY_VALUE(epoch,
                     register_broker(draft, context_.config, registration, context_.follower.index() + 1));
  if (!epoch) return Admission();
  // A single node has no peer that could ask for it too early, and so saves a second sync.
  if (!context_.in_cluster()) MILLRACE_TRY(unfence_broker(draft, registration.id, *epoch));
  return Admission{*epoch, allocate_producer_ids(draft, registration.id, *epoch).value_or(ProducerIdBlock())};
}

// The refusal is final only if the id's holder shows that it lives. Otherwise it will soon be fenced.
io::Task<Error> Desk::judge_duplicate(Registration registration, Error refusal) {
  const io::Instant asked = context_.now();
  co_await io::sleep(context_.timing.overdue());
  const metadata::Broker* holder = context_.image().find_broker(registration.id);
  if (warden_ && holder != nullptr && holder->eligible()) {
    if (warden_->heard_since(holder->id, asked)) co_return refusal;
    if (holder->endpoints == registration.endpoints) {
      warden_->fence(holder->id, holder->epoch, "a process with another data folder has its address");
    }
  }
  co_return Error{Errc::timed_out, "Another process holds this id, and has yet to be fenced."};
}

void Desk::note_heartbeat(const protocol::MemberHeartbeatRequest& request) {
  const metadata::ImagePtr image = context_.follower.view().image;
  const metadata::Broker& broker = *image->find_broker(BrokerId(request.sender.broker_id));
  const int64_t stuck_ms = std::clamp<int64_t>(request.stuck_ms, 0, int64_t{INT32_MAX} * 4);
  // First, so that the decision that unfences the broker knows of it.
  bool news = context_.sequencer.positions().health().note(
      broker.id, broker.epoch, {wire::unpack(request.offline), wire::unpack(request.full)});
  if (warden_) {
    warden_->on_heartbeat(
        broker, {metadata::LogIndex(request.applied_index), io::Millis(stuck_ms), request.stopping});
  }
  for (const auto& [topic, index, asked_at, last_epoch, end_offset, damaged] : request.positions) {
    news |= context_.sequencer.positions().note(
        *image, broker.id, broker.epoch, LeaderEpoch(asked_at),
        {{topic, index}, LeaderEpoch(last_epoch), Offset(end_offset), damaged});
  }
  if (news) context_.sequencer.reconcile_soon();
}

void Desk::add_roll(protocol::MemberHeartbeatResponse& response, int64_t known_version) const {
  const ReplicaHealth& health = context_.sequencer.positions().health();
  const int64_t version = ((int64_t{context_.sequencer.epoch().value} + 1) << 32) + health.version();
  response.roll_version = version;
  if (version == known_version) return;
  for (const auto& [broker, offline] : health.all_offline())
    response.roll.push_back({broker.value, wire::pack(offline)});
}

io::Task<protocol::MemberHeartbeatResponse> Desk::answer(protocol::MemberHeartbeatRequest request) {
  const Result<> admitted = co_await admit(request.sender);
  const metadata::Position received{metadata::LogIndex(request.received_index),
                                    static_cast<uint64_t>(request.received_chain)};
  const Follower& follower = context_.follower;
  protocol::MemberHeartbeatResponse response;
  if (admitted) note_heartbeat(request);

  const io::Instant deadline =
      context_.now() + std::min<io::Duration>(io::Millis(request.max_wait_ms), context_.timing.session);
  std::vector<metadata::Entry> entries;
  // A sender whose epoch is stale gets entries too: they tell it who has replaced it.
  if (admitted || admitted.error().code == Errc::stale_broker_epoch)
    entries = follower.entries_after(received);
  // A snapshot cannot be checked against the sender's history, so it must not paper over a rollback.
  if (admitted && entries.empty() && received.index < follower.index() && !request.reads_store &&
      !follower.contradicts(received)) {
    response.snapshot = wire::pack(
        co_await io::run_on(context_.runtime.pool, [view = follower.view()] { return snapshot_of(view); }));
  }
  while (admitted && entries.empty() && !response.snapshot && context_.sequencer.active() &&
         context_.now() < deadline) {
    co_await context_.changes().wait(deadline - context_.now());
    entries = follower.entries_after(received);
  }
  for (metadata::Entry& entry : entries) response.entries.push_back(wire::pack(std::move(entry)));
  if (admitted && context_.sequencer.active()) add_roll(response, request.roll_version);
  response.standing = standing(admitted);
  co_return response;
}

io::Task<protocol::AlterIsrResponse> Desk::answer(protocol::AlterIsrRequest request) {
  if (const Result<> admitted = co_await admit(request.sender); !admitted) {
    co_return protocol::AlterIsrResponse{standing(admitted)};
  }
  const BrokerId leader(request.sender.broker_id);
  const BrokerEpoch epoch(request.sender.broker_epoch);
  // A leader trusts a refusal, so an earlier attempt that arrives after it must not be granted.
  if (warden_ && !warden_->is_newest_isr_request(leader, epoch, request.sequence)) {
    co_return protocol::AlterIsrResponse{standing(fail(Errc::timed_out, "A later request came first."))};
  }
  std::vector<IsrChange> changes;
  changes.reserve(request.changes.size());
  for (const auto& change : request.changes) changes.push_back(wire::unpack(change));
  const auto outcomes = co_await context_.sequencer.decide([=, &context = context_](Draft& draft) {
    return alter_isr(draft, context.config, leader, epoch, changes, context.sequencer.positions().health());
  });
  if (!outcomes) co_return protocol::AlterIsrResponse{standing(fail(outcomes.error()))};
  // A leader whose disk is full may now have a follower to hand over to.
  if (context_.sequencer.positions().health().is_ailing(leader)) context_.sequencer.reconcile_soon();
  protocol::AlterIsrResponse response{standing()};
  for (size_t i = 0; i < changes.size(); ++i) {
    response.outcomes.push_back(wire::pack(changes[i].partition, (*outcomes)[i]));
  }
  co_return response;
}

io::Task<protocol::ReserveProducerIdsResponse> Desk::answer(protocol::ReserveProducerIdsRequest request) {
  if (const Result<> admitted = co_await admit(request.sender); !admitted) {
    co_return protocol::ReserveProducerIdsResponse{standing(admitted)};
  }
  const Result<ProducerIdBlock> block =
      flatten(co_await context_.sequencer.decide([sender = request.sender](Draft& draft) {
        return allocate_producer_ids(draft, BrokerId(sender.broker_id), BrokerEpoch(sender.broker_epoch));
      }));
  if (!block) co_return protocol::ReserveProducerIdsResponse{standing(fail(block.error()))};
  co_return protocol::ReserveProducerIdsResponse{standing(), wire::pack(*block)};
}

io::Task<protocol::EnsureTopicsResponse> Desk::answer(protocol::EnsureTopicsRequest request) {
  if (const Result<> admitted = co_await admit(request.sender); !admitted) {
    co_return protocol::EnsureTopicsResponse{standing(admitted)};
  }
  const auto outcomes = co_await context_.sequencer.decide([&context = context_,
                                                            names = std::move(request.names)](Draft& draft) {
    return ensure_topics(draft, context.config, context.runtime.random, names, /*with_transactions=*/true);
  });
  if (!outcomes) co_return protocol::EnsureTopicsResponse{standing(fail(outcomes.error()))};
  protocol::EnsureTopicsResponse response{standing(), context_.follower.index().value};
  for (const Result<>& outcome : *outcomes) {
    auto& packed = response.outcomes.emplace_back();
    if (!outcome) wire::put_error(packed, outcome.error());
  }
  co_return response;
}

}  // namespace millrace::controller
