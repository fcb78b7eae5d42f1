#include <millrace/producer.h>

#include "client/engine.h"
#include "client/producer/core.h"

namespace millrace {

using client::Outcome;
using client::producer::Accumulator;
using client::producer::Core;
using client::producer::Transactions;
using client::producer::WaitingSend;

template <typename Form>
struct BasicProducer<Form>::State {
  State(const client::ClientSettings& settings, Form form)
      : engine(settings, std::move(form), client::or_throw(client::producer::Config::from(settings))) {}

  // The loop cannot wait for itself, and a send that worked only until the buffer was full would be a trap.
  Accumulator& accumulator() {
    if (core.is_own_thread()) [[unlikely]] {
      throw ClientError(client::Kind::invalid, "a producer was called from one of its own callbacks");
    }
    return core.accumulator();
  }

  Outcome<WaitingSend> to_wait(const Outcome<Accumulator::Ticket>& ticket, const Record& record,
                               OnDelivery on_delivery) {
    if (!ticket) return client::failure(ticket.error());
    return WaitingSend{*ticket, {record, core.clock().wall_ms()}, std::move(on_delivery)};
  }

  // Apart from send(), which stays small. Errors go this way too, so that a coroutine gets them by awaiting.
  [[gnu::noinline]] Returns<void> send_slowly(const Outcome<Accumulator::Ticket>& ticket,
                                              const Record& record, OnDelivery& on_delivery) {
    return engine.template run<void>(
        [waiting = to_wait(ticket, record, std::move(on_delivery))](Core& core, io::Executor&) mutable {
          return core.send(std::move(waiting));
        });
  }

  template <typename Call>
  Returns<void> transact(Call call) {
    return engine.template run<void>([call = std::move(call)](Core& core, io::Executor&) mutable {
      return core.transact(std::move(call));
    });
  }

  client::Engine<Core, Form> engine;
  Core& core = engine.core();
};

template <typename Form>
BasicProducer<Form>::BasicProducer(const Settings& settings, Form form)
    : state_(std::make_unique<State>(client::or_throw(client::ClientSettings::parse(settings)),
                                     std::move(form))) {}

template <typename Form>
BasicProducer<Form>::BasicProducer(BasicProducer&&) noexcept = default;

template <typename Form>
BasicProducer<Form>::~BasicProducer() {
  if (!state_) return;
  try {
    state_->engine.template run_as<void>(Blocking(), [](Core& core, io::Executor&) { return core.close(); });
  } catch (const ClientError&) {  // NOLINT(bugprone-empty-catch): close() is for those who want to know.
  }
}

template <typename Form>
void BasicProducer<Form>::set_partitioner(Partitioner partitioner) {
  state_->accumulator().set_partitioner(std::move(partitioner));
}

template <typename Form>
auto BasicProducer<Form>::send(const Record& record, OnDelivery on_delivery) -> Returns<void> {
  const Outcome<Accumulator::Ticket> ticket = state_->accumulator().offer(record, on_delivery);
  if (ticket && *ticket == Accumulator::kAccepted) return client::at_once(state_->engine.form());
  return state_->send_slowly(ticket, record, on_delivery);
}

template <typename Form>
auto BasicProducer<Form>::deliver(const Record& record) -> Returns<Delivery> {
  return state_->engine.template run<Delivery>(
      [waiting = state_->to_wait(state_->accumulator().reserve(record), record, {})](
          Core& core, io::Executor&) mutable { return core.deliver(std::move(waiting)); });
}

template <typename Form>
auto BasicProducer<Form>::flush() -> Returns<void> {
  return state_->engine.template run<void>([](Core& core, io::Executor&) { return core.flush(); });
}

template <typename Form>
auto BasicProducer<Form>::begin_transaction() -> Returns<void> {
  return state_->transact([](Transactions& transactions) { return transactions.begin(); });
}

template <typename Form>
auto BasicProducer<Form>::send_offsets(const Offsets& offsets, const GroupMembership& consumer)
    -> Returns<void> {
  return state_->transact([offsets, consumer](Transactions& transactions) {
    return transactions.send_offsets(offsets, consumer);
  });
}

template <typename Form>
auto BasicProducer<Form>::commit_transaction() -> Returns<void> {
  return state_->transact([](Transactions& transactions) { return transactions.commit(); });
}

template <typename Form>
auto BasicProducer<Form>::abort_transaction() -> Returns<void> {
  return state_->transact([](Transactions& transactions) { return transactions.abort(); });
}

template <typename Form>
auto BasicProducer<Form>::close() -> Returns<void> {
  return state_->engine.template run<void>([](Core& core, io::Executor&) { return core.close(); });
}

template class BasicProducer<Blocking>;
template class BasicProducer<Awaiting>;

}  // namespace millrace
