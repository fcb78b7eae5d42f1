#pragma once

#include <memory>

#include "config/broker_config.h"
#include "coordinators/service.h"
#include "coordinators/transactions/coordinator.h"

namespace millrace::coordinators {

// The transactional ids of one loop.
class TransactionService final : public Service<TransactionCoordinator> {
 public:
  TransactionService(io::Runtime& runtime, const config::BrokerConfig& config,
                     std::shared_ptr<Capacity> capacity, EndingSink sink)
      : Service(runtime, kWriteTimeout),
        id_expiration_(config.transactional_id_expiration_ms),
        capacity_(std::move(capacity)),
        sink_(std::move(sink)) {}

  // Starts to load the partition, replacing any shard that it had.
  void on_leading(std::shared_ptr<replication::Partition> partition) {
    const TransactionSettings settings{id_expiration_, partition->id().index, partition->leader_epoch().value,
                                       capacity_};
    open(std::move(partition),
         [this, settings] { return std::make_unique<TransactionCoordinator>(settings, sink_); });
  }

  void on_marked(const Ending& ending) {
    if (Shard* shard = find(ending.home)) {
      shard->notify([&](StateMachine& machine, Step& step) {
        static_cast<TransactionCoordinator&>(machine).on_marked(step, ending);
      });
    }
  }

 private:
  static constexpr io::Millis kWriteTimeout{10'000};

  const io::Millis id_expiration_;
  const std::shared_ptr<Capacity> capacity_;
  const EndingSink sink_;
};

}  // namespace millrace::coordinators
