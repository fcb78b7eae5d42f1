// TxnOffsetCommit: a commit that is a transactional write to the group's partition.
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

constexpr int16_t kFirstVersionThatAdds = 5;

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

io::Task<TxnOffsetCommitResponse> handle_commit_in_transaction(Request& request,
                                                               TxnOffsetCommitRequest message) {
  const TransactionClaim claim{std::make_shared<const std::string>(std::move(message.transactional_id)),
                               {ProducerId(message.producer_id), message.producer_epoch},
                               request.version >= kFirstVersionThatAdds};
  const auto plain = std::make_shared<const OffsetCommitRequest>(as_plain_commit(std::move(message)));
  const auto refusal = [&](ErrorCode error) {
    return as_transactional(coordinators::uniform_commit_response(*plain, error));
  };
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
  co_return committed ? as_transactional(std::move(*committed))
                      : refusal(offset_commit_error(committed.error(), request.version));
}

}  // namespace

Api offsets_in_transaction_api() { return serve<TxnOffsetCommitRequest, handle_commit_in_transaction>(); }

}  // namespace millrace::broker
