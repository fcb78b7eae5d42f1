#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "broker/transactions/courier.h"
#include "broker/transactions/marker_fence.h"
#include "coordinators/transactions/commands.h"
#include "protocol/write_txn_markers.h"

namespace millrace::broker {

using MarkerRequest = protocol::WriteTxnMarkersRequest::Marker;
using MarkerResult = protocol::WriteTxnMarkersResponse::Marker;

// Appends one transaction's marker to partitions of this broker, with one hop to each loop that owns any.
class MarkerWrite {
 public:
  // Sends them off.
  MarkerWrite(Shard& shard, const MarkerRequest& request);

  // Once each is committed or has failed.
  io::Task<MarkerResult> gather();

 private:
  struct Operation {
    using Answer = Result<replication::Appended>;

    PartitionId partition;
    const Node* node;
    coordinators::MarkerOrder order;
    bool has_coordinator;
    // Both are set for a marker of the older protocol that has crossed the network. The fence cannot know of
    // a retry that went to another leader, so the marker holds only for the epoch that it was sent to.
    std::optional<MarkerAttempt> attempt;
    LeaderEpoch leader_epoch;

    io::Future<Answer> start(replication::Replicas& replicas) const;
  };

  std::vector<Operation> plan(Shard& shard, const MarkerRequest& request);

  MarkerResult result_;  // Those without an error are the operations, in order.
  replication::Scatter<Operation> operations_;
};

// Gets the markers of one loop's coordinators to every partition, wherever it is led, for as long as it
// takes.
class MarkerSender {
 public:
  using Done = std::function<void(const coordinators::Ending&)>;

  MarkerSender(Shard& shard, Done done);

  void send(std::weak_ptr<const coordinators::Ending> ending) { scope_.spawn(deliver(std::move(ending))); }

 private:
  io::Task<> deliver(std::weak_ptr<const coordinators::Ending> wanted);
  // Takes out of `left` those that need no marker any more.
  io::Task<> attempt(const coordinators::MarkerOrder& order, coordinators::PartitionsByTopic& left);
  void stamp(MarkerRequest& request);

  Shard& shard_;
  const Done done_;
  int64_t attempts_ = 0;
  Courier<protocol::WriteTxnMarkersRequest, MarkerRequest, MarkerResult> courier_;
  io::Scope scope_;
};

}  // namespace millrace::broker
