#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "metadata/shared_tree.h"
#include "security/acl.h"
#include "security/quota.h"
#include "security/scram.h"

namespace millrace::metadata {

struct User {
  std::string name;
  std::map<config::Mechanism, security::ScramCredential> credentials;  // Never empty.
};

using AclPtr = std::shared_ptr<const security::Acl>;
using UserPtr = std::shared_ptr<const User>;
using QuotaPtr = std::shared_ptr<const security::Quota>;

// Who may log in, do what, and how fast. Images share it until one of these changes.
struct Access {
  using AclKey = std::tuple<security::ResourceType, security::PatternType, std::string_view, std::string_view,
                            std::string_view, security::Operation, security::Permission>;
  using QuotaKey = std::tuple<security::Naming, std::string_view, security::Naming, std::string_view>;

  struct ByResource {
    AclKey operator()(const AclPtr& acl) const {
      return {acl->resource_type, acl->pattern_type, acl->resource,  acl->principal,
              acl->host,          acl->operation,    acl->permission};
    }
  };
  struct ByName {
    std::string_view operator()(const UserPtr& user) const { return user->name; }
  };
  struct ByEntity {
    QuotaKey operator()(const QuotaPtr& quota) const {
      const security::QuotaEntity& entity = quota->entity;
      return {entity.user_naming, entity.user, entity.client_naming, entity.client_id};
    }
  };

  SharedTree<AclPtr, ByResource> acls;
  SharedTree<UserPtr, ByName> users;
  SharedTree<QuotaPtr, ByEntity> quotas;
};

}  // namespace millrace::metadata
