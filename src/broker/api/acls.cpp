#include "broker/api/request.h"
#include "protocol/describe_acls.h"

namespace millrace::broker {
namespace {

// As Kafka without an authorizer. MirrorMaker copies ACLs, and tolerates no other failure.
io::Task<protocol::DescribeAclsResponse> handle_describe_acls(Request&, protocol::DescribeAclsRequest) {
  co_return protocol::DescribeAclsResponse{.error_code = protocol::ErrorCode::security_disabled,
                                           .error_message = "Millrace has no authorizer."};
}

}  // namespace

std::vector<Api> acls_apis() { return {serve<protocol::DescribeAclsRequest, handle_describe_acls>()}; }

}  // namespace millrace::broker
