#include "protocol/produce.h"

#include "broker/api/partition_lookup.h"
#include "broker/api/produce_append.h"
#include "broker/api/traffic.h"
#include "broker/batch_checker.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::ProduceRequest;
using protocol::ProduceResponse;
using replication::Acks;
using MayWrite = OnTopic<security::Operation::write>;

constexpr int16_t kFirstVersionWithZstd = 7;
constexpr int16_t kFirstVersionWithTopicIds = 13;

// One partition's part of the request, on its way through validation.
struct Item {
  PartitionId partition;
  ProduceResponse::Partition* reply;
  Result<SharedBytes> batch;
  std::optional<records::ValidationRules> for_pool;  // Set while it has yet to be validated there.
  std::optional<FirstBatches::Key> new_producer;
  size_t bytes = 0;
};

void refuse(ProduceResponse::Partition& reply, const Error& error) {
  reply.error_code = partition_error(error.code);
  reply.error_message = error.message;
  if (error.element >= 0) reply.record_errors.push_back({error.element, error.message});
}

void refuse(ProduceResponse::Partition& reply, const TransactionalAppend::Failure& failure) {
  refuse(reply, static_cast<const Error&>(failure));
  reply.error_code = failure.told;
}

Result<Item> admit(Request& request, int16_t acks, const NamedTopic& named,
                   const ProduceRequest::Partition& data) {
  MILLRACE_TRY_VALUE(partition, named.partition(data.index));
  if (acks < -1 || acks > 1) return fail(Errc::invalid_acks, "acks is {}, and must be 0, 1 or -1", acks);
  if (metadata::is_internal_topic(named.topic().name)) {
    return fail(Errc::invalid_topic, "{} is written by brokers alone", named.topic().name);
  }
  if (named.topic().is_importing()) return replication::closed_for_import(named.topic().name);
  records::ValidationRules rules = request.shard.rules_of(named.topic());
  rules.allow_zstd = request.version >= kFirstVersionWithZstd;
  SharedBytes batch = request.frame.slice(std::get<ByteView>(data.records));
  if (auto checked = request.shard.batch_checker().check_here(batch, rules, request.work))
    return Item{partition, nullptr, std::move(*checked)};
  return Item{partition, nullptr, std::move(batch), rules};
}

// One at a time, so that a request holds one of the pool's threads at most, and none once it is cancelled.
io::Task<> validate_on_pool(Request& request, std::vector<Item>& items, BatchChecker::Bill& bill) {
  for (Item& item : items) {
    if (!item.for_pool) continue;
    item.batch = co_await request.shard.batch_checker().check_on_pool(&request.client, *item.batch,
                                                                      *item.for_pool, bill);
  }
}

// Gives `response` an entry for everything asked, and returns the items that may yet be appended.
std::vector<Item> admit_all(Request& request, ProduceRequest& message, const MayWrite& may_write,
                            ProduceResponse& response) {
  std::vector<Item> items;
  response.responses.reserve(message.topic_data.size());
  for (ProduceRequest::Topic& topic : message.topic_data) {
    const NamedTopic named(*request.shard.image(), may_write, topic.name, topic.topic_id,
                           request.version >= kFirstVersionWithTopicIds);
    auto& replies =
        response.responses.emplace_back(std::move(topic.name), topic.topic_id).partition_responses;
    replies.reserve(topic.partition_data.size());
    for (const ProduceRequest::Partition& data : topic.partition_data) {
      ProduceResponse::Partition& reply = replies.emplace_back(data.index, ErrorCode::none, -1);
      const auto new_producer = request.client.first_batches.note(
          response.responses.back().name, {topic.topic_id, data.index}, std::get<ByteView>(data.records));
      if (Result<Item> item = admit(request, message.acks, named, data)) {
        item->new_producer = new_producer;
        items.emplace_back(std::move(*item)).reply = &reply;
      } else {
        refuse(reply, item.error());
      }
    }
  }
  return items;
}

void drop_invalid(std::vector<Item>& items) {
  std::erase_if(items, [](const Item& item) {
    if (!item.batch) refuse(*item.reply, item.batch.error());
    return !item.batch;
  });
}

void drop_transactional(std::vector<Item>& items) {
  std::erase_if(items, [](const Item& item) {
    if (!records::BatchView(item.batch->view()).is_transactional()) return false;
    item.reply->error_code = ErrorCode::transactional_id_authorization_failed;
    item.reply->error_message = "a transactional batch needs a request with a transactional id";
    return true;
  });
}

// A transactional id has one producer, and each further one would cost a question to its coordinator.
void drop_other_producers(std::vector<Item>& items) {
  std::optional<std::pair<ProducerId, int16_t>> first;
  std::erase_if(items, [&](const Item& item) {
    const records::BatchView batch(item.batch->view());
    if (!batch.is_transactional()) return false;
    const std::pair producer(batch.producer_id(), batch.producer_epoch());
    if (!first) first = producer;
    if (producer == *first) return false;
    item.reply->error_code = producer.first == first->first ? ErrorCode::invalid_producer_epoch
                                                            : ErrorCode::invalid_producer_id_mapping;
    item.reply->error_message = "the transactional batches of a request must have one producer id and epoch";
    return true;
  });
}

Append take_append(Item& item, const ProduceRequest& message) {
  item.bytes = item.batch->size();
  return {item.partition, std::move(*item.batch), Acks{message.acks}, io::Millis(message.timeout_ms),
          item.new_producer.has_value()};
}

// The items that are left give up their batches.
template <typename Operation>
std::vector<Operation> take_appends(const Request& request, std::vector<Item>& items,
                                    const ProduceRequest& message) {
  drop_invalid(items);
  std::vector<Operation> appends;
  appends.reserve(items.size());
  if constexpr (std::is_same_v<Operation, Append>) {
    drop_transactional(items);
    for (Item& item : items) appends.push_back(take_append(item, message));
  } else {
    drop_other_producers(items);
    const auto shared = std::make_shared<const TransactionalProduce>(
        request.node(), *message.transactional_id, request.version);
    for (Item& item : items) appends.push_back({item.partition, take_append(item, message), shared});
  }
  return appends;
}

// With acks=0, only a closed connection can tell the client to look at its metadata again.
void answer_with_silence(Request& request, const ProduceResponse& response) {
  request.silent = true;
  for (const ProduceResponse::Topic& topic : response.responses) {
    for (const ProduceResponse::Partition& reply : topic.partition_responses) {
      if (reply.error_message)
        request.close_because = "a Produce with acks=0 failed: " + *reply.error_message;
    }
  }
}

template <typename Answer>
void report(Request& request, const Item& item, const Answer& answer, ProduceResponse& response) {
  ProduceResponse::Partition& reply = *item.reply;
  if (!answer) {
    refuse(reply, answer.error());
    return hint_at_leader(request, item.partition, answer.error().code, reply, response);
  }
  if (item.new_producer) request.client.first_batches.acknowledge(*item.new_producer);
  count_produced(request, item.partition.topic, item.bytes, answer->last_offset - answer->base_offset + 1);
  reply.base_offset = answer->base_offset.value;
  reply.log_append_time_ms = answer->log_append_time;
  reply.log_start_offset = answer->log_start_offset.value;
}

template <typename Operation>
io::Task<ProduceResponse> produce_with(Request& request, ProduceRequest message, MayWrite may_write) {
  ProduceResponse response;
  std::vector<Item> items = admit_all(request, message, may_write, response);
  note_sole_owner(request, items);

  // A request that is held up holds up the next, so that one connection's batches append in order.
  const auto earlier = std::exchange(request.client.produce_turn, std::nullopt);
  std::optional<io::Promise<io::Done>> turn;
  BatchChecker::Bill bill;
  if ((earlier && !earlier->ready()) ||
      std::ranges::any_of(items, [](const Item& item) { return item.for_pool.has_value(); })) {
    request.client.produce_turn = turn.emplace().future();
    co_await validate_on_pool(request, items, bill);
    if (earlier) co_await *earlier;
  }
  std::vector<Operation> appends = take_appends<Operation>(request, items, message);
  // The commonest request needs no scattering.
  if (appends.size() == 1 && !turn && &request.node().owner_of(appends.front().partition) == &request.shard) {
    report(request, items.front(), co_await appends.front().start(request.shard.replicas()), response);
  } else {
    replication::Scatter<Operation> scattered(request.node().replicas, std::move(appends));
    if (turn) turn->set({});
    const std::vector<typename Operation::Answer> answers = co_await scattered.gather();
    for (size_t i = 0; i < items.size(); ++i) report(request, items[i], answers[i], response);
  }
  if (message.acks == 0) answer_with_silence(request, response);
  co_return response;
}

bool has_transactional_batch(const ProduceRequest& message) {
  for (const ProduceRequest::Topic& topic : message.topic_data) {
    for (const ProduceRequest::Partition& data : topic.partition_data) {
      const ByteView batch = std::get<ByteView>(data.records);
      if (batch.size() >= records::kBatchHeaderSize && records::BatchView(batch).is_transactional())
        return true;
    }
  }
  return false;
}

io::Task<ProduceResponse> deny_transaction(Request& request, ProduceRequest message) {
  ProduceResponse response;
  for (ProduceRequest::Topic& topic : message.topic_data) {
    auto& replies =
        response.responses.emplace_back(std::move(topic.name), topic.topic_id).partition_responses;
    for (const ProduceRequest::Partition& data : topic.partition_data) {
      replies.emplace_back(data.index, ErrorCode::transactional_id_authorization_failed, -1).error_message =
          "Transactional id authorization failed.";
    }
  }
  if (message.acks == 0) answer_with_silence(request, response);
  co_return response;
}

io::Task<ProduceResponse> handle_produce(Request& request, ProduceRequest message, MayWrite may_write,
                                         OnTransactionalId<security::Operation::write> may_transact) {
  if (is_metered(request)) charge_produced(request, request.frame.size());
  if (may_transact.is_enforced() && has_transactional_batch(message) &&
      !(message.transactional_id && may_transact(*message.transactional_id)))
    return deny_transaction(request, std::move(message));
  if (!message.transactional_id) return produce_with<Append>(request, std::move(message), may_write);
  return produce_with<TransactionalAppend>(request, std::move(message), may_write);
}

}  // namespace

std::vector<Api> produce_apis() {
  Api api = serve<ProduceRequest, handle_produce>();
  api.overlaps = true;
  // librdkafka before 2.11.1 compresses only if version 0 is advertised, though it never sends it.
  api.advertised_min_version = 0;
  return {api};
}

}  // namespace millrace::broker
