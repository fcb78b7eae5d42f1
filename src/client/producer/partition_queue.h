#pragma once

#include <deque>
#include <map>

#include "client/producer/batch.h"
#include "client/producer/config.h"

namespace millrace::client::producer {

// A partition's batches from their first send to their result: which may go next, with what sequence number,
// and what an answer means. It does no I/O. All batches in flight must be on one connection, so that their
// answers come in order.
//
// Giving up a stamped batch may leave a gap in the sequence. Those stamped after it keep their stamps until a
// broker says whether it has them, since a new stamp could store them twice. Then a new epoch begins.
class PartitionQueue {
 public:
  // The records that a broker blames for refusing a batch, by their index in it.
  using Culprits = std::map<int32_t, ClientError>;

  PartitionQueue(Guarantee guarantee, int64_t retries) : guarantee_(guarantee), retries_(retries) {}

  bool empty() const { return batches_.empty() && in_flight_ == 0; }
  size_t in_flight() const { return in_flight_; }
  // How often in a row, and why last, the first batch has had to be sent again.
  int failures() const { return failures_; }
  const std::optional<ClientError>& trouble() const { return trouble_; }

  // Whether a batch that was pushed now could be sent at once.
  bool has_room(io::Instant now) const { return batches_.size() < window(now); }
  void push(std::shared_ptr<Batch> batch) { batches_.push_back(std::move(batch)); }

  // The batch to send now, if any. Pop the finished ones first.
  std::shared_ptr<Batch> next(io::Instant now) const;
  // Whether next() must wait for an identity other than this one.
  bool has_spoiled(Identity current) const;
  // Stamps what next() gave, if need be, and counts it as in flight.
  void launch(Batch& batch, Identity current);

  // One of these follows each launch. `refused` is also for a lost connection, and says whether to pause.
  void stored(Batch& batch, Fate fate, io::Instant now);
  bool refused(Batch& batch, const ClientError& cause, const Culprits& culprits = {});

  // Gives up the batches that were opened by `cutoff`, even those in flight.
  void expire(io::Instant cutoff, const ClientError& error);
  bool has_opened_by(io::Instant cutoff) const;
  // Gives up all that are not in flight.
  void abandon(const ClientError& error);

  // The first batch, if it has its fate.
  std::shared_ptr<Batch> pop_finished();

 private:
  size_t window(io::Instant now) const;
  bool is_first_unfinished(const Batch& batch) const;
  void land(Batch& batch);
  void give_up(Batch& batch, const ClientError& error);
  void start_over();
  void divide(Batch& batch, const Culprits& culprits);

  const Guarantee guarantee_;
  const int64_t retries_;
  std::deque<std::shared_ptr<Batch>> batches_;
  size_t in_flight_ = 0;
  bool draining_ = false;  // After a failure nothing goes until all in flight have been answered.
  Stamp next_stamp_;
  bool has_gap_ = false;
  io::Instant known_until_ = io::Instant::min();  // How long the leader can be trusted to know our sequence.
  int failures_ = 0;
  std::optional<ClientError> trouble_;
};

}  // namespace millrace::client::producer
