#pragma once

#include <list>
#include <map>

#include "client/producer/partition_queue.h"
#include "client/producer/results.h"
#include "client/producer/session.h"
#include "protocol/produce.h"

namespace millrace::client::producer {

// Takes batches from the accumulator to the leaders of their partitions, until each has a result. One loop.
class Sender {
 public:
  // It looks for work whenever `stir` is notified.
  Sender(const Config& config, Cluster& cluster, Accumulator& accumulator, Results& results, Session& session,
         io::Signal stir);

 private:
  struct Partition {
    Accumulator::Slot& slot;
    PartitionQueue queue;
    BrokerId leader;
    BrokerId last_asked;
    io::Instant paused_until = io::Instant::min();
    bool slot_has_more = false;
    std::optional<std::list<Partition*>::iterator> active;
  };

  struct Cargo {
    Partition* partition;
    std::shared_ptr<Batch> batch;
    bool answered = false;
  };
  using Flight = std::vector<Cargo>;  // One request's, by topic and partition.

  // The connection to one broker. It is replaced only when nothing is in flight.
  struct Link {
    std::shared_ptr<Channel> channel;
    bool dialling = false;
    int failures = 0;
    std::optional<ClientError> trouble;
    size_t in_flight = 0;
    size_t bytes_since_idle = 0;
    std::vector<Partition*> led;      // The active ones, during a round.
    std::vector<Flight> unconfirmed;  // With acks=0.
    bool confirming = false;
  };

  io::Task<> run();
  io::Task<> follow_metadata();
  void stir();
  io::Instant round(io::Instant now);
  void activate(Accumulator::Slot& slot);
  BrokerId leader_of(const TopicPartition& name) const;
  bool take(Partition& partition, io::Instant cutoff = io::Instant::max());
  void give_up_overdue(Partition& partition, io::Instant now);
  void give_up_all(Partition& partition, const ClientError& cause);
  std::optional<ClientError> lasting_trouble(const TopicPartition& name) const;
  ClientError expiry(const Partition& partition) const;
  void report_finished(Partition& partition);

  void serve(BrokerId broker, Link& link, io::Instant now);
  io::Task<> dial(BrokerId broker, Link& link);
  Flight load(BrokerId broker, Link& link, io::Instant now);
  std::optional<Identity> identity_for(const Partition& partition);
  protocol::ProduceRequest request_for(const Flight& flight) const;
  io::Task<> fly(Link& link, Flight flight);
  io::Task<> confirm(Link& link);
  void land(Link& link, Flight& flight, const ClientError* loss);
  void read_answer(Cargo& cargo, const protocol::ProduceResponse::Partition& answer);
  void refuse(Cargo& cargo, const ClientError& cause, const PartitionQueue::Culprits& culprits = {});

  const Config& config_;
  const Context& context_;
  Cluster& cluster_;
  Accumulator& accumulator_;
  Results& results_;
  Session& session_;
  io::Signal stir_;
  bool stirred_ = false;

  std::vector<std::unique_ptr<Partition>> partitions_;  // By their slots' numbers.
  std::list<Partition*> active_;  // With batches to send or in flight. The longest unserved is first.
  std::vector<Accumulator::Slot*> ready_;
  std::map<BrokerId, Link> links_;
  io::Instant next_sweep_ = io::Instant::min();
  io::Scope tasks_;
};

}  // namespace millrace::client::producer
