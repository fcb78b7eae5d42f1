#include "broker/api/produce_append.h"

#include "broker/transactions/transactions.h"

namespace millrace::broker {
namespace {

constexpr int16_t kProduceWithAbortable = 11;
constexpr int16_t kFirstProduceThatAdds = 12;

bool overtakes_first_batch(const storage::Log& log, const SharedBytes& batch) {
  const records::BatchView header(batch.view());
  return header.base_sequence() != 0 && !log.knows_producer(header.producer_id());
}

TransactionalAppend::Failure refused_by_coordinator(protocol::ErrorCode code, int16_t version) {
  using enum protocol::ErrorCode;
  const auto failure = [](protocol::ErrorCode told, std::string message) {
    return TransactionalAppend::Failure{{Errc::invalid_txn_state, std::move(message)}, told};
  };
  switch (code) {
    case producer_fenced:
    case invalid_producer_epoch:
      return failure(invalid_producer_epoch, "the producer's epoch is over");
    case transaction_abortable:
      return failure(version == kProduceWithAbortable ? code : invalid_txn_state,
                     "the partition was not added to the transaction");
    case invalid_producer_id_mapping:
      return failure(code, "the transactional id does not have this producer id");
    case concurrent_transactions:
      return failure(version >= kFirstProduceThatAdds ? code : not_enough_replicas,
                     "the producer's last transaction is still ending");
    case invalid_request:
    case unknown_server_error:
      return failure(code, "the transaction's coordinator refused to add the partition");
    default:
      // Every client retries this code, and knows that nothing was stored.
      return failure(not_enough_replicas,
                     fmt::format("the transaction's coordinator could not be asked: {}", name(code)));
  }
}

io::Task<TransactionalAppend::Answer> with_told_code(io::Future<Append::Answer> pending) {
  Append::Answer answer = co_await pending;
  if (answer) co_return *answer;
  co_return std::unexpected(
      TransactionalAppend::Failure{answer.error(), protocol::to_error_code(answer.error().code)});
}

}  // namespace

io::Future<Append::Answer> Append::start(replication::Replicas& replicas,
                                         std::optional<replication::TransactionGuard> guard) {
  const auto found = replicas.find(partition);
  if (!found) return io::ready<Answer>(fail(found.error()));
  if (producer_is_new && overtakes_first_batch((*found)->log(), batch)) {
    return io::ready<Answer>(fail(Errc::out_of_order_sequence, "the producer's first batch was not stored"));
  }
  return (*found)->append(std::move(batch), acks, timeout, guard);
}

io::Future<TransactionalAppend::Answer> TransactionalAppend::start(replication::Replicas& replicas) {
  io::Promise<Answer> promise;
  io::Future<Answer> answer = promise.future();
  const records::BatchView header(append.batch.view());
  if (!header.is_transactional()) {
    replicas.scope().spawn(with_told_code(append.start(replicas)), std::move(promise));
    return answer;
  }
  const int16_t version = request->version;
  const TransactionClaim claim{{request, &request->transactional_id},
                               {header.producer_id(), header.producer_epoch()},
                               version >= kFirstProduceThatAdds};
  // Each transaction of KIP-890 has an epoch of its own, in which sequences start at 0.
  append.producer_is_new |= claim.adds;
  request->node.owner_of(partition).transactions().admissions.admit(
      claim, partition,
      [&replicas, version, append = std::move(append),
       promise = std::move(promise)](const Admissions::Clearance& clearance) mutable {
        if (!clearance && replicas.find(append.partition)) {
          return promise.set(std::unexpected(refused_by_coordinator(clearance.error(), version)));
        }
        replicas.scope().spawn(with_told_code(append.start(replicas, clearance.value_or(std::nullopt))),
                               std::move(promise));
      });
  return answer;
}

}  // namespace millrace::broker
