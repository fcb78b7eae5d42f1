#include "client/consumer/feed.h"

namespace millrace::client {

Feed::Feed(TopicPartition name, const ReadingRules& rules, bool from_commit)
    : name_(std::move(name)), rules_(rules), backlog_(rules) {
  if (!from_commit) reset("there is no offset to start from");
}

std::optional<Position> Feed::position_before(uint64_t poll) const {
  const bool moved = position_ && last_poll_ == poll && before_last_poll_;
  return moved && before_last_poll_->offset < position_->offset ? before_last_poll_ : position_;
}

void Feed::seek(int64_t offset) { move_to(Position{offset}); }

void Feed::seek_to_time(int64_t time) {
  move_to(std::nullopt);
  time_ = time;
}

void Feed::set_paused(bool paused) {
  if (paused) backlog_.drop_expanded_batch();
  paused_ = paused;
}

void Feed::read(Parcel& parcel, uint64_t poll) {
  if (paused_ || backlog_.fetches() == 0) return;
  if (std::exchange(last_poll_, poll) != poll) before_last_poll_ = position_;
  const Result<> read = backlog_.holds_expanded_batch() ? backlog_.read_open_batch(parcel, *position_)
                                                        : backlog_.read(parcel, *position_);
  if (!read) {
    discard();
    fail_to_read(read.error(), position_->offset);
  } else if (overtaken_ && backlog_.fetches() == 0) {
    found_out_of_range();
  }
}

ClientError Feed::take_problem() { return *std::exchange(problem_, stranded_); }

void Feed::follow(const TopicView& topic) {
  doubted_ = false;
  const auto index = static_cast<size_t>(name_.partition);
  const bool was_missing = missing_;
  // A broker whose metadata lags may still describe the topic that was deleted.
  missing_ = index >= topic.partitions.size() || (topic.id.valid() && topic.id == former_topic_id_);
  if (missing_) {
    leader_.leader = BrokerId();
    return;
  }
  if (was_missing) problem_ = stranded_;
  if (topic.id.valid() && topic.id != topic_id_) {
    former_topic_id_ = std::exchange(topic_id_, topic.id);
    if (was_fetched_ && former_topic_id_.valid()) reset("the topic was deleted and created again");
    discard();
  }
  const TopicView::Partition& heard = topic.partitions[index];
  // A new leader may lack what was fetched from the old one.
  if (heard.epoch != leader_.epoch) discard();
  leader_ = heard;
}

void Feed::doubt() {
  doubted_ = true;
  asking_ = false;
}

void Feed::fail(ClientError problem) {
  problem_ = std::move(problem);
  asking_ = false;
}

Feed::Need Feed::need() const {
  if (asking_ || doubted_ || problem_) return Need::nothing;
  if (!position_ && !time_) return Need::commit;
  if (!leader().valid()) return Need::nothing;
  if (!position_) return Need::time;
  return needs_validation() ? Need::validation : Need::nothing;
}

bool Feed::needs_validation() const {
  return position_->epoch.valid() && leader_.epoch.valid() && position_->epoch != leader_.epoch &&
         validated_in_ != leader_.epoch;
}

void Feed::found_commit(std::optional<Position> commit) {
  commit ? move_to(commit) : reset("the group has no offset for it");
}

void Feed::found_offset(int64_t offset) { move_to(Position{offset}); }

void Feed::found_epoch_end(Position end) {
  asking_ = false;
  if (end.offset >= 0 && end.offset < position_->offset) {
    if (!rules_.reset_to) {
      return reset(fmt::format("its log was cut back to offset {}, before the position {}", end.offset,
                               position_->offset));
    }
    position_ = end;
    discard();
  }
  validated_in_ = leader_.epoch;
}

bool Feed::can_fetch() const {
  return position_ && leader().valid() && !paused_ && !doubted_ && !problem_ && !overtaken_ &&
         !needs_validation();
}

int64_t Feed::start_fetch() {
  in_fetch_ = true;
  return next_fetch_;
}

void Feed::receive(Fetched fetched, uint64_t turn) {
  in_fetch_ = false;
  was_fetched_ = true;
  validated_in_ = leader_.epoch;
  if (fetched.batches.empty()) return;
  last_served_ = turn;
  fetched.partition = name_;
  const Result<int64_t> next = backlog_.add(std::move(fetched), next_fetch_);
  if (!next) return fail_to_read(next.error(), next_fetch_);
  next_fetch_ = *next;
}

void Feed::found_out_of_range() {
  overtaken_ = true;
  if (backlog_.fetches() > 0) return;
  reset(fmt::format("offset {} is out of range", next_fetch_),
        std::to_underlying(ErrorCode::offset_out_of_range));
}

void Feed::move_to(std::optional<Position> position) {
  position_ = position;
  time_.reset();
  stranded_.reset();
  problem_.reset();
  validated_in_ = LeaderEpoch();
  was_fetched_ = false;
  discard();
}

void Feed::discard() {
  ++version_;
  backlog_.clear();
  asking_ = overtaken_ = in_fetch_ = false;
  if (position_) next_fetch_ = position_->offset;
}

void Feed::reset(std::string_view why, int broker_code) {
  if (rules_.reset_to) return seek_to_time(*rules_.reset_to);
  move_to(std::nullopt);
  const std::string message = fmt::format("{}: {}, and auto.offset.reset is none", subject(name_), why);
  problem_ = stranded_ = ClientError(Kind::out_of_range, message, broker_code);
}

void Feed::fail_to_read(const Error& error, int64_t offset) {
  fail(failure(Kind::corrupt, "{} at offset {}: {}", subject(name_), offset, error.message).error());
}

}  // namespace millrace::client
