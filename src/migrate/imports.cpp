#include "migrate/imports.h"

#include "protocol/import_batches.h"

namespace millrace::migrate {
namespace {

using protocol::SteerImportRequest;
using protocol::SteerImportResponse;

// Far fewer than a broker takes, so that the topics of one request are made within its time.
constexpr size_t kMostInRequest = 100;
constexpr int32_t kProbeTimeoutMs = 1000;

ErrorCode code_of(const SteerImportResponse& response) {
  for (const Import& import : response.topics) {
    if (client::is_retriable(import.error_code)) return import.error_code;
  }
  return response.error_code;
}

io::Task<Outcome<std::vector<Import>>> send(const Site& target, SteerImportRequest request) {
  Attempts attempts = target.attempts();
  const size_t asked = request.topics.size();
  auto response = co_await ask(target.cluster, client::AnyBroker(), std::move(request), attempts, code_of);
  if (!response && response.error().broker_code() == std::to_underlying(ErrorCode::unsupported_version))
    co_return failure(Kind::refused, "the target takes no imports: it is not Millrace, or an older one");
  if (!response) co_return target.blame(response.error());
  if (response->error_code != ErrorCode::none)
    co_return target.blame(client::refusal(response->error_code, "imports", response->error_message));
  if (asked > 0 && response->topics.size() != asked)
    co_return failure(Kind::refused, "the target's answer left out some topics");
  co_return std::move(response->topics);
}

// A leader that knows of the cut-over refuses an import, even one of nothing.
io::Task<Outcome<client::Codes>> knock(client::Channel& leader, const client::Led& led, const Pairs& pairs) {
  protocol::ImportBatchesRequest request{.timeout_ms = kProbeTimeoutMs};
  std::vector<TopicPartition> asked;
  for (const auto& [topic, partitions] : led) {
    for (const auto& [index, epoch] : partitions) {
      request.partitions.push_back({.topic_id = pairs.at(topic).target_id, .partition = index});
      asked.push_back({topic, index});
    }
  }
  const auto reply = co_await leader.call(request);
  if (!reply) co_return failure(reply.error());
  client::Codes codes;
  for (size_t index = 0; index < std::min(asked.size(), reply->body.partitions.size()); ++index) {
    const ErrorCode code = reply->body.partitions[index].error_code;
    codes[asked[index]] = code == ErrorCode::policy_violation ? ErrorCode::none
                          : code == ErrorCode::none           ? ErrorCode::leader_not_available
                                                              : code;
  }
  co_return codes;
}

}  // namespace

ClientError refusal_of(const Import& import) {
  return client::refusal(import.error_code, client::topic_subject(import.name), import.error_message);
}

io::Task<Outcome<std::vector<Import>>> steer(const Site& target, Action action, std::vector<Order> orders) {
  std::vector<Import> answers;
  for (auto next = orders.begin(); next != orders.end();) {
    SteerImportRequest request{.action = std::to_underlying(action)};
    for (; next != orders.end() && request.topics.size() < kMostInRequest; ++next)
      request.topics.push_back(std::move(*next));
    auto answered = co_await send(target, std::move(request));
    if (!answered) co_return answered;
    std::ranges::move(*answered, std::back_inserter(answers));
  }
  co_return answers;
}

io::Task<Outcome<std::map<std::string, Import>>> list_imports(const Site& target) {
  const auto listed = co_await send(target, {.action = std::to_underlying(Action::describe)});
  if (!listed) co_return failure(listed.error());
  std::map<std::string, Import> imports;
  for (const Import& import : *listed) imports[import.name] = import;
  co_return imports;
}

io::Task<Outcome<>> open_topics(const Site& target, const Pairs& pairs, int64_t highest_producer) {
  std::vector<Order> orders;
  for (const auto& [name, pair] : pairs) {
    orders.push_back({.name = name,
                      .source = pair.origin,
                      .leader_epoch = pair.leader_epoch,
                      .producer_id = highest_producer});
  }
  const auto answers = co_await steer(target, Action::cut_over, std::move(orders));
  if (!answers) co_return failure(answers.error());
  for (const Import& answer : *answers) {
    if (answer.error_code != ErrorCode::none) co_return target.blame(refusal_of(answer));
  }
  const std::vector<TopicPartition> partitions = partitions_of(pairs);
  Attempts attempts = target.attempts();
  const Outcome<> served = co_await client::ask_leaders(
      target.cluster, {partitions.begin(), partitions.end()}, attempts,
      [&](client::Channel& leader, const client::Led& led) { return knock(leader, led, pairs); });
  if (served) co_return served;
  co_return failure(served.error().kind(), "the topics are open, but not all are served yet: {}",
                    served.error().what());
}

}  // namespace millrace::migrate
