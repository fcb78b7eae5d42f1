#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "controller/controller.h"
#include "controller/moves.h"
#include "protocol/plan_moves.h"
#include "protocol/unregister_broker.h"

// Balancing, draining and unregistering brokers, and changing a topic's replication factor.
namespace millrace::broker {
namespace {

using protocol::BrokerStanding;
using protocol::ErrorCode;
using protocol::MoveAction;
using protocol::MoveGoal;
using protocol::PlanMovesRequest;
using protocol::PlanMovesResponse;
using protocol::UnregisterBrokerRequest;
using protocol::UnregisterBrokerResponse;
using MayAlter = OnCluster<security::Operation::alter>;

template <typename Response>
Response denied() {
  Response response;
  note_denial(response, ErrorCode::cluster_authorization_failed);
  return response;
}

template <typename Response, typename T>
Response answer_of(const Result<T>& outcome) {
  Response response;
  note_outcome(response, outcome);
  if (!outcome && outcome.error().code == Errc::not_found)
    response.error_code = ErrorCode::broker_id_not_registered;
  return response;
}

BrokerStanding standing_of(metadata::Duty duty) {
  switch (duty) {
    case metadata::Duty::newcomer:
      return BrokerStanding::newcomer;
    case metadata::Duty::balancing:
      return BrokerStanding::balancing;
    case metadata::Duty::draining:
      return BrokerStanding::draining;
    case metadata::Duty::none:
      break;
  }
  return BrokerStanding::settled;
}

std::vector<PlanMovesResponse::Broker> brokers_in(const controller::MoveReport& report) {
  const metadata::Image& image = *report.image;
  std::map<BrokerId, PlanMovesResponse::Broker> counts;
  const auto count_after = [&](const controller::Replicas& replicas, int32_t step) {
    for (const BrokerId id : replicas) counts[id].replicas_after += step;
    if (!replicas.empty()) counts[replicas.front()].preferred_leaders_after += step;
  };
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (const metadata::Partition& partition : topic->partitions) {
      for (const BrokerId id : partition.replicas) ++counts[id].replicas;
      ++counts[partition.replicas.front()].preferred_leaders;
      count_after(controller::target_of(partition), 1);
    }
  }
  for (const controller::Move& move : report.moves) {
    count_after(move.from, -1);
    count_after(move.to, 1);
  }
  std::vector<PlanMovesResponse::Broker> brokers;
  for (const auto& [id, broker] : image.brokers()) {
    PlanMovesResponse::Broker& listed = brokers.emplace_back(counts[id]);
    listed.broker_id = id.value;
    listed.rack = broker.rack;
    listed.live = !broker.fenced;
    listed.standing = std::to_underlying(standing_of(image.duty(id)));
  }
  return brokers;
}

std::vector<PlanMovesResponse::Topic> moves_in(const controller::MoveReport& report) {
  std::vector<PlanMovesResponse::Topic> topics;
  for (const auto& [partition, from, to] : report.moves) {
    const std::string& name = report.image->find_topic(partition.topic)->name;
    if (topics.empty() || topics.back().name != name) topics.push_back({.name = name});
    topics.back().moves.push_back({partition.index, metadata::to_numbers(from), metadata::to_numbers(to)});
  }
  return topics;
}

io::Task<PlanMovesResponse> handle_plan_moves(Request& request, PlanMovesRequest message,
                                              OnCluster<security::Operation::describe> may_describe,
                                              MayAlter may_alter) {
  const auto goal = static_cast<MoveGoal>(message.goal);
  const auto action = static_cast<MoveAction>(message.action);
  const bool only_looks = action == MoveAction::show || action == MoveAction::watch;
  if (!(only_looks ? may_describe() : may_alter())) co_return denied<PlanMovesResponse>();
  if (goal < MoveGoal::balance || goal > MoveGoal::replication_factor || action < MoveAction::show ||
      action > MoveAction::watch) {
    co_return PlanMovesResponse{.error_code = ErrorCode::invalid_request,
                                .error_message = "This broker does not know that goal or action."};
  }
  const Result<controller::MoveReport> report = co_await request.controller().steer_moves(
      {goal, action, BrokerId(message.broker_id), std::move(message.topic), message.replication_factor});
  auto response = answer_of<PlanMovesResponse>(report);
  if (!report) co_return response;
  response.under_way = report->under_way;
  response.remaining = static_cast<int32_t>(report->remaining);
  response.obstacle = report->obstacle;
  response.brokers = brokers_in(*report);
  if (action == MoveAction::show) response.topics = moves_in(*report);
  co_return response;
}

io::Task<UnregisterBrokerResponse> handle_unregister_broker(Request& request, UnregisterBrokerRequest message,
                                                            MayAlter may_alter) {
  if (!may_alter()) co_return denied<UnregisterBrokerResponse>();
  co_return answer_of<UnregisterBrokerResponse>(
      co_await request.controller().unregister_broker(BrokerId(message.broker_id)));
}

}  // namespace

std::vector<Api> balancing_apis() {
  return {serve<PlanMovesRequest, handle_plan_moves>(),
          serve<UnregisterBrokerRequest, handle_unregister_broker>()};
}

}  // namespace millrace::broker
