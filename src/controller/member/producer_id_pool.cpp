#include "controller/member/producer_id_pool.h"

namespace millrace::controller {

void ProducerIdPool::add(ProducerIdBlock block) {
  if (block.size <= 0) return;
  blocks_.push_back(block);
  left_ += block.size;
}

void ProducerIdPool::top_up(metadata::BrokerEpoch epoch) {
  const int64_t low = context_.in_cluster() ? kProducerIdBlockSize / 2 : 0;
  if (left_ <= low && scope_.empty()) scope_.spawn(reserve(epoch));
}

// Batches from another cluster may carry these ids.
void ProducerIdPool::drop_imported() {
  while (!blocks_.empty() && blocks_.front().first < context_.image().producer_id_floor()) {
    left_ -= blocks_.front().size;
    blocks_.pop_front();
  }
}

io::Task<Result<ProducerId>> ProducerIdPool::next(metadata::BrokerEpoch epoch) {
  do {
    drop_imported();
    top_up(epoch);
    if (left_ == 0 && !scope_.empty()) co_await reserved_.wait();
    drop_imported();
    if (left_ == 0 && failure_) co_return fail(*failure_);
  } while (left_ == 0);
  ProducerIdBlock& block = blocks_.front();
  const ProducerId id = std::exchange(block.first, block.first + 1);
  --left_;
  if (--block.size == 0) blocks_.pop_front();
  co_return id;
}

io::Task<> ProducerIdPool::reserve(metadata::BrokerEpoch epoch) {
  const auto response = co_await line_.ask(protocol::ReserveProducerIdsRequest{context_.sender(epoch)});
  failure_ = response ? std::nullopt : std::optional(response.error());
  if (response) add(wire::unpack(response->producer_ids));
  reserved_.notify();
}

}  // namespace millrace::controller
