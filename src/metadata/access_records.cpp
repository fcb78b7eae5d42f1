#include "metadata/access_records.h"

#include <cmath>
#include <utility>

#include "metadata/access.h"

namespace millrace::metadata {
namespace {

using security::Naming;

bool is_valid(Naming naming, const std::string& name) {
  return naming == Naming::named ||
         ((naming == Naming::absent || naming == Naming::by_default) && name.empty());
}

}  // namespace

protocol::AclRecord to_stored(const AclRecord& record) {
  const security::Acl& acl = record.acl;
  return {.resource_type = std::to_underlying(acl.resource_type),
          .pattern_type = std::to_underlying(acl.pattern_type),
          .resource = acl.resource,
          .principal = acl.principal,
          .host = acl.host,
          .operation = std::to_underlying(acl.operation),
          .permission = std::to_underlying(acl.permission),
          .removed = record.removed};
}

protocol::CredentialRecord to_stored(const CredentialRecord& record) {
  protocol::CredentialRecord stored{record.user, std::to_underlying(record.mechanism)};
  if (const auto& credential = record.credential) {
    stored.credential = protocol::CredentialRecord::Credential{
        credential->salt, credential->stored_key, credential->server_key, credential->iterations};
  }
  return stored;
}

protocol::QuotaRecord to_stored(const QuotaRecord& record) {
  const auto& [entity, limits] = record.quota;
  protocol::QuotaRecord stored{std::to_underlying(entity.user_naming), entity.user,
                               std::to_underlying(entity.client_naming), entity.client_id};
  for (size_t kind = 0; kind < limits.size(); ++kind) {
    if (const auto& limit = limits[kind]) stored.limits.push_back({static_cast<int8_t>(kind), *limit});
  }
  return stored;
}

Result<Record> loaded(const protocol::AclRecord& stored) {
  security::Acl acl{.resource_type = security::ResourceType{stored.resource_type},
                    .pattern_type = security::PatternType{stored.pattern_type},
                    .resource = stored.resource,
                    .principal = stored.principal,
                    .host = stored.host,
                    .operation = security::Operation{stored.operation},
                    .permission = security::Permission{stored.permission}};
  if (!is_concrete(acl)) return fail(Errc::corrupt_file, "an ACL has a number that means nothing");
  return AclRecord{std::move(acl), stored.removed};
}

Result<Record> loaded(const protocol::CredentialRecord& stored) {
  CredentialRecord record{stored.user, config::Mechanism{stored.mechanism}};
  if (!is_scram(record.mechanism))
    return fail(Errc::corrupt_file, "a credential is for unknown mechanism {}", stored.mechanism);
  if (const auto& credential = stored.credential) {
    const size_t size = key_size(record.mechanism);
    if (credential->stored_key.size() != size || credential->server_key.size() != size ||
        credential->iterations < security::kFewestIterations ||
        credential->iterations > security::kMostIterations) {
      return fail(Errc::corrupt_file, "a credential does not fit its mechanism");
    }
    record.credential = security::ScramCredential{credential->salt, credential->stored_key,
                                                  credential->server_key, credential->iterations};
  }
  return record;
}

Result<Record> loaded(const protocol::QuotaRecord& stored) {
  security::Quota quota{
      {Naming{stored.user_naming}, stored.user, Naming{stored.client_naming}, stored.client_id}};
  if (!is_valid(quota.entity.user_naming, stored.user) ||
      !is_valid(quota.entity.client_naming, stored.client_id))
    return fail(Errc::corrupt_file, "a quota does not say whom it is for");
  for (const auto& [kind, value] : stored.limits) {
    if (kind < 0 || std::cmp_greater_equal(kind, quota.limits.size()) || !std::isfinite(value) || value <= 0)
      return fail(Errc::corrupt_file, "a quota has a limit of unknown kind, or one that is not above zero");
    quota.limits[static_cast<uint8_t>(kind)] = value;
  }
  return QuotaRecord{std::move(quota)};
}

}  // namespace millrace::metadata
