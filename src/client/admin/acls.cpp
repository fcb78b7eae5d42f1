#include "client/admin/acls.h"

#include "client/admin/answers.h"
#include "protocol/create_acls.h"
#include "protocol/delete_acls.h"
#include "protocol/describe_acls.h"

namespace millrace::client::admin {
namespace {

using protocol::DescribeAclsResponse;
using security::Acl;
using std::to_underlying;

// Well below what either broker takes in one request.
constexpr size_t kMostInRequest = 1000;

protocol::DescribeAclsRequest all_acls() {
  return {.resource_type_filter = to_underlying(security::ResourceType::any),
          .resource_name_filter = std::nullopt,
          .pattern_type_filter = to_underlying(security::PatternType::any),
          .principal_filter = std::nullopt,
          .host_filter = std::nullopt,
          .operation = to_underlying(security::Operation::any),
          .permission_type = to_underlying(security::Permission::any)};
}

Acls acls_in(const DescribeAclsResponse& response) {
  Acls acls;
  for (const auto& resource : response.resources) {
    for (const auto& acl : resource.acls) {
      acls.insert({security::ResourceType{resource.resource_type},
                   security::PatternType{resource.pattern_type}, resource.resource_name, acl.principal,
                   acl.host, security::Operation{acl.operation}, security::Permission{acl.permission_type}});
    }
  }
  return acls;
}

// A creation, and a filter that selects one ACL, have the same fields. `list` has an outcome for each of
// `entries`.
template <typename Request, typename Entry, typename Result>
io::Task<Outcome<>> change(Cluster& cluster, const Acls& acls, std::vector<Entry> Request::* entries,
                           std::vector<Result> Request::Response::* list, Attempts& attempts) {
  const auto first_failure = [list](const typename Request::Response& response) {
    const auto failed = [](const Result& result) { return result.error_code != ErrorCode::none; };
    return std::ranges::find_if(response.*list, failed);
  };
  const auto code_of = [&](const typename Request::Response& response) {
    const auto first = first_failure(response);
    return first == (response.*list).end() ? ErrorCode::none : first->error_code;
  };
  for (auto next = acls.begin(); next != acls.end();) {
    const auto start = next;
    Request request;
    for (; next != acls.end() && (request.*entries).size() < kMostInRequest; ++next) {
      (request.*entries)
          .push_back({to_underlying(next->resource_type), next->resource, to_underlying(next->pattern_type),
                      next->principal, next->host, to_underlying(next->operation),
                      to_underlying(next->permission)});
    }
    const size_t count = (request.*entries).size();
    const auto response = co_await ask(cluster, AnyBroker(), std::move(request), attempts, code_of);
    if (!response) co_return failure(response.error());
    const std::vector<Result>& results = (*response).*list;
    if (results.size() != count) co_return failure(Kind::refused, "the broker's answer left out some ACLs");
    if (const auto first = first_failure(*response); first != results.end()) {
      const Acl& acl = *std::next(start, first - results.begin());
      co_return failure(
          refusal(first->error_code, fmt::format("the ACL \"{}\"", to_string(acl)), first->error_message));
    }
  }
  co_return Outcome<>();
}

// The change may have taken away this user's right to look.
io::Task<> await_acls(Cluster& cluster, const Acls& changed, bool present, const Attempts& attempts) {
  const auto shows = [&](const DescribeAclsResponse& response) {
    const Acls shown = acls_in(response);
    return response.error_code != ErrorCode::none ||
           std::ranges::all_of(changed, [&](const Acl& acl) { return shown.contains(acl) == present; });
  };
  co_await await_spread(cluster, all_acls(), shows, attempts);
}

}  // namespace

io::Task<Outcome<Acls>> list_acls(Cluster& cluster, Attempts& attempts) {
  const auto response = co_await ask_for(cluster, all_acls(), "the ACLs", attempts);
  if (!response) co_return failure(response.error());
  co_return acls_in(*response);
}

io::Task<Outcome<>> create_acls(Cluster& cluster, Acls acls, Attempts& attempts) {
  Outcome<> created = co_await change(cluster, acls, &protocol::CreateAclsRequest::creations,
                                      &protocol::CreateAclsResponse::results, attempts);
  if (created) co_await await_acls(cluster, acls, true, attempts);
  co_return created;
}

io::Task<Outcome<>> delete_acls(Cluster& cluster, Acls acls, Attempts& attempts) {
  Outcome<> deleted = co_await change(cluster, acls, &protocol::DeleteAclsRequest::filters,
                                      &protocol::DeleteAclsResponse::filter_results, attempts);
  if (deleted) co_await await_acls(cluster, acls, false, attempts);
  co_return deleted;
}

}  // namespace millrace::client::admin
