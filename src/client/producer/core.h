#pragma once

#include "client/producer/sender.h"
#include "client/producer/transactions.h"
#include "client/producer/waiting_room.h"

namespace millrace::client::producer {

// A producer's parts, and its calls as tasks of its loop.
class Core {
 public:
  Core(const Context& context, Config config);

  // Any thread may use these three, and what the accumulator says it may.
  Accumulator& accumulator() { return accumulator_; }
  const io::Clock& clock() const { return cluster_.context().clock; }
  bool is_own_thread() const { return io::Loop::current() == loop_; }

  // These take what the accumulator did not accept at once.
  io::Task<Outcome<>> send(Outcome<WaitingSend> waiting);
  io::Task<Outcome<Delivery>> deliver(Outcome<WaitingSend> waiting);
  io::Task<Outcome<>> flush();
  io::Task<Outcome<>> close();

  // `call(transactions)`, if the producer has them and is not closed.
  template <typename Call>
  io::Task<Outcome<>> transact(Call call) {
    if (transactions_ == nullptr) co_return failure(Kind::invalid, "transactions need a transactional.id");
    if (closed_) co_return failure(Kind::closed, "the producer is closed");
    co_return co_await call(*transactions_);
  }

 private:
  std::unique_ptr<Session> make_session();

  const Config config_;
  const io::Loop* const loop_ = io::Loop::current();
  bool closed_ = false;
  io::Signal stir_;
  Cluster cluster_;
  Accumulator accumulator_;
  Results results_;
  Transactions* transactions_ = nullptr;  // The session, if it is of that kind.
  const std::unique_ptr<Session> session_;
  WaitingRoom waiting_room_;
  Sender sender_;
};

}  // namespace millrace::client::producer
