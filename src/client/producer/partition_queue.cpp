#include "client/producer/partition_queue.h"

namespace millrace::client::producer {
namespace {

// A broker recognises a retry of only this many of a producer's last batches.
constexpr size_t kRetryWindow = 5;
// Far less than brokers remember an idle producer.
constexpr std::chrono::seconds kTrust(10);

bool is_about_sequence(ErrorCode code) {
  return code == ErrorCode::out_of_order_sequence_number || code == ErrorCode::unknown_producer_id;
}

// Whether a part of the batch might be taken.
bool is_about_content(ErrorCode code) {
  using enum ErrorCode;
  return code == message_too_large || code == record_list_too_large || code == invalid_record ||
         code == invalid_timestamp || code == corrupt_message;
}

}  // namespace

// A leader that knows nothing of a producer takes any sequence, so a second batch could overtake a first that
// failed. Hence batches go one at a time until one has been stored.
size_t PartitionQueue::window(io::Instant now) const {
  if (draining_) return 0;
  if (guarantee_ == Guarantee::unacknowledged) return kRetryWindow;
  return guarantee_ == Guarantee::ordered || has_gap_ || now >= known_until_ ? 1 : kRetryWindow;
}

std::shared_ptr<Batch> PartitionQueue::next(io::Instant now) const {
  const size_t end = std::min(window(now), batches_.size());
  for (size_t index = 0; index < end; ++index) {
    if (!batches_[index]->in_flight && !batches_[index]->fate) return batches_[index];
  }
  return nullptr;
}

bool PartitionQueue::has_spoiled(Identity current) const {
  return has_gap_ && !batches_.front()->stamp && next_stamp_.identity == current;
}

void PartitionQueue::launch(Batch& batch, Identity current) {
  batch.in_flight = true;
  ++batch.tries;
  ++in_flight_;
  if (batch.stamp || !current.id.valid()) return;
  if (next_stamp_.identity != current && &batch == batches_.front().get()) {
    next_stamp_ = {current, 0};
    has_gap_ = false;
    known_until_ = io::Instant::min();
  }
  batch.stamp = next_stamp_;
  next_stamp_ = next_stamp_.after(batch.count());
}

void PartitionQueue::land(Batch& batch) {
  batch.in_flight = false;
  if (--in_flight_ == 0) draining_ = false;
}

void PartitionQueue::stored(Batch& batch, Fate fate, io::Instant now) {
  land(batch);
  if (!batch.fate) batch.fate = std::move(fate);
  known_until_ = now + kTrust;
  failures_ = 0;
  trouble_.reset();
}

bool PartitionQueue::refused(Batch& batch, const ClientError& cause, const Culprits& culprits) {
  draining_ = true;
  known_until_ = io::Instant::min();
  land(batch);
  if (batch.fate) return false;

  const auto code = static_cast<ErrorCode>(cause.broker_code());
  const bool is_first = is_first_unfinished(batch);
  // A broker may not yet have heard of a new topic.
  const bool may_pass = is_retriable(cause) || code == ErrorCode::unknown_topic_or_partition;
  const bool can_start_over = is_about_sequence(code) && guarantee_ == Guarantee::idempotent;
  if (!may_pass && (!is_first || (can_start_over && has_gap_))) {
    // The fault lies with an earlier batch, or will show again when this one is first.
    --batch.tries;
    if (is_first) start_over();
    return false;
  }
  // Records that have grown too old since a try that was not answered may be in the log already.
  const bool is_in_doubt = batch.may_be_stored && code == ErrorCode::invalid_timestamp;
  if (is_about_content(code) && batch.count() > 1 && !is_in_doubt) {
    divide(batch, culprits);
    return false;
  }
  if (!(may_pass || can_start_over) || guarantee_ == Guarantee::unacknowledged || batch.tries > retries_) {
    give_up(batch, batch.count() == 1 && culprits.contains(0) ? culprits.at(0) : cause);
    return may_pass;
  }
  batch.may_be_stored |= may_pass;
  if (can_start_over) start_over();
  if (!is_first) return false;
  ++failures_;
  trouble_ = cause;
  return true;
}

bool PartitionQueue::is_first_unfinished(const Batch& batch) const {
  return std::ranges::find_if(batches_, [](const auto& other) { return !other->fate; })->get() == &batch;
}

void PartitionQueue::give_up(Batch& batch, const ClientError& error) {
  batch.fate = Fate{.error = error};
  has_gap_ |= batch.stamp.has_value();
  draining_ |= batch.in_flight;
}

// The leader lacks the first batch, and so all after it: they can safely be stamped again.
void PartitionQueue::start_over() {
  has_gap_ = true;
  for (const auto& batch : batches_) batch->stamp.reset();
}

// It is halved as well, since a broker may name no culprit, or only one of many.
void PartitionQueue::divide(Batch& batch, const Culprits& culprits) {
  std::set<int32_t> cuts = {batch.count() / 2};
  for (const auto& [index, error] : culprits) {
    if (index >= 0 && index < batch.count()) cuts.insert({index, index + 1});
  }
  const std::vector<std::shared_ptr<Batch>> pieces = batch.divide(cuts);
  int32_t index = 0;
  for (const auto& piece : pieces) {
    if (const auto culprit = culprits.find(index); culprit != culprits.end())
      give_up(*piece, culprit->second);
    index += piece->count();
  }
  const auto place = batches_.erase(std::ranges::find(batches_, &batch, &std::shared_ptr<Batch>::get));
  batches_.insert(place, pieces.begin(), pieces.end());
}

bool PartitionQueue::has_opened_by(io::Instant cutoff) const {
  return !batches_.empty() && batches_.front()->opened() <= cutoff;
}

void PartitionQueue::expire(io::Instant cutoff, const ClientError& error) {
  for (const auto& batch : batches_) {
    if (!batch->fate && batch->opened() <= cutoff) give_up(*batch, error);
  }
}

void PartitionQueue::abandon(const ClientError& error) {
  for (const auto& batch : batches_) {
    if (!batch->fate && !batch->in_flight) give_up(*batch, error);
  }
}

std::shared_ptr<Batch> PartitionQueue::pop_finished() {
  if (batches_.empty() || !batches_.front()->fate) return nullptr;
  std::shared_ptr<Batch> batch = std::move(batches_.front());
  batches_.pop_front();
  return batch;
}

}  // namespace millrace::client::producer
