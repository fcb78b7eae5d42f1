#include "broker/api/needs.h"

#include <bitset>
#include <unordered_map>

#include "broker/api/request.h"
#include "metadata/authorizer.h"

namespace millrace::broker {

// What one connection has been told, for as long as the first two stay the same.
struct Verdicts {
  struct Entry {
    Needs known = 0;
    Needs allowed = 0;
    std::bitset<128> logged;  // By API key, so that a client that retries leaves one line.
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::shared_ptr<const metadata::Access> access;
  std::string principal;
  std::unordered_map<std::string, Entry, Hash, std::equal_to<>> by_name;
  size_t bytes = 0;
};

namespace {

using security::Operation;
using security::ResourceType;

constexpr size_t kMaxVerdictBytes = 16 * 1024;
constexpr size_t kBytesPerVerdict = 96;
constexpr size_t kLongestName = 255;  // That is remembered, or logged in full.

metadata::Authorizer authorizer_of(const Request& request) {
  return {*request.shard.image()->access(), request.config(), request.client.principal,
          request.client.peer.host};
}

Verdicts::Entry& remembered(const Request& request, std::string_view name) {
  std::shared_ptr<Verdicts>& verdicts = request.client.verdicts;
  const auto& access = request.shard.image()->access();
  if (verdicts && verdicts->access == access && verdicts->principal == request.client.principal) {
    if (const auto found = verdicts->by_name.find(name); found != verdicts->by_name.end())
      return found->second;
    if (verdicts->bytes >= kMaxVerdictBytes) verdicts.reset();
  } else {
    verdicts.reset();
  }
  if (!verdicts) verdicts = std::make_shared<Verdicts>(access, request.client.principal);
  verdicts->bytes += kBytesPerVerdict + name.size();
  return verdicts->by_name[std::string(name)];
}

void log_denial(const Request& request, ResourceType type, std::string_view resource, Operation operation,
                const security::Acl* rule) {
  request.node().denials.warn("denied {} on {} {:?} to {} from {}, for {}: {}", name(operation), name(type),
                              resource.substr(0, kLongestName),
                              log::printable(request.client.principal.substr(0, kLongestName)),
                              request.client.peer.to_string(), name(request.api_key),
                              rule != nullptr ? "by the ACL " + to_string(*rule) : "no ACL allows it");
}

constexpr int32_t bits_of(std::initializer_list<Operation> operations) {
  int32_t bits = 0;
  for (const Operation operation : operations) bits |= 1 << std::to_underlying(operation);
  return bits;
}

constexpr int32_t operations_of(ResourceType type) {
  using enum Operation;
  constexpr int32_t kCommon = bits_of({describe, describe_configs, alter_configs});
  if (type == ResourceType::topic) return kCommon | bits_of({read, write, create, remove, alter});
  if (type == ResourceType::group) return kCommon | bits_of({read, remove});
  if (type == ResourceType::cluster)
    return kCommon | bits_of({create, alter, cluster_action, idempotent_write});
  return bits_of({describe, write, two_phase_commit});
}

}  // namespace

// A list is filtered without the memory, from which it would push what the client uses all the time.
bool Check::decide(std::string_view name, bool logs) const {
  const Needs need = need_of(type_, operation_);
  request_->checked |= need;
  if (!logs) return authorizer_of(*request_).decide(type_, name, operation_).allowed;

  Verdicts::Entry unremembered;
  Verdicts::Entry& entry = name.size() <= kLongestName ? remembered(*request_, name) : unremembered;
  if ((entry.allowed & need) != 0) return true;
  const size_t api = static_cast<size_t>(request_->api_key) % entry.logged.size();
  if ((entry.known & need) != 0 && entry.logged[api]) return false;

  const metadata::Verdict verdict = authorizer_of(*request_).decide(type_, name, operation_);
  entry.known |= need;
  if (verdict.allowed) {
    entry.allowed |= need;
  } else {
    entry.logged[api] = true;
    log_denial(*request_, type_, name, operation_, verdict.rule);
  }
  return verdict.allowed;
}

bool Check::decide_on_some() const {
  request_->checked |= need_of(type_, operation_);
  return authorizer_of(*request_).allows_some(type_, operation_);
}

int32_t Check::operations(std::string_view name) const {
  int32_t bits = operations_of(type_);
  if (is_free()) return bits;
  const metadata::Authorizer authorizer = authorizer_of(*request_);
  for (int number = 0; bits >> number != 0; ++number) {
    if ((bits >> number & 1) != 0 && !authorizer.decide(type_, name, Operation(number)).allowed)
      bits &= ~(1 << number);
  }
  return bits;
}

}  // namespace millrace::broker
