#pragma once

#include "client/consumer/backlog.h"

namespace millrace::client {

// One assigned partition: where the program is in it, who leads it, and what has been fetched. It does no
// I/O: it says what it needs, and is told the answers.
class Feed {
 public:
  // What must be asked before it can be fetched.
  enum class Need { nothing, commit, time, validation };

  // Without `from_commit` it starts where auto.offset.reset says.
  Feed(TopicPartition name, const ReadingRules& rules, bool from_commit);

  const TopicPartition& name() const { return name_; }
  // Changes whenever answers that are on their way become worthless.
  uint64_t version() const { return version_; }

  // The program's side.
  const std::optional<Position>& position() const { return position_; }
  // The position without what poll number `poll` gave.
  std::optional<Position> position_before(uint64_t poll) const;
  void seek(int64_t offset);
  void seek_to_time(int64_t time);
  void set_paused(bool paused);
  const Backlog& backlog() const { return backlog_; }
  // Finishes a decompressed batch if it holds one, and otherwise reads all that fits.
  void read(Parcel& parcel, uint64_t poll);
  // Nothing is asked or fetched until the program has been told. It comes after the records before it.
  bool has_problem() const { return problem_ && backlog_.fetches() == 0; }
  ClientError take_problem();
  bool is_paused() const { return paused_; }

  // The cluster's side.
  void follow(const TopicView& topic);
  bool is_missing() const { return missing_; }
  TopicId topic_id() const { return topic_id_; }
  BrokerId leader() const { return leader_.leader; }
  LeaderEpoch leader_epoch() const { return leader_.epoch; }
  // Rests until the next follow().
  void doubt();
  void fail(ClientError problem);

  // Nothing while a question is out, or cannot be asked yet.
  Need need() const;
  int64_t wanted_time() const { return *time_; }
  void start_asking() { asking_ = true; }
  void found_commit(std::optional<Position> commit);
  void found_offset(int64_t offset);
  // Where the leader says that the position's epoch ends. The offset is negative if it does not know.
  void found_epoch_end(Position end);

  bool can_fetch() const;
  // Whether no fetch is out for its present position and leader.
  bool is_new_to_fetch() const { return !in_fetch_; }
  int64_t start_fetch();
  // `turn` grows with each call. Those that were served longest ago go first in a request.
  void receive(Fetched fetched, uint64_t turn);
  uint64_t last_served() const { return last_served_; }
  void found_out_of_range();
  // Drops what was fetched, and the answers that are on their way.
  void discard();

 private:
  bool needs_validation() const;
  void move_to(std::optional<Position> position);
  void reset(std::string_view why, int broker_code = 0);
  void fail_to_read(const Error& error, int64_t offset);

  const TopicPartition name_;
  const ReadingRules& rules_;
  uint64_t version_ = 1;
  bool paused_ = false;
  std::optional<ClientError> problem_;

  // Without a position it waits for `time_`, or else for the group's commit, or else for a seek.
  std::optional<Position> position_;
  std::optional<int64_t> time_;
  std::optional<ClientError> stranded_;
  bool asking_ = false;
  uint64_t last_poll_ = 0;
  std::optional<Position> before_last_poll_;

  TopicId topic_id_;
  TopicId former_topic_id_;
  TopicView::Partition leader_;
  LeaderEpoch validated_in_;
  bool missing_ = false;
  bool doubted_ = false;
  bool was_fetched_ = false;  // From this position, which so belongs to this topic and to no namesake.

  Backlog backlog_;
  int64_t next_fetch_ = -1;
  bool overtaken_ = false;  // What follows the backlog is out of range.
  bool in_fetch_ = false;
  uint64_t last_served_ = 0;
};

}  // namespace millrace::client
