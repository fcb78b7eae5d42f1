#include "controller/access.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "controller/items.h"
#include "io/ip_range.h"
#include "metadata/acl_search.h"

namespace millrace::controller {
namespace {

using metadata::Access;
using metadata::Record;
using security::Acl;
using security::Naming;

// Valid until the draft's next add().
const Access& access_of(const Draft& draft) { return *draft.image().access(); }

Result<> check_request(const Draft& draft, std::string_view kind, size_t items) {
  if (draft.image().level() < metadata::kAccessLevel) {
    return fail(Errc::invalid_request,
                "Changing {} needs metadata level {} and the cluster is at {}: upgrade every broker first.",
                kind, metadata::kAccessLevel, draft.image().level());
  }
  if (items <= kMaxAccessChangesPerRequest) return {};
  return fail(Errc::policy_violation, "One request may change {} {}; this one has {}.",
              kMaxAccessChangesPerRequest, kind, items);
}

Result<> check_size(std::string_view parts, size_t bytes) {
  if (bytes <= kMaxAccessItemBytes) return {};
  return fail(Errc::policy_violation, "{} may take {} bytes together; these take {}.", parts,
              kMaxAccessItemBytes, bytes);
}

Result<> check_room(std::string_view kind, size_t count) {
  if (count < kMaxAccessItems) return {};
  return fail(Errc::policy_violation, "The cluster has {} {}, which is the limit: delete some first.", count,
              kind);
}

Result<> add(Draft& draft, const Record& record, std::string event) {
  MILLRACE_TRY(draft.add_if_room(std::span(&record, 1)));
  draft.report(std::move(event));
  return {};
}

bool has_acl(const Draft& draft, const Acl& acl) {
  return access_of(draft).acls.find({acl.resource_type, acl.pattern_type, acl.resource, acl.principal,
                                     acl.host, acl.operation, acl.permission}) != nullptr;
}

Result<> check_acl(const Acl& acl) {
  if (!is_concrete(acl)) {
    return fail(
        Errc::invalid_request,
        "An ACL needs one resource type, pattern type, operation and permission; this has {}, {}, {} and {}.",
        name(acl.resource_type), name(acl.pattern_type), name(acl.operation), name(acl.permission));
  }
  if (acl.resource_type == security::ResourceType::cluster && acl.resource != security::kClusterResource) {
    return fail(Errc::invalid_request, "The cluster's name in an ACL is '{}', not {}.",
                security::kClusterResource, in_quotes(acl.resource));
  }
  if (acl.resource.empty())
    return fail(Errc::invalid_request, "Name the ACL's resource, or give '*' for all.");
  if (!acl.principal.contains(':')) {
    return fail(Errc::invalid_request, "Principal {} has no type: write it as User:NAME.",
                in_quotes(acl.principal));
  }
  if (acl.host.empty() || (acl.host.contains('/') && !io::IpRange::parse(acl.host))) {
    return fail(Errc::invalid_request, "Host {} is not '*', an address or a range such as 10.0.0.0/8.",
                in_quotes(acl.host));
  }
  return check_size("An ACL's resource, principal and host",
                    acl.resource.size() + acl.principal.size() + acl.host.size());
}

Result<> create_acl(Draft& draft, const Acl& acl) {
  MILLRACE_TRY(check_acl(acl));
  if (has_acl(draft, acl)) return {};
  MILLRACE_TRY(check_room("ACLs", access_of(draft).acls.size()));
  return add(draft, metadata::AclRecord{acl}, "added ACL: " + to_string(acl));
}

// The filters of one request, which share its bounds.
class AclRemoval {
 public:
  explicit AclRemoval(Draft& draft) : draft_(draft), before_(draft.image().access()) {}

  Result<std::vector<Acl>> apply(const security::AclFilter& filter) {
    MILLRACE_TRY(metadata::check_filter(filter));
    if (examined_ >= kMaxAclsExaminedPerRequest) {
      return fail(
          Errc::policy_violation,
          "The filters before this one searched {} ACLs: send it in another request, or name resources.",
          examined_);
    }
    const metadata::FoundAcls found = metadata::find_acls(*before_, filter);
    examined_ += found.examined;
    if (matched_ + found.acls.size() > kMaxAccessChangesPerRequest) return too_many(found.acls.size());
    // Counted even if they prove too large to store, so that trying is bounded too.
    matched_ += found.acls.size();

    std::vector<Acl> acls;
    std::vector<Record> records;
    for (const metadata::AclPtr& acl : found.acls) {
      acls.push_back(*acl);
      if (has_acl(draft_, *acl)) records.emplace_back(metadata::AclRecord{.acl = *acl, .removed = true});
    }
    if (!draft_.add_if_room(records)) return too_many(acls.size());
    for (const Record& record : records)
      draft_.report("removed ACL: " + to_string(std::get<metadata::AclRecord>(record).acl));
    return acls;
  }

 private:
  static std::unexpected<Error> too_many(size_t count) {
    return fail(Errc::policy_violation,
                "The filter matches {} ACLs, more than is left for this request to delete: use a narrower "
                "one, or fewer.",
                count);
  }

  Draft& draft_;
  const std::shared_ptr<const Access> before_;
  size_t examined_ = 0;
  size_t matched_ = 0;
};

Result<> check_step(const Draft& draft, const std::string& user, const UserChange::Step& step) {
  if (user.empty()) return fail(kUnacceptableCredential, "A user needs a name.");
  if (!metadata::is_scram(step.mechanism)) {
    return fail(kUnknownMechanism, "Mechanism {} is neither 1 (SCRAM-SHA-256) nor 2 (SCRAM-SHA-512).",
                std::to_underlying(step.mechanism));
  }
  const metadata::UserPtr* known = access_of(draft).users.find(user);
  if (step.removes) {
    if (known != nullptr && (*known)->credentials.contains(step.mechanism)) return {};
    return fail(kNoSuchCredential, "User {} has no {} credential.", in_quotes(user), name(step.mechanism));
  }
  if (step.iterations < security::kFewestIterations || step.iterations > security::kMostIterations) {
    return fail(kUnacceptableCredential, "A credential takes {} to {} iterations, not {}.",
                security::kFewestIterations, security::kMostIterations, step.iterations);
  }
  if (step.salt.empty() || step.salted_password.size() != metadata::key_size(step.mechanism)) {
    return fail(kUnacceptableCredential, "A {} credential needs a salt, and a salted password of {} bytes.",
                name(step.mechanism), metadata::key_size(step.mechanism));
  }
  MILLRACE_TRY(check_size("A user's name and salt", user.size() + step.salt.size()));
  return known != nullptr ? Result<>() : check_room("users", access_of(draft).users.size());
}

Record to_record(const std::string& user, const UserChange::Step& step) {
  metadata::CredentialRecord record{user, step.mechanism};
  if (!step.removes)
    record.credential =
        security::make_credential(step.mechanism, step.salted_password, step.salt, step.iterations);
  return record;
}

std::string to_event(const std::string& user, const UserChange::Step& step) {
  return fmt::format("user {}: {} the {} credential", in_quotes(user), step.removes ? "removed" : "set",
                     name(step.mechanism));
}

Result<> alter_user(Draft& draft, const UserChange& change) {
  if (change.steps.empty()) return {};
  const UserChange::Step& step = change.steps.front();
  MILLRACE_TRY(check_step(draft, change.name, step));
  if (change.steps.size() > 1) {
    return fail(kUserNamedTwice, "The request changes user {} more than once: send one for each mechanism.",
                in_quotes(change.name));
  }
  return add(draft, to_record(change.name, step), to_event(change.name, step));
}

Result<security::QuotaEntity> parse_entity(const std::vector<QuotaChange::Part>& parts) {
  if (parts.empty())
    return fail(Errc::invalid_request, "Say whom the quota is for: a user, a client id or both.");
  security::QuotaEntity entity;
  for (const auto& [type, name] : parts) {
    if (type == "ip") {
      return fail(
          Errc::invalid_request,
          "Millrace has no quotas by address; max.connections.per.ip limits an address's connections.");
    }
    if (type != "user" && type != "client-id")
      return fail(Errc::invalid_request, "A quota is for a 'user' or a 'client-id', not for {}.",
                  in_quotes(type));
    Naming& naming = type == "user" ? entity.user_naming : entity.client_naming;
    if (naming != Naming::absent)
      return fail(Errc::invalid_request, "The entity has more than one {}.", type);
    if (name == "")
      return fail(Errc::invalid_request, "The {} is empty: name one, or send null for the default.", type);
    naming = name ? Naming::named : Naming::by_default;
    (type == "user" ? entity.user : entity.client_id) = name.value_or("");
  }
  MILLRACE_TRY(check_size("A quota's user and client id", entity.user.size() + entity.client_id.size()));
  return entity;
}

Result<> apply_step(security::Quota& quota, const QuotaChange::Step& step) {
  constexpr double kLargest = 0x1p63;
  const auto kind =
      static_cast<size_t>(std::ranges::find(security::kQuotaKeys, step.key) - security::kQuotaKeys.begin());
  if (kind == quota.limits.size()) {
    if (!step.value) return {};
    return fail(Errc::invalid_request, "Millrace enforces no quota {}, only {}.", in_quotes(step.key),
                fmt::join(security::kQuotaKeys, ", "));
  }
  if (const std::optional<double>& value = step.value) {
    const bool counts_bytes = static_cast<security::QuotaKind>(kind) != security::QuotaKind::request_time;
    if (!std::isfinite(*value) || *value <= 0 ||
        (counts_bytes && (*value != std::floor(*value) || *value > kLargest))) {
      return fail(Errc::invalid_request, "{} must be a {} above zero, not {}.", step.key,
                  counts_bytes ? "whole number of 64 bits" : "number", *value);
    }
  }
  quota.limits[kind] = step.value;
  return {};
}

std::string to_event(const security::Quota& quota) {
  std::string event = "quota of";
  const auto describe = [&](std::string_view type, Naming naming, std::string_view name) {
    if (naming == Naming::named) event += fmt::format(" {} {}", type, in_quotes(name));
    if (naming == Naming::by_default) event += fmt::format(" any {}", type);
  };
  describe("user", quota.entity.user_naming, quota.entity.user);
  describe("client-id", quota.entity.client_naming, quota.entity.client_id);
  event += ':';
  for (size_t kind = 0; kind < quota.limits.size(); ++kind) {
    if (const auto& limit = quota.limits[kind])
      event += fmt::format(" {}={}", security::kQuotaKeys[kind], *limit);
  }
  return event.ends_with(':') ? event + " removed" : event;
}

Result<> alter_quota(Draft& draft, const QuotaChange& change) {
  MILLRACE_TRY_VALUE(entity, parse_entity(change.entity));
  const metadata::QuotaPtr* known =
      access_of(draft).quotas.find({entity.user_naming, entity.user, entity.client_naming, entity.client_id});
  const security::Quota current = known != nullptr ? **known : security::Quota{entity};
  security::Quota next = current;
  std::set<std::string_view> seen;
  for (const QuotaChange::Step& step : change.steps) {
    if (!seen.insert(step.key).second)
      return fail(Errc::invalid_request, "The request changes {} more than once.", in_quotes(step.key));
    MILLRACE_TRY(apply_step(next, step));
  }
  if (next == current) return {};
  if (known == nullptr) MILLRACE_TRY(check_room("quotas", access_of(draft).quotas.size()));
  return add(draft, metadata::QuotaRecord{next}, to_event(next));
}

template <typename Item, typename Decide, typename Outcome = std::invoke_result_t<Decide, const Item&>>
std::vector<Outcome> decide_in_order(const Draft& draft, std::string_view kind,
                                     const std::vector<Item>& items, Decide decide) {
  if (const Result<> taken = check_request(draft, kind, items.size()); !taken)
    return refuse_all<typename Outcome::value_type>(items.size(), taken.error());
  std::vector<Outcome> outcomes;
  outcomes.reserve(items.size());
  for (const Item& item : items) outcomes.push_back(decide(item));
  return outcomes;
}

}  // namespace

Outcomes<> create_acls(Draft& draft, const std::vector<Acl>& acls) {
  return decide_in_order(draft, "ACLs", acls, [&](const Acl& acl) { return create_acl(draft, acl); });
}

Outcomes<std::vector<Acl>> delete_acls(Draft& draft, const std::vector<security::AclFilter>& filters) {
  AclRemoval removal(draft);
  return decide_in_order(draft, "ACLs", filters,
                         [&](const security::AclFilter& filter) { return removal.apply(filter); });
}

Outcomes<> alter_users(Draft& draft, const std::vector<UserChange>& changes) {
  return decide_in_order(draft, "users", changes,
                         [&](const UserChange& change) { return alter_user(draft, change); });
}

void create_first_users(Draft& draft, const config::BrokerConfig& config, io::Random& random) {
  if (draft.image().level() < metadata::kAccessLevel || access_of(draft).had_users) return;
  for (const auto& [mechanism, user, password] : config.initial_users) {
    UserChange::Step step{.mechanism = mechanism, .iterations = security::kFewestIterations};
    append_big_endian(step.salt, random.next());
    append_big_endian(step.salt, random.next());
    step.salted_password = security::salt_password(mechanism, password, step.salt, step.iterations);
    if (const Result<> valid = check_step(draft, user, step); !valid) {
      draft.warn("sasl.initial.users", {valid.error().message});
      continue;
    }
    // Even into a full draft: one that was left for the next would never be made.
    draft.add(to_record(user, step));
    draft.report(to_event(user, step) + " from sasl.initial.users");
  }
}

Outcomes<> alter_quotas(Draft& draft, const std::vector<QuotaChange>& changes) {
  if (const Result<> taken = check_request(draft, "quotas", changes.size()); !taken)
    return refuse_all<void>(changes.size(), taken.error());
  return decide_each<void>(
      changes, [](const QuotaChange& change) { return std::set(change.entity.begin(), change.entity.end()); },
      [&](const QuotaChange& change) { return alter_quota(draft, change); });
}

}  // namespace millrace::controller
