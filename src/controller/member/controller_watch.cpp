#include "controller/member/controller_watch.h"

#include <algorithm>

namespace millrace::controller {

void ControllerWatch::new_claim(io::Instant now) {
  timer_start_ = claimed_ = now;
  suspected_since_.reset();
  ever_answered_ = refused_ = unwilling_ = false;
}

void ControllerWatch::answered(bool invites_takeover, io::Instant now) {
  timer_start_ = now;
  ever_answered_ = true;
  refused_ = false;
  unwilling_ = invites_takeover;
}

void ControllerWatch::disowned(io::Instant now) { answered(true, now); }

Suspicion ControllerWatch::suspicion(io::Instant now) const {
  // A new controller may have moved, and needs a moment to register its address.
  const bool address_known = ever_answered_ || now - claimed_ >= timing_.overdue();
  if ((refused_ && address_known) || now - timer_start_ >= timing_.session) return Suspicion::unreachable;
  return unwilling_ ? Suspicion::unwilling : Suspicion::none;
}

bool ControllerWatch::uneasy(io::Instant now) const {
  return refused_ || unwilling_ || now - timer_start_ > timing_.overdue();
}

ControllerWatch::Move ControllerWatch::next_move(const View& view, io::Instant now) {
  const bool stalled = now - std::exchange(last_tick_, now) > timing_.own_stall();
  const bool store_returned = !std::exchange(store_reachable_, view.store_reachable) && view.store_reachable;
  if (stalled || store_returned) timer_start_ = now;
  // The controller may need a moment longer to find ZooKeeper again.
  if (store_returned) lenient_until_ = now + timing_.own_stall();
  if (!view.store_reachable) return Move::wait;
  if (!view.controller.valid() || view.own_claim) return Move::claim;

  // A broker that has only just started need not wait out a controller whose session has ended.
  const bool vacant = !view.controller_present && !ever_answered_ && refused_;
  const Suspicion doubt = suspicion(now);
  if (!vacant && (doubt == Suspicion::none || (doubt == Suspicion::unwilling && now < lenient_until_))) {
    suspected_since_.reset();
    return Move::wait;
  }
  if (!suspected_since_) suspected_since_ = now;
  const auto place = std::ranges::find(view.witnesses, self_);
  if (now - *suspected_since_ < (place - view.witnesses.begin()) * timing_.heartbeat / 2) return Move::wait;
  if (!view.controller_present) return Move::claim;
  return place != view.witnesses.end() ? Move::poll : Move::wait;
}

}  // namespace millrace::controller
