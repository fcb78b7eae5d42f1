#pragma once

#include <string_view>
#include <utility>

#include "broker/api/refusal.h"
#include "broker/api/request.h"
#include "coordinators/groups/coordinator.h"
#include "coordinators/groups/service.h"
#include "coordinators/partitioner.h"

// Takes a request to the shard that holds its group. `work` runs on that shard's loop, perhaps after the
// handler is gone, so it must own what it reads.
namespace millrace::broker {

using coordinators::GroupCoordinator;
using coordinators::Outcome;
using coordinators::Step;

// Its topic is not valid until the offsets topic exists.
inline PartitionId partition_of_group(const metadata::Image& image, std::string_view group_id) {
  const metadata::Topic* topic = image.find_topic(metadata::kOffsetsTopic);
  if (topic == nullptr) return {TopicId(), 0};
  return {topic->id, coordinators::partition_for(group_id, static_cast<int32_t>(topic->partitions.size()))};
}

inline PartitionId partition_of_group(const Request& request, std::string_view group_id) {
  return partition_of_group(*request.shard.image(), group_id);
}

// Kafka spells a host as Java prints an address.
inline coordinators::Caller caller_of(const Request& request) {
  return {request.version, request.client_id, "/" + request.client.peer.host};
}

// For `work(coordinator, step, reply)`, which may hold the reply.
template <typename T, typename Work>
io::Future<Outcome<T>> send_to_coordinator(const Request& request, const PartitionId& partition, Work work) {
  Shard& owner = request.node().owner_of(partition);
  request.client.sole_owner = &owner;
  return io::ask<Outcome<T>>(
      owner.loop(), [&owner, partition, work = std::move(work)](io::Promise<Outcome<T>> promise) mutable {
        coordinators::Reply<T> reply(
            [promise = std::move(promise)](Outcome<T> outcome) mutable { promise.set(std::move(outcome)); });
        if (!partition.topic.valid()) return reply.refuse(coordinators::Refusal::not_coordinator);
        owner.groups().submit(partition.index, std::move(reply), std::move(work));
      });
}

// For `work(coordinator, step)`, which returns the answer.
template <typename Work, typename T = std::invoke_result_t<Work&, GroupCoordinator&, Step&>>
io::Future<Outcome<T>> ask_coordinator(const Request& request, const PartitionId& partition, Work work) {
  return send_to_coordinator<T>(
      request, partition,
      [work = std::move(work)](GroupCoordinator& groups, Step& step, coordinators::Reply<T> reply) mutable {
        step.answer(reply, work(groups, step));
      });
}

}  // namespace millrace::broker
