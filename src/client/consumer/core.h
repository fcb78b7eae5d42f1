#pragma once

#include "client/consumer/fetcher.h"
#include "client/consumer/group.h"

namespace millrace::client {

// The calls of BasicConsumer. One loop, except where noted.
class ConsumerCore {
 public:
  ConsumerCore(const Context& context, ConsumerOptions options) : desk_(context, std::move(options)) {}

  io::Task<Outcome<>> subscribe(std::vector<std::string> topics, RebalanceCallbacks callbacks);
  io::Task<Outcome<>> assign(std::vector<TopicPartition> partitions);
  io::Task<Outcome<>> unsubscribe(Program& program);
  io::Task<Outcome<std::vector<TopicPartition>>> assignment();

  io::Task<Outcome<Records>> poll(io::Millis timeout, Program& program);
  // On the program's thread: a poll that does not wait, and gives nothing if the loop has a say.
  Feeds::Taken poll_buffer();
  // Any thread. Follow it with stir().
  void wake() { woken_ = true; }
  // Has everything that waits look again.
  void stir() { desk_.changed.notify(); }

  io::Task<Outcome<>> seek(Offsets offsets);
  io::Task<Outcome<>> seek_to_time(std::vector<TopicPartition> partitions, int64_t time);
  io::Task<Outcome<Offsets>> offsets_at(std::vector<TopicPartition> partitions, int64_t time);
  io::Task<Outcome<Offsets>> positions();
  io::Task<Outcome<>> set_paused(std::vector<TopicPartition> partitions, bool paused);

  // The positions, if no offsets are given.
  io::Task<Outcome<>> commit(std::optional<Offsets> offsets);
  io::Task<Outcome<Offsets>> committed(std::vector<TopicPartition> partitions);
  io::Task<Outcome<GroupMembership>> membership();

  io::Task<Outcome<>> close(Program& program);
  // For the destructor: no new commit and no callback.
  io::Task<Outcome<>> abandon();

  Outcome<> require_open() const;

 private:
  class Turn;

  Outcome<> require_turn(std::string_view call) const;
  Outcome<> require_assigned(const std::vector<TopicPartition>& partitions, std::string_view call);
  Outcome<Records> poll_once();
  io::Task<Outcome<>> commit_on_leaving();
  io::Task<Outcome<>> let_go(Program& program, bool for_good);
  void track_only(std::set<std::string> topics);

  Desk desk_;
  Locator locator_{desk_};
  Fetcher fetcher_{desk_};
  Committer committer_{desk_};
  Handover handover_{desk_, committer_, locator_};
  Group group_{desk_, handover_};
  std::set<std::string> tracked_;
  std::atomic<bool> woken_ = false;
  bool is_assigned_ = false;
  bool is_in_turn_ = false;
  bool is_closed_ = false;
};

}  // namespace millrace::client
