#pragma once

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "client/cluster.h"
#include "client/producer/batch.h"
#include "client/producer/config.h"

namespace millrace::client::producer {

// The buffer between the program's threads, which encode records into it, and the loop, which takes batches
// out. One lock guards it. The loop is woken only for work that it would not come back for by itself.
class Accumulator {
 public:
  // The place in line of a send that must wait. Until it is withdrawn, later sends to its topic wait too.
  using Ticket = uint64_t;
  static constexpr Ticket kAccepted = 0;

  // What a record must still wait for.
  enum class Lack { nothing, topic, partition, room };

  // A partition's batches that the loop has not taken. It lasts as long as the accumulator.
  class Slot {
   public:
    Slot(TopicPartition name, size_t number) : name(std::move(name)), number(number) {}

    const TopicPartition name;
    const size_t number;  // Among all topics' slots, from 0.

   private:
    friend Accumulator;

    std::unique_ptr<Batch> open_;
    std::list<std::unique_ptr<Batch>> closed_;
    // Without this the open batch is due, but it takes more records until the loop can send it.
    std::optional<std::list<Slot*>::iterator> lingering_;
    bool announced_ = false;  // The loop will call take() until there is no more.
    uint64_t closings_ = 0;
    size_t last_size_ = 0;
  };

  struct Taken {
    std::unique_ptr<Batch> batch;
    bool has_more = false;  // If not, collect() will name the slot when it has.
  };

  // Made on the loop, which `stir` wakes.
  Accumulator(const Context& context, const Config& config, io::Signal stir);

  // Any thread.
  void set_partitioner(Partitioner partitioner);
  // Takes the record and its callback, or else gives a ticket for append().
  Outcome<Ticket> offer(const Record& record, OnDelivery& on_delivery);
  Outcome<Ticket> reserve(const Record& record);

  // The rest is for the loop. An urgent record's batch does not linger.
  Outcome<Lack> append(Ticket ticket, const Record& record, OnDelivery& on_delivery, bool urgent);
  void withdraw(Ticket ticket);
  // Brings its topics up to date.
  void learn(const Cluster& cluster);

  // Adds the slots that have come to have a batch to send.
  void collect(io::Instant now, std::vector<Slot*>& ready);
  // The oldest batch, if it is ready and was opened by `cutoff`.
  Taken take(Slot& slot, io::Instant cutoff = io::Instant::max());
  // When the loop must call collect() again, if it is not woken.
  io::Instant next_due();
  // For a batch that has reported its fate.
  void release(const Batch::Lease& lease, Batch::Storage storage);

  // Makes every batch ready.
  void hurry();
  // Tickets and batches that come from now on are later than this.
  uint64_t mark();
  bool has_tickets_before(uint64_t mark);
  bool has_batches_before(uint64_t mark);

  // Lets new sends in, and ends a halt.
  void open();
  // Refuses new sends. Those with tickets go on.
  void shut(ClientError why);
  // Refuses those too, and has the loop give up every batch.
  void halt(ClientError why);
  // As shut(), for good.
  void close();
  bool is_open() const { return !shut_; }
  const std::optional<ClientError>& halted() const { return halted_; }

 private:
  struct Topic {
    std::shared_ptr<const TopicView> view;  // Null, or with partitions.
    std::vector<std::unique_ptr<Slot>> slots;
    size_t tickets = 0;
    // Where records without a key go, until that slot has closed another batch.
    size_t turn = 0;
    std::optional<uint64_t> closings_at_turn;
  };
  using Topics = std::map<std::string, Topic, std::less<>>;
  class Lock;

  std::optional<ClientError> objection(const Record& record, size_t content) const;
  Topics::iterator topic_named(std::string_view name);
  Ticket issue_ticket(Topics::iterator topic);
  Lack lack(const Topic& topic, const Record& record, size_t content) const;
  Outcome<Slot*> choose(Topic& topic, const Record& record, size_t content);
  Outcome<Slot*> ask_partitioner(Topic& topic, const Record& record);
  Slot& rotate(Topic& topic, size_t content);
  void put(Slot& slot, const Record& record, size_t content, int64_t timestamp, OnDelivery& on_delivery);
  void open_batch(Slot& slot, size_t content);
  void close_batch(Slot& slot);
  void stop_lingering(Slot& slot);
  void announce(Slot& slot);

  const Context& context_;
  const Config config_;
  io::Loop& loop_;
  const io::Signal stir_;

  std::mutex mutex_;
  Partitioner partitioner_;
  Topics topics_;
  Topics::iterator last_topic_ = topics_.end();
  size_t slot_count_ = 0;
  size_t used_ = 0;
  std::vector<Batch::Storage> spares_;  // Of batch.size.
  uint64_t next_serial_ = kAccepted + 1;
  std::map<Ticket, Topics::iterator> tickets_;
  std::set<Ticket> short_of_room_;  // They get it in order, so that small records cannot starve a large one.
  std::set<uint64_t> unfinished_;
  std::list<Slot*> lingering_;  // Oldest first.
  std::vector<Slot*> announced_;
  bool needs_stir_ = false;
  bool stirred_ = false;
  bool timer_set_ = false;
  // Only the loop writes these, so it may read them without the lock.
  std::optional<ClientError> shut_;
  std::optional<ClientError> halted_;
  bool closed_ = false;
};

}  // namespace millrace::client::producer
