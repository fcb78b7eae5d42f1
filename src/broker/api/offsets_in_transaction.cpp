// TxnOffsetCommit: a commit that is a transactional write to the group's partition.
#include "broker/api/denied_topics.h"
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"
#include "broker/transactions/enlisted.h"
#include "protocol/txn_offset_commit.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;
using protocol::TxnOffsetCommitRequest;
using protocol::TxnOffsetCommitResponse;
using security::Operation;

constexpr int16_t kFirstVersionThatAdds = 5;
constexpr int16_t kFirstVersionWithTopicIds = 6;

OffsetCommitRequest as_plain_commit(TxnOffsetCommitRequest message) {
  OffsetCommitRequest commit{std::move(message.group_id), message.generation_id_or_member_epoch,
                             std::move(message.member_id), std::move(message.group_instance_id)};
  for (auto& given : message.topics) {
    auto& topic = commit.topics.emplace_back(std::move(given.name), given.topic_id);
    for (auto& [index, offset, leader_epoch, metadata] : given.partitions) {
      topic.partitions.push_back({index, offset, leader_epoch, std::move(metadata)});
    }
  }
  return commit;
}

TxnOffsetCommitResponse as_transactional(OffsetCommitResponse plain) {
  TxnOffsetCommitResponse response;
  for (auto& given : plain.topics) {
    auto& topic = response.topics.emplace_back(std::move(given.name), given.topic_id);
    for (const auto& [index, error] : given.partitions) topic.partitions.push_back({index, error});
  }
  return response;
}

io::Task<OffsetCommitResponse> commit_in_transaction(Request& request, TransactionClaim claim,
                                                     OffsetCommitRequest commit) {
  const auto plain = std::make_shared<const OffsetCommitRequest>(std::move(commit));
  const auto refusal = [&](ErrorCode error) { return coordinators::uniform_commit_response(*plain, error); };
  if (plain->group_id.empty()) co_return refusal(ErrorCode::invalid_group_id);
  if (!claim.producer.id.valid()) co_return refusal(ErrorCode::invalid_producer_id_mapping);
  if (claim.producer.epoch < 0) co_return refusal(ErrorCode::invalid_producer_epoch);

  auto committed = co_await write_in_transaction<OffsetCommitResponse>(
      request.node(), partition_of_group(request, plain->group_id), claim,
      [version = request.version, producer = claim.producer.id, plain](coordinators::StateMachine& machine,
                                                                       Step& step, auto reply) {
        step.answer(reply, static_cast<GroupCoordinator&>(machine).commit_in_transaction(step, version,
                                                                                         producer, *plain));
      });
  co_return committed ? std::move(*committed)
                      : refusal(offset_commit_error(committed.error(), request.version));
}

io::Task<TxnOffsetCommitResponse> handle_commit_in_transaction(
    Request& request, TxnOffsetCommitRequest message, OnTransactionalId<Operation::write> may_transact,
    MayReadGroup may_read_group, OnTopic<Operation::read> may_read) {
  const TransactionClaim claim{std::make_shared<const std::string>(std::move(message.transactional_id)),
                               {ProducerId(message.producer_id), message.producer_epoch},
                               request.version >= kFirstVersionThatAdds};
  OffsetCommitRequest commit = as_plain_commit(std::move(message));
  const auto refusal = [&](ErrorCode error) {
    return as_transactional(coordinators::uniform_commit_response(commit, error));
  };
  if (!may_transact(*claim.transactional_id))
    co_return refusal(ErrorCode::transactional_id_authorization_failed);
  if (!may_read_group(commit.group_id)) co_return refusal(kGroupDenied);

  const auto denied =
      take_denied(request, commit.topics, may_read, request.version >= kFirstVersionWithTopicIds);
  OffsetCommitResponse response;
  if (denied.empty() || !commit.topics.empty())
    response = co_await commit_in_transaction(request, claim, std::move(commit));
  answer_denied(denied, response.topics);
  co_return as_transactional(std::move(response));
}

}  // namespace

Api offsets_in_transaction_api() { return serve<TxnOffsetCommitRequest, handle_commit_in_transaction>(); }

}  // namespace millrace::broker
