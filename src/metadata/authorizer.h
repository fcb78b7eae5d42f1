#pragma once

#include <optional>
#include <string_view>

#include "config/broker_config.h"
#include "io/ip_range.h"
#include "metadata/access.h"

namespace millrace::metadata {

struct Verdict {
  bool allowed = false;
  const security::Acl* rule = nullptr;  // The one that decided, if any did.
};

// Decides what one client may do, as Kafka's StandardAuthorizer does. It keeps references to its arguments.
// A decision reads only the ACLs that name both the resource and the client's principal, or a wildcard.
class Authorizer {
 public:
  Authorizer(const Access& access, const config::BrokerConfig& config, std::string_view principal,
             std::string_view host);

  Verdict decide(security::ResourceType type, std::string_view name, security::Operation operation) const;
  // Whether a resource of this type could be named for which it is allowed.
  bool allows_some(security::ResourceType type, security::Operation operation) const;

 private:
  struct Findings;

  // Each reads the ACLs of the patterns that its name says into `findings`.
  void read_pattern(Findings& findings, security::PatternType pattern, std::string_view resource) const;
  void read_prefixes_of(Findings& findings, std::string_view name) const;

  bool applies(const security::Acl& acl, security::Operation operation) const;

  const Access& access_;
  const bool open_without_acls_;
  const bool is_super_user_;
  const std::string_view principal_;
  const std::string_view host_;
  const std::optional<io::IpRange> address_;
};

}  // namespace millrace::metadata
