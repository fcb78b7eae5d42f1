#pragma once

#include "broker/transactions/admissions.h"
#include "broker/transactions/markers.h"
#include "coordinators/transactions/service.h"

namespace millrace::broker {

// One loop's part in transactions: as their coordinator, and as the leader of partitions that they write to.
struct Transactions {
  explicit Transactions(Shard& shard)
      : service(
            shard.node().runtime, shard.node().config, shard.node().capacity,
            [this](std::weak_ptr<const coordinators::Ending> ending) { markers.send(std::move(ending)); }),
        markers(shard, [this](const coordinators::Ending& ending) { service.on_marked(ending); }),
        admissions(shard) {}

  coordinators::TransactionService service;
  MarkerSender markers;
  Admissions admissions;
  MarkerFence fence;
};

}  // namespace millrace::broker
