#include "controller/member/challenger.h"

#include "base/log.h"
#include "client/connection.h"

namespace millrace::controller {

struct Challenger::Poll {
  size_t agreeing = 1;
  size_t unanswered = 0;
  bool vetoed = false;
  Signal progress;
};

void Challenger::start(Uuid data_folder) {
  data_folder_ = data_folder;
  scope_.spawn(run());
}

bool Challenger::is_current(metadata::Claim claim) {
  if (watched_ != context_.follower.claim()) {
    watched_ = context_.follower.claim();
    watch_.new_claim(context_.now());
  }
  return claim == watched_;
}

void Challenger::note_reply(metadata::Claim claim, const protocol::Standing& standing) {
  if (!is_current(claim)) return;
  if (standing.error_code == protocol::ErrorCode::inconsistent_cluster_id) {
    watch_.refused();
  } else if (standing.in_office) {
    watch_.answered(standing.invites_takeover, context_.now());
    return;
  } else {
    watch_.disowned(context_.now());
  }
  context_.changes().notify();
}

void Challenger::note_failure(metadata::Claim claim, const Error& error) {
  if (!is_current(claim) || error.code != Errc::connection_refused) return;
  watch_.refused();
  context_.changes().notify();
}

ControllerWatch::View Challenger::view() const {
  const Follower& follower = context_.follower;
  ControllerWatch::View view{.controller = follower.claim().controller,
                             .store_reachable = follower.reads_store(),
                             .controller_present = follower.claimant_present()};
  for (const auto& [id, broker] : context_.image().brokers()) {
    if (!broker.fenced && id != view.controller) view.witnesses.push_back(id);
  }
  // This process holds the folder's lock, so the one that made such a claim has ended.
  const metadata::Broker* registered = context_.image().find_broker(context_.self());
  view.own_claim = view.controller == context_.self() &&
                   (has_claimed_ || (registered != nullptr && registered->data_folder == data_folder_));
  return view;
}

// Without ZooKeeper, only other brokers' answers can tell it that the controller has been replaced.
bool Challenger::may_be_misinformed() const {
  if (context_.follower.reads_store() || context_.follower.diverged()) return false;
  return context_.sequencer.active() || watch_.suspicion(context_.now()) == Suspicion::unreachable;
}

io::Task<> Challenger::run() {
  using Move = ControllerWatch::Move;
  while (true) {
    const metadata::Claim seen = context_.follower.claim();
    is_current(seen);
    const ControllerWatch::View known = view();
    const Move move = watch_.next_move(known, context_.now());
    if (may_be_misinformed()) co_await poll(known.witnesses, false);
    if (move == Move::wait || retired_ || context_.sequencer.active()) {
      const bool uneasy = watch_.uneasy(context_.now()) && known.store_reachable;
      co_await context_.changes().wait(uneasy ? context_.timing.retry() : context_.timing.heartbeat);
      continue;
    }
    if (co_await poll(known.witnesses, move == Move::poll) && is_current(seen) && !retired_)
      co_await claim(seen);
    if (!context_.sequencer.active()) co_await io::sleep(context_.timing.retry());
  }
}

// Even a claim that needs no majority is put to the others: one of them may know that ZooKeeper has lost
// entries that this broker never saw.
io::Task<bool> Challenger::poll(std::vector<BrokerId> witnesses, bool needs_majority) {
  Poll poll;
  io::Scope asking;
  for (const BrokerId witness : witnesses) {
    const std::optional<io::Address> address = context_.address_of(witness);
    if (witness != context_.self() && address) asking.spawn(ask_witness(*address, poll));
  }
  const auto has_majority = [&] { return ControllerWatch::is_majority(poll.agreeing, witnesses.size()); };
  while (poll.unanswered > 0 && !(needs_majority && has_majority())) co_await poll.progress.wait();
  co_return !poll.vetoed && (!needs_majority || has_majority());
}

io::Task<> Challenger::ask_witness(io::Address address, Poll& poll) {
  ++poll.unanswered;
  const protocol::ChallengeControllerRequest request{context_.sender({}), watched_.controller.value};
  const io::Duration timeout = context_.timing.overdue();
  const auto connection = co_await client::Connection::open(context_.runtime.network, std::move(address),
                                                            context_.client_id(), timeout);
  if (connection) {
    if (const auto reply = co_await (*connection)->call(request, wire::kVersion, timeout)) {
      context_.follower.hear_of(wire::claim_of(reply->body.standing));
      poll.agreeing += reply->body.agrees ? 1 : 0;
      poll.vetoed |= reply->body.diverged_at > context_.follower.index().value;
    }
  }
  --poll.unanswered;
  poll.progress.notify();
}

io::Task<> Challenger::claim(metadata::Claim seen) {
  const metadata::Broker* predecessor = context_.image().find_broker(seen.controller);
  const bool depose = predecessor != nullptr && seen.controller != context_.self() &&
                      watch_.suspicion(context_.now()) == Suspicion::unreachable;
  const metadata::BrokerEpoch predecessor_epoch = depose ? predecessor->epoch : metadata::BrokerEpoch();
  const Result<> taken = co_await context_.sequencer.take_over(seen.epoch);
  // After an unknown outcome the store may name this broker.
  has_claimed_ |= taken || taken.error().code != Errc::not_controller;
  if (!taken) co_return;
  log::info("now the controller (epoch {})", context_.sequencer.epoch());
  desk_.begin_term(depose ? seen.controller : BrokerId(), predecessor_epoch);
}

protocol::ChallengeControllerResponse Challenger::answer(
    const protocol::ChallengeControllerRequest& request) {
  if (context_.is_foreign(request.sender)) return {};
  const metadata::Claim challenged{metadata::ControllerEpoch(request.sender.controller_epoch),
                                   BrokerId(request.controller_id)};
  context_.follower.hear_of(challenged);
  const bool suspects = is_current(challenged) && watch_.suspicion(context_.now()) != Suspicion::none;
  return {.standing = context_.standing(),
          .agrees = suspects && !context_.sequencer.claiming(),
          .diverged_at = context_.follower.diverged() ? context_.follower.index().value : -1};
}

}  // namespace millrace::controller
