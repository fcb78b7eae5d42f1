#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "metadata/shared_tree.h"
#include "security/acl.h"
#include "security/quota.h"
#include "security/scram.h"

namespace millrace::metadata {

constexpr bool is_scram(config::Mechanism mechanism) {
  return mechanism == config::Mechanism::scram_sha_256 || mechanism == config::Mechanism::scram_sha_512;
}

// Of a salted password, and of each key that is made from it.
constexpr size_t key_size(config::Mechanism scram) {
  return scram == config::Mechanism::scram_sha_256 ? 32 : 64;
}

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
  struct ByPrincipal {
    std::pair<std::string_view, AclKey> operator()(const AclPtr& acl) const {
      return {acl->principal, ByResource{}(acl)};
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
  SharedTree<AclPtr, ByPrincipal> acls_by_principal;
  SharedTree<UserPtr, ByName> users;
  SharedTree<QuotaPtr, ByEntity> quotas;
  bool had_users = false;  // Ever, so that a first user who was deleted is not made again.
};

}  // namespace millrace::metadata
