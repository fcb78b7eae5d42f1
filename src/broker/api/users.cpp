#include <map>
#include <utility>

#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "controller/access.h"
#include "controller/controller.h"
#include "metadata/access.h"
#include "protocol/alter_user_scram_credentials.h"
#include "protocol/describe_user_scram_credentials.h"

// A user whom a request names more than once is answered once.
namespace millrace::broker {
namespace {

using AlterRequest = protocol::AlterUserScramCredentialsRequest;
using AlterResponse = protocol::AlterUserScramCredentialsResponse;
using DescribeRequest = protocol::DescribeUserScramCredentialsRequest;
using DescribeResponse = protocol::DescribeUserScramCredentialsResponse;
using protocol::ErrorCode;
using security::Operation;

DescribeResponse::Outcome describe(const metadata::User& user) {
  DescribeResponse::Outcome reply{user.name};
  for (const auto& [mechanism, credential] : user.credentials)
    reply.credential_infos.push_back({std::to_underlying(mechanism), credential.iterations});
  return reply;
}

DescribeResponse::Outcome describe(const metadata::Access& access, const std::string& name, size_t mentions) {
  if (mentions > 1)
    return {name, ErrorCode::duplicate_resource, "The request names this user more than once."};
  if (const metadata::UserPtr* user = access.users.find(name)) return describe(**user);
  return {name, ErrorCode::resource_not_found, "This user has no SCRAM credential."};
}

io::Task<DescribeResponse> handle_describe_users(Request& request, DescribeRequest message,
                                                 OnCluster<Operation::describe> may_describe) {
  auto users = std::move(message.users).value_or(std::vector<DescribeRequest::User>());
  DescribeResponse response;
  if (!may_describe()) {
    response.error_code = ErrorCode::cluster_authorization_failed;
    response.error_message = "Listing users needs Describe on the cluster.";
    response.results.assign(users.size(), {.error_code = response.error_code});
    co_return response;
  }
  std::map<std::string, size_t> mentions;
  for (auto& user : users) ++mentions[std::move(user.name)];
  const metadata::Access& access = *request.shard.image()->access();
  for (const auto& [name, count] : mentions) response.results.push_back(describe(access, name, count));
  if (mentions.empty()) {
    for (const metadata::UserPtr& user : access.users) response.results.push_back(describe(*user));
  }
  co_return response;
}

std::vector<controller::UserChange> to_changes(AlterRequest message) {
  std::map<std::string, std::vector<controller::UserChange::Step>> steps;
  for (auto& [name, mechanism] : message.deletions)
    steps[std::move(name)].push_back({.mechanism = config::Mechanism{mechanism}, .removes = true});
  for (auto& wanted : message.upsertions) {
    steps[std::move(wanted.name)].push_back({.mechanism = config::Mechanism{wanted.mechanism},
                                             .iterations = wanted.iterations,
                                             .salt = std::move(wanted.salt),
                                             .salted_password = std::move(wanted.salted_password)});
  }
  std::vector<controller::UserChange> changes;
  changes.reserve(steps.size());
  for (auto& [name, own] : steps) changes.push_back({name, std::move(own)});
  return changes;
}

ErrorCode code_of(Errc cause) {
  switch (cause) {
    case controller::kNoSuchCredential:
      return ErrorCode::resource_not_found;
    case controller::kUserNamedTwice:
      return ErrorCode::duplicate_resource;
    case controller::kUnacceptableCredential:
      return ErrorCode::unacceptable_credential;
    case controller::kUnknownMechanism:
      return ErrorCode::unsupported_sasl_mechanism;
    default:
      return protocol::to_error_code(cause);
  }
}

io::Task<AlterResponse> handle_alter_users(Request& request, AlterRequest message,
                                           OnCluster<Operation::alter> may_alter) {
  std::vector<controller::UserChange> changes = to_changes(std::move(message));
  AlterResponse response;
  for (const controller::UserChange& change : changes) response.results.push_back({change.name});
  const Result<> denied = fail(Errc::unauthorized, "Changing users needs Alter on the cluster.");
  if (!may_alter()) {
    for (AlterResponse::Outcome& reply : response.results) note_outcome(reply, denied);
    co_return response;
  }
  const auto outcomes = co_await request.controller().alter_users(std::move(changes));
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i]) continue;
    response.results[i].error_code = code_of(outcomes[i].error().code);
    response.results[i].error_message = outcomes[i].error().message;
  }
  co_return response;
}

}  // namespace

std::vector<Api> users_apis() {
  return {serve<DescribeRequest, handle_describe_users>(), serve<AlterRequest, handle_alter_users>()};
}

}  // namespace millrace::broker
