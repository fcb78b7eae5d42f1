#include <utility>

#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "controller/controller.h"
#include "metadata/acl_search.h"
#include "protocol/create_acls.h"
#include "protocol/delete_acls.h"
#include "protocol/describe_acls.h"

namespace millrace::broker {
namespace {

using protocol::CreateAclsRequest;
using protocol::CreateAclsResponse;
using protocol::DeleteAclsRequest;
using protocol::DeleteAclsResponse;
using protocol::DescribeAclsRequest;
using protocol::DescribeAclsResponse;
using protocol::ErrorCode;
using security::Acl;
using security::Operation;
using security::PatternType;
using security::Permission;
using security::ResourceType;

// A reply, or an item of one, that says why the request is refused whole. Nothing if it is not.
template <typename Reply>
std::optional<Reply> refusal_of(const Request& request, bool allowed) {
  if (!allowed) {
    return Reply{
        .error_code = ErrorCode::cluster_authorization_failed,
        .error_message = "Listing ACLs needs Describe on the cluster, and changing them needs Alter."};
  }
  if (request.config().authorizer) return std::nullopt;
  // MirrorMaker copies ACLs, and tolerates no other failure.
  return Reply{.error_code = ErrorCode::security_disabled,
               .error_message = "The broker has no authorizer: set authorizer.class.name."};
}

security::AclFilter to_filter(auto& wanted) {
  return {.resource_type = ResourceType{wanted.resource_type_filter},
          .pattern_type = PatternType{wanted.pattern_type_filter},
          .resource = std::move(wanted.resource_name_filter),
          .principal = std::move(wanted.principal_filter),
          .host = std::move(wanted.host_filter),
          .operation = Operation{wanted.operation},
          .permission = Permission{wanted.permission_type}};
}

void list(const Acl& acl, std::vector<DescribeAclsResponse::Resource>& resources) {
  const int8_t type = std::to_underlying(acl.resource_type);
  const int8_t pattern = std::to_underlying(acl.pattern_type);
  if (resources.empty() || resources.back().resource_type != type ||
      resources.back().pattern_type != pattern || resources.back().resource_name != acl.resource) {
    resources.push_back({type, acl.resource, pattern});
  }
  resources.back().acls.push_back(
      {acl.principal, acl.host, std::to_underlying(acl.operation), std::to_underlying(acl.permission)});
}

io::Task<DescribeAclsResponse> handle_describe_acls(Request& request, DescribeAclsRequest message,
                                                    OnCluster<Operation::describe> may_describe) {
  if (auto refusal = refusal_of<DescribeAclsResponse>(request, may_describe())) co_return std::move(*refusal);
  const security::AclFilter filter = to_filter(message);
  DescribeAclsResponse response;
  note_outcome(response, metadata::check_filter(filter));
  if (response.error_code != ErrorCode::none) co_return response;
  const metadata::FoundAcls found = metadata::find_acls(*request.image()->access(), filter);
  for (const metadata::AclPtr& acl : found.acls) list(*acl, response.resources);
  co_return response;
}

io::Task<CreateAclsResponse> handle_create_acls(Request& request, CreateAclsRequest message,
                                                OnCluster<Operation::alter> may_alter) {
  CreateAclsResponse response;
  if (const auto refusal = refusal_of<CreateAclsResponse::Outcome>(request, may_alter())) {
    response.results.assign(message.creations.size(), *refusal);
    co_return response;
  }
  std::vector<Acl> acls;
  acls.reserve(message.creations.size());
  for (auto& wanted : message.creations) {
    acls.push_back({ResourceType{wanted.resource_type}, PatternType{wanted.resource_pattern_type},
                    std::move(wanted.resource_name), std::move(wanted.principal), std::move(wanted.host),
                    Operation{wanted.operation}, Permission{wanted.permission_type}});
  }
  const auto outcomes = co_await request.controller().create_acls(std::move(acls));
  for (const Result<>& outcome : outcomes) note_outcome(response.results.emplace_back(), outcome);
  co_return response;
}

io::Task<DeleteAclsResponse> handle_delete_acls(Request& request, DeleteAclsRequest message,
                                                OnCluster<Operation::alter> may_alter) {
  DeleteAclsResponse response;
  if (const auto refusal = refusal_of<DeleteAclsResponse::Outcome>(request, may_alter())) {
    response.filter_results.assign(message.filters.size(), *refusal);
    co_return response;
  }
  std::vector<security::AclFilter> filters;
  filters.reserve(message.filters.size());
  for (auto& wanted : message.filters) filters.push_back(to_filter(wanted));
  const auto outcomes = co_await request.controller().delete_acls(std::move(filters));
  for (const auto& outcome : outcomes) {
    DeleteAclsResponse::Outcome& reply = response.filter_results.emplace_back();
    note_outcome(reply, outcome);
    if (!outcome) continue;
    for (const Acl& acl : *outcome) {
      reply.matching_acls.push_back({.resource_type = std::to_underlying(acl.resource_type),
                                     .resource_name = acl.resource,
                                     .pattern_type = std::to_underlying(acl.pattern_type),
                                     .principal = acl.principal,
                                     .host = acl.host,
                                     .operation = std::to_underlying(acl.operation),
                                     .permission_type = std::to_underlying(acl.permission)});
    }
  }
  co_return response;
}

}  // namespace

std::vector<Api> acls_apis() {
  return {serve<DescribeAclsRequest, handle_describe_acls>(), serve<CreateAclsRequest, handle_create_acls>(),
          serve<DeleteAclsRequest, handle_delete_acls>()};
}

}  // namespace millrace::broker
