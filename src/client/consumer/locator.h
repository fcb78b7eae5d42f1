#pragma once

#include <map>
#include <vector>

#include "client/consumer/desk.h"

namespace millrace::client {

// Tells each feed who leads its partition, and finds or validates its position.
class Locator {
 public:
  explicit Locator(Desk& desk);

  // It asks for no positions until they are needed, since a seek often comes first.
  void start();
  void stop() { active_ = false; }

  // Call it after adding feeds.
  void follow_cluster();
  // Waits until these have positions. Those that are no longer assigned do not count.
  io::Task<Outcome<>> await_positions(Partitions partitions);
  // An error once for each default.api.timeout.ms in which no broker has answered.
  std::optional<ClientError> take_outage();

 private:
  struct Question {
    Feed::Need need;
    BrokerId leader;
    int64_t time = 0;

    auto operator<=>(const Question&) const = default;
  };

  struct Batch {
    std::vector<Feeds::Ticket> tickets;
    Positions positions;  // To be validated.
    bool is_ahead_of_metadata = false;

    std::vector<TopicPartition> names() const;
  };

  io::Task<> watch_cluster();
  void note_missing(Feed& feed, const TopicView& topic);
  io::Task<> run();
  std::map<Question, Batch> plan();
  io::Task<> settle(Question question, Batch batch);
  io::Task<Outcome<Positions>> look_up(Question question, const Batch& batch);
  Outcome<std::optional<TopicPartition>> first_without_position(const Partitions& partitions);

  Desk& desk_;
  bool active_ = false;
  bool lacks_leader_ = false;
  std::map<TopicPartition, io::Instant> missing_since_;
  std::optional<io::Instant> cut_off_since_;
  io::Scope tasks_;
};

}  // namespace millrace::client
