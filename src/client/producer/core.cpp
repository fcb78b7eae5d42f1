#include "client/producer/core.h"

#include "client/producer/idempotence.h"

namespace millrace::client::producer {

Core::Core(const Context& context, Config config)
    : config_(std::move(config)),
      cluster_(context, context.settings.flag("allow.auto.create.topics")),
      accumulator_(context, config_, stir_),
      results_(accumulator_),
      session_(make_session()),
      waiting_room_(config_, cluster_, accumulator_, results_, *session_),
      sender_(config_, cluster_, accumulator_, results_, *session_, stir_) {}

std::unique_ptr<Session> Core::make_session() {
  if (config_.guarantee != Guarantee::transactional) {
    return std::make_unique<Idempotence>(config_.guarantee == Guarantee::idempotent, cluster_, accumulator_,
                                         stir_);
  }
  auto transactions = std::make_unique<Transactions>(config_, cluster_, accumulator_, results_, stir_);
  transactions_ = transactions.get();
  return transactions;
}

io::Task<Outcome<>> Core::send(Outcome<WaitingSend> waiting) {
  if (waiting) co_return co_await waiting_room_.enter(std::move(*waiting));
  // An open transaction would lack this record.
  if (accumulator_.is_open()) session_->note_failure(waiting.error());
  co_return failure(waiting.error());
}

io::Task<Outcome<Delivery>> Core::deliver(Outcome<WaitingSend> waiting) {
  const auto promise = std::make_shared<io::Promise<Delivery>>();
  const io::Future<Delivery> result = promise->future();
  if (waiting) {
    waiting->on_delivery = [promise](const Delivery& delivery) { promise->set(delivery); };
    waiting->urgent = true;
  }
  if (const Outcome<> sent = co_await send(std::move(waiting)); !sent) co_return failure(sent.error());
  const Delivery delivery = co_await result;
  if (delivery.error) co_return failure(*delivery.error);
  co_return delivery;
}

io::Task<Outcome<>> Core::flush() {
  co_await results_.settle();
  co_return results_.take_unheard();
}

io::Task<Outcome<>> Core::close() {
  closed_ = true;
  accumulator_.close();
  co_return co_await (transactions_ != nullptr ? transactions_->close() : flush());
}

}  // namespace millrace::client::producer
