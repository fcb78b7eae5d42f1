#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "coordinators/reply.h"
#include "coordinators/state_log.h"
#include "coordinators/state_machine.h"
#include "io/clock.h"
#include "io/log_limiter.h"
#include "io/task.h"
#include "records/builder.h"

namespace millrace::coordinators {

// Runs one state machine over one partition, on the loop that owns it.
//
// The machine runs ahead of the log, so that operations overlap with replication. That stays unseen
// because no answer leaves before every record written ahead of it is durable. If an append fails, the
// machine and its unsent answers are thrown away, and a new one is loaded from the log.
class Shard {
 public:
  using Factory = std::function<std::unique_ptr<StateMachine>()>;

  // How long a request waits for the state to load before it is refused.
  static constexpr io::Millis kLoadWait{3000};
  // Past this many requests waiting for the load, or answers or bytes waiting for the log, more are refused.
  static constexpr size_t kMaxWaiting = 100'000;
  static constexpr size_t kMaxUnwrittenBytes = size_t{32} << 20;

  // Starts to load on a later turn of the loop. `name` is for the broker's log.
  Shard(const io::Clock& clock, std::string name, std::unique_ptr<StateLog> log, Factory factory);

  // Calls `work(machine, step, reply)`, now or once the state is loaded, or else refuses `reply`.
  template <typename T, typename Work>
  void submit(Reply<T> reply, Work work) {
    enter([reply = std::move(reply), work = std::move(work)](Outcome<Access> access) mutable {
      if (!access) return reply.refuse(access.error());
      work(access->machine, access->step, std::move(reply));
    });
  }

  // As submit(), for work that may fill Step::in_transaction. Refusal::overloaded also says that a marker has
  // come between, so that the writer must be vouched for again.
  template <typename T, typename Work>
  void submit_in_transaction(const TransactionalWriter& writer, Reply<T> reply, Work work) {
    enter([this, writer, reply = std::move(reply), work = std::move(work)](Outcome<Access> access) mutable {
      if (!access) return reply.refuse(access.error());
      if (queued_markers_.contains(writer.producer) || !log_->admits(writer)) {
        return reply.refuse(Refusal::overloaded);
      }
      access->writer = writer;
      work(access->machine, access->step, std::move(reply));
    });
  }

  // Appends the marker behind all that the machine has written, and tells the machine once it is durable.
  // The answer is an error if the marker came too late.
  void end_transaction(const MarkerOrder& order, Reply<Result<>> reply);

  // Calls `work` only if the state is loaded: for news that a machine also takes in when it starts.
  void notify(const std::function<void(StateMachine&, Step&)>& work);
  // Null until loaded. For metrics alone: it may be ahead of the log.
  const StateMachine* machine() const { return machine_.get(); }

 private:
  struct Access {
    StateMachine& machine;
    Step& step;
    std::optional<TransactionalWriter>& writer;  // Whose records Step::in_transaction holds.
  };
  using Operation = std::move_only_function<void(Outcome<Access>)>;

  struct Waiting {
    io::Instant deadline;
    Operation operation;
  };

  // A batch or a marker, and the answers that wait for it.
  struct Flush {
    records::BatchBuilder batch;
    std::vector<io::Callback> answers;
    bool sent = false;
    std::optional<TransactionalWriter> writer;
    std::optional<MarkerOrder> marker;
    Reply<Result<>> marker_reply;
  };

  void enter(Operation operation);
  void refuse_overdue();
  io::Task<> load_and_serve(io::Duration delay);
  Step begin_step() const;
  void finish_step(Step step, const std::optional<TransactionalWriter>& writer = std::nullopt);
  void queue_write(const Write& write, int64_t timestamp, const std::optional<TransactionalWriter>& writer);
  void watch_deadline();
  io::Task<> flush();
  io::Task<std::vector<Result<>>> append_oldest();
  void finish_oldest(const Result<>& appended);
  void discard_state();
  io::Duration next_retry_delay();

  const io::Clock& clock_;
  io::LogLimiter notes_{clock_};
  std::string name_;
  Factory factory_;
  std::unique_ptr<StateLog> log_;
  std::unique_ptr<StateMachine> machine_;  // Null until loaded.

  std::list<Waiting> waiting_;
  io::Timer waiting_timer_;

  std::list<Flush> flushes_;  // One append at a time, so none can follow a failed one into the log.
  bool flushing_ = false;
  std::map<ProducerId, size_t> queued_markers_;
  size_t unwritten_bytes_ = 0;
  size_t unsent_answers_ = 0;
  io::Duration retry_delay_{};

  io::Timer deadline_timer_;
  io::Instant timer_due_;
  io::Scope tasks_;
};

}  // namespace millrace::coordinators
