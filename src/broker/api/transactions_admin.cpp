// DescribeProducers, DescribeTransactions and ListTransactions.
#include <set>

#include "broker/api/partition_lookup.h"
#include "broker/api/refusal.h"
#include "broker/api/transactions.h"
#include "broker/transactions/routing.h"
#include "coordinators/transactions/filter.h"
#include "protocol/describe_producers.h"
#include "protocol/describe_transactions.h"

namespace millrace::broker {
namespace {

using coordinators::Transaction;
using coordinators::TransactionCoordinator;
using protocol::DescribeProducersResponse;
using protocol::DescribeTransactionsResponse;
using protocol::ListTransactionsResponse;
using security::Operation;
using DescribedTransaction = DescribeTransactionsResponse::Transaction;
using ListedTransactions = std::vector<ListTransactionsResponse::Transaction>;

struct ListProducers {
  using Answer = Result<std::vector<storage::ProducerView>>;

  PartitionId partition;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.find_replica(partition);
    if (!found) return io::ready<Answer>(fail(found.error()));
    return io::ready<Answer>((*found)->log().producers());
  }
};

void report_producers(DescribeProducersResponse::Partition& reply, const ListProducers::Answer& producers) {
  if (!producers) {
    reply.error_code = partition_error(producers.error().code);
    reply.error_message = producers.error().message;
    return;
  }
  for (const storage::ProducerView& each : *producers) {
    reply.active_producers.push_back({each.id.value, each.epoch, each.last_sequence, each.last_timestamp,
                                      each.coordinator_epoch, each.transaction_start.value});
  }
}

// A partition that is named twice is answered once.
io::Task<DescribeProducersResponse> handle_describe_producers(Request& request,
                                                              protocol::DescribeProducersRequest message,
                                                              OnTopic<Operation::read> may_read) {
  DescribeProducersResponse response;
  std::vector<ListProducers> asked;
  std::vector<DescribeProducersResponse::Partition*> replies;
  std::set<PartitionId> seen;
  response.topics.reserve(message.topics.size());
  for (auto& topic : message.topics) {
    const NamedTopic named(*request.shard.image(), may_read, topic.name);
    auto& partitions = response.topics.emplace_back(std::move(topic.name)).partitions;
    partitions.reserve(topic.partition_indexes.size());
    for (const int32_t index : topic.partition_indexes) {
      const Result<PartitionId> id = named.partition(index);
      if (!id) {
        report_producers(partitions.emplace_back(index), fail(id.error()));
      } else if (seen.insert(*id).second) {
        asked.push_back({*id});
        replies.push_back(&partitions.emplace_back(index));
      }
    }
  }
  replication::Scatter<ListProducers> lists(request.node().replicas, std::move(asked));
  const std::vector<ListProducers::Answer> answers = co_await lists.gather();
  for (size_t i = 0; i < answers.size(); ++i) report_producers(*replies[i], answers[i]);
  co_return response;
}

DescribedTransaction describe_transaction(const Transaction* transaction) {
  if (transaction == nullptr) return {protocol::ErrorCode::transactional_id_not_found};
  DescribedTransaction described{.transaction_state = std::string(name_of(transaction->status)),
                                 .transaction_timeout_ms = transaction->timeout_ms,
                                 .transaction_start_time_ms = transaction->start_ms,
                                 .producer_id = transaction->producer.id.value,
                                 .producer_epoch = transaction->producer.epoch};
  for (const auto& [topic, indexes] : transaction->partitions) {
    described.topics.push_back({topic, {indexes.begin(), indexes.end()}});
  }
  return described;
}

// An id that is named twice is answered once.
io::Task<DescribeTransactionsResponse> handle_describe_transactions(
    Request& request, protocol::DescribeTransactionsRequest message,
    OnTransactionalId<Operation::describe> may_describe, OnTopic<Operation::describe> may_see) {
  DescribeTransactionsResponse response;
  std::set<std::string_view> seen;
  for (const std::string& id : message.transactional_ids) {
    if (!seen.insert(id).second) continue;
    DescribedTransaction described{protocol::ErrorCode::invalid_request};
    if (!may_describe(id)) {
      described.error_code = protocol::ErrorCode::transactional_id_authorization_failed;
    } else if (!id.empty()) {
      auto outcome = co_await ask_transactions<DescribedTransaction>(
          request.node(), home_of_transaction(*request.shard.image(), id),
          [id](TransactionCoordinator& coordinator, coordinators::Step& step, auto reply) {
            step.answer(reply, describe_transaction(coordinator.find(id)));
          });
      described = outcome ? std::move(*outcome) : DescribedTransaction{error_code_of(outcome.error())};
    }
    described.transactional_id = id;
    std::erase_if(described.topics, [&](const auto& each) { return !may_see.quietly(each.topic); });
    response.transaction_states.push_back(std::move(described));
  }
  co_return response;
}

io::Future<coordinators::Outcome<ListedTransactions>> list_transactions_in(
    const Node& node, const PartitionId& home,
    const std::shared_ptr<const coordinators::TransactionFilter>& filter) {
  return ask_transactions<ListedTransactions>(
      node, home, [filter](TransactionCoordinator& coordinator, coordinators::Step& step, auto reply) {
        ListedTransactions listed;
        coordinator.for_each([&](const std::string& id, const Transaction& each) {
          if (!filter->matches(id, each, step.wall_ms)) return;
          listed.push_back({id, each.producer.id.value, std::string(name_of(each.status))});
        });
        step.answer(reply, std::move(listed));
      });
}

io::Task<ListTransactionsResponse> handle_list_transactions(
    Request& request, protocol::ListTransactionsRequest message,
    OnTransactionalId<Operation::describe> may_describe) {
  const auto filter = std::make_shared<const coordinators::TransactionFilter>(message);
  if (!filter->is_valid()) {
    co_return ListTransactionsResponse{.error_code = protocol::ErrorCode::invalid_regular_expression};
  }
  const metadata::ImagePtr image = request.image();
  std::vector<io::Future<coordinators::Outcome<ListedTransactions>>> asked;
  if (const metadata::Topic* topic = image->find_topic(metadata::kTransactionsTopic)) {
    for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index) {
      if (topic->find_partition(index)->leader != request.config().node_id) continue;
      asked.push_back(list_transactions_in(request.node(), {topic->id, index}, filter));
    }
  }
  ListTransactionsResponse response;
  for (const auto& pending : asked) {
    auto listed = co_await pending;
    // A list with a partition left out would hide open transactions. Clients retry this code.
    if (!listed)
      co_return ListTransactionsResponse{.error_code = protocol::ErrorCode::coordinator_load_in_progress};
    std::erase_if(*listed, [&](const auto& each) { return !may_describe.quietly(each.transactional_id); });
    std::ranges::move(*listed, std::back_inserter(response.transaction_states));
  }
  for (std::string& name : message.state_filters) {
    if (!coordinators::is_status_name(name)) response.unknown_state_filters.push_back(std::move(name));
  }
  co_return response;
}

}  // namespace

std::vector<Api> transactions_admin_apis() {
  return {serve<protocol::DescribeProducersRequest, handle_describe_producers>(),
          serve<protocol::DescribeTransactionsRequest, handle_describe_transactions>(),
          serve<protocol::ListTransactionsRequest, handle_list_transactions>()};
}

}  // namespace millrace::broker
