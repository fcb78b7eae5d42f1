#include "broker/transactions/routing.h"

#include "broker/api/refusal.h"
#include "controller/controller.h"
#include "coordinators/partitioner.h"

namespace millrace::broker {
namespace {

using coordinators::Outcome;
using coordinators::Reply;
using coordinators::Step;
using coordinators::TransactionCommand;
using coordinators::TransactionCoordinator;
using coordinators::TransactionVerdict;
using protocol::ErrorCode;

auto submitting(TransactionCommand command) {
  return [command = std::move(command)](TransactionCoordinator& coordinator, Step& step,
                                        Reply<TransactionVerdict> reply) mutable {
    coordinator.submit(step, std::move(command), std::move(reply));
  };
}

std::optional<AdditionResult> refuse_unwritable_partitions(const metadata::Image& image,
                                                           const Addition& addition) {
  bool any = false;
  AdditionResult result = result_by_partition(addition, [&](const std::string& name, int32_t index) {
    const metadata::Topic* topic = image.find_topic(name);
    const bool known = topic != nullptr && topic->find_partition(index) != nullptr;
    if (known && !topic->is_importing()) return ErrorCode::operation_not_attempted;
    any = true;
    return known ? ErrorCode::policy_violation : ErrorCode::unknown_topic_or_partition;
  });
  return any ? std::optional(std::move(result)) : std::nullopt;
}

coordinators::ProducerIdentity producer_of(const Addition& addition) {
  return {ProducerId(addition.producer_id), addition.producer_epoch};
}

AdditionResult verify_added(const TransactionCoordinator& coordinator, const Addition& addition) {
  const auto open = coordinator.open_partitions(addition.transactional_id, producer_of(addition));
  if (!open) return uniform_result(addition, open.error());
  return result_by_partition(addition, [&](const std::string& name, int32_t index) {
    const auto topic = (*open)->find(name);
    return topic != (*open)->end() && topic->second.contains(index) ? ErrorCode::none
                                                                    : ErrorCode::transaction_abortable;
  });
}

void verify_at_home(Shard& owner, const PartitionId& home, Addition asked,
                    io::Promise<AdditionResult> promise) {
  const auto addition = std::make_shared<const Addition>(std::move(asked));
  Reply<AdditionResult> reply([addition,
                               promise = std::move(promise)](Outcome<AdditionResult> outcome) mutable {
    promise.set(outcome ? std::move(*outcome) : uniform_result(*addition, error_code_of(outcome.error())));
  });
  submit_to_transactions(
      owner, home, std::move(reply),
      [addition](TransactionCoordinator& coordinator, Step& step, Reply<AdditionResult> held) {
        step.answer(held, verify_added(coordinator, *addition));
      });
}

void add_at_home(Shard& owner, const PartitionId& home, Addition addition,
                 io::Promise<AdditionResult> promise) {
  coordinators::AddPartitions add;
  for (const auto& [topic, indexes] : addition.topics) {
    if (!indexes.empty()) add.partitions[topic].insert(indexes.begin(), indexes.end());
  }
  TransactionCommand command{addition.transactional_id, producer_of(addition), std::move(add)};
  Reply<TransactionVerdict> reply([addition = std::move(addition), promise = std::move(promise)](
                                      Outcome<TransactionVerdict> verdict) mutable {
    promise.set(uniform_result(addition, verdict ? verdict->error : error_code_of(verdict.error())));
  });
  submit_to_transactions(owner, home, std::move(reply), submitting(std::move(command)));
}

}  // namespace

PartitionId home_of_transaction(const metadata::Image& image, std::string_view transactional_id) {
  const metadata::Topic* topic = image.find_topic(metadata::kTransactionsTopic);
  if (topic == nullptr || !serves_transactions(image)) return {TopicId(), 0};
  return {topic->id,
          coordinators::partition_for(transactional_id, static_cast<int32_t>(topic->partitions.size()))};
}

BrokerId leader_of(const metadata::Image& image, const PartitionId& partition) {
  const metadata::Topic* topic = image.find_topic(partition.topic);
  const metadata::Partition* state = topic != nullptr ? topic->find_partition(partition.index) : nullptr;
  return state != nullptr ? state->leader : BrokerId();
}

io::Task<TransactionVerdict> run_command(Shard& shard, TransactionCommand command) {
  if (command.transactional_id.empty()) co_return TransactionVerdict{ErrorCode::invalid_request};
  const PartitionId home = home_of_transaction(*shard.image(), command.transactional_id);
  while (true) {
    const Outcome<TransactionVerdict> verdict =
        co_await ask_transactions<TransactionVerdict>(shard.node(), home, submitting(command));
    if (!verdict) co_return TransactionVerdict{error_code_of(verdict.error())};
    if (!verdict->needs_spare_id) co_return *verdict;
    const Result<ProducerId> id = co_await shard.node().controller->next_producer_id();
    if (!id) co_return TransactionVerdict{ErrorCode::coordinator_load_in_progress};
    command.spare_id = *id;
  }
}

io::Future<AdditionResult> add_partitions_here(Shard& shard, Addition addition) {
  if (addition.transactional_id.empty())
    return io::ready(uniform_result(addition, ErrorCode::invalid_request));
  const PartitionId home = home_of_transaction(*shard.image(), addition.transactional_id);
  Shard& owner = shard.node().owner_of(home);
  return io::ask<AdditionResult>(owner.loop(), [&owner, home, addition = std::move(addition)](
                                                   io::Promise<AdditionResult> promise) mutable {
    // By the image of the loop that will send the markers, which skips a topic that it does not know.
    if (auto refused = refuse_unwritable_partitions(*owner.image(), addition)) {
      return promise.set(std::move(*refused));
    }
    (addition.verify_only ? verify_at_home : add_at_home)(owner, home, std::move(addition),
                                                          std::move(promise));
  });
}

}  // namespace millrace::broker
