#include "client/consumer/group.h"

namespace millrace::client {
namespace {

constexpr io::Millis kTimeToLeave(2000);

}  // namespace

Group::Group(Desk& desk, Handover& handover)
    : desk_(desk),
      handover_(handover),
      member_(desk.context.settings.text("group.protocol") == "consumer"
                  ? make_modern_member(desk, handover)
                  : make_classic_member(desk, handover)) {}

Outcome<> Group::attend() {
  if (fenced_) return failure(*fenced_);
  if (running_.empty()) running_.spawn(run());
  return {};
}

void Group::subscription_changed() {
  if (is_taking_part_) member_->reconsider();
}

void Group::set_waiting(bool waiting) {
  is_waiting_ = waiting;
  note_poll();
}

io::Task<> Group::leave(bool for_good) {
  running_.cancel();
  is_taking_part_ = false;
  Attempts attempts(desk_.context, kTimeToLeave);
  if (!fenced_) co_await member_->leave(for_good, attempts);
}

io::Task<> Group::run() {
  const io::Duration interval = desk_.context.settings.millis("max.poll.interval.ms");
  std::optional<ClientError> ending;
  io::Scope parts;
  is_taking_part_ = true;
  parts.spawn(take_part(ending));
  parts.spawn(watch_topics());
  while (!ending) {
    const io::Duration away = is_waiting_ ? io::Duration(0) : desk_.context.clock.now() - polled_at_.load();
    if (away >= interval) break;
    co_await desk_.group_changed.wait(interval - away);
  }
  parts.cancel();
  is_taking_part_ = false;
  handover_.lose();
  if (ending) desk_.report(*ending);
  if (ending && ending->kind() == Kind::fenced) fenced_ = ending;
  Attempts attempts(desk_.context, kTimeToLeave);
  if (!ending) desk_.reason_to_leave = "no poll within max.poll.interval.ms";
  if (!fenced_) co_await member_->leave(/*for_good=*/false, attempts);
  desk_.reason_to_leave.reset();
  // That poll joins again.
  desk_.call_for_poll();
}

io::Task<> Group::take_part(std::optional<ClientError>& ending) {
  ending = co_await member_->take_part();
  desk_.group_changed.notify();
}

// A topic that does not exist may yet be made, but one with an impossible name, or forbidden, is an error.
io::Task<> Group::watch_topics() {
  while (true) {
    for (const std::string& name : desk_.subscription) {
      const auto topic = desk_.cluster.find(name);
      if (!topic || topic->error == ErrorCode::none || is_retriable(topic->error)) continue;
      const ClientError error = refusal(topic->error, topic_subject(name));
      if (error.kind() != Kind::not_found) desk_.report(error);
    }
    co_await desk_.cluster.refreshed().wait();
    member_->reconsider();
  }
}

}  // namespace millrace::client
