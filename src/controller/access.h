#pragma once

#include <cstddef>
#include <vector>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/requests.h"
#include "io/random.h"

// Decisions on ACLs, SCRAM users and client quotas. All are refused below metadata::kAccessLevel.
namespace millrace::controller {

// Past any of these comes Errc::policy_violation.
inline constexpr size_t kMaxAccessItems = 100'000;   // Of each of the three kinds, in the cluster.
inline constexpr size_t kMaxAccessItemBytes = 1024;  // All the names in one of them, and a user's salt.
inline constexpr size_t kMaxAccessChangesPerRequest = 10'000;
inline constexpr size_t kMaxAclsExaminedPerRequest = 1'000'000;

// One that exists is a success.
Outcomes<> create_acls(Draft& draft, const std::vector<security::Acl>& acls);

// What each filter matched before any was applied. A filter deletes all that it matches, or nothing.
Outcomes<std::vector<security::Acl>> delete_acls(Draft& draft,
                                                 const std::vector<security::AclFilter>& filters);

// The protocol has codes for these refusals alone, which the handler gives.
inline constexpr Errc kNoSuchCredential = Errc::not_found;
inline constexpr Errc kUserNamedTwice = Errc::already_exists;
inline constexpr Errc kUnacceptableCredential = Errc::authentication_failed;
inline constexpr Errc kUnknownMechanism = Errc::unsupported;

Outcomes<> alter_users(Draft& draft, const std::vector<UserChange>& changes);

// Makes config.initial_users, if the level allows it and the cluster has never had a user.
void create_first_users(Draft& draft, const config::BrokerConfig& config, io::Random& random);

Outcomes<> alter_quotas(Draft& draft, const std::vector<QuotaChange>& changes);

}  // namespace millrace::controller
