#include "client/admin/moves.h"

#include "client/admin/answers.h"
#include "protocol/move_kinds.h"

namespace millrace::client::admin {
namespace {

std::string subject_of(const protocol::PlanMovesRequest& request) {
  const auto goal = static_cast<protocol::MoveGoal>(request.goal);
  if (goal == protocol::MoveGoal::balance) return "cannot balance the cluster";
  if (goal == protocol::MoveGoal::drain) return fmt::format("cannot drain broker {}", request.broker_id);
  return "cannot change the replicas of " + topic_subject(request.topic);
}

}  // namespace

io::Task<Outcome<protocol::PlanMovesResponse>> plan_moves(Cluster& cluster,
                                                          protocol::PlanMovesRequest request,
                                                          io::Millis pause, Attempts& attempts) {
  if (pause > io::Millis(0)) co_await io::sleep(pause);
  // The only broker that it was told of may be the one that leaves.
  if (cluster.brokers().empty()) cluster.refresh_soon();
  const std::string about = subject_of(request);
  auto response = co_await ask_for(cluster, std::move(request), about, attempts);
  if (response || response.error().broker_code() != std::to_underlying(ErrorCode::unsupported_version))
    co_return response;
  co_return failure(refusal(ErrorCode::unsupported_version, about,
                            "the brokers do not plan moves, as Apache Kafka does not; use "
                            "kafka-reassign-partitions"));
}

}  // namespace millrace::client::admin
