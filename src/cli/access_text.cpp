#include "cli/access_text.h"

#include <iomanip>
#include <sstream>

#include "base/log.h"

namespace millrace::cli {
namespace {

std::string in_quotes(const std::string& text) {
  std::ostringstream escaped;
  escaped << std::quoted(text);
  return log::printable(escaped.str());
}

std::string describe(std::string_view key, security::Naming naming, const std::string& name) {
  if (naming == security::Naming::absent) return {};
  return fmt::format(" {}={}", key, naming == security::Naming::named ? in_quotes(name) : "default");
}

}  // namespace

std::string describe_access(const metadata::Access& access) {
  std::string text;
  for (const metadata::AclPtr& acl : access.acls) {
    text += fmt::format("acl {} type={} pattern={} principal={} host={} operation={} permission={}\n",
                        in_quotes(acl->resource), name(acl->resource_type), name(acl->pattern_type),
                        in_quotes(acl->principal), in_quotes(acl->host), name(acl->operation),
                        name(acl->permission));
  }
  for (const metadata::UserPtr& user : access.users) {
    for (const auto& [mechanism, credential] : user->credentials) {
      text += fmt::format("user {} mechanism={} iterations={}\n", in_quotes(user->name), name(mechanism),
                          credential.iterations);
    }
  }
  for (const metadata::QuotaPtr& quota : access.quotas) {
    const security::QuotaEntity& entity = quota->entity;
    text += "quota" + describe("user", entity.user_naming, entity.user) +
            describe("client_id", entity.client_naming, entity.client_id);
    for (size_t kind = 0; kind < quota->limits.size(); ++kind) {
      if (const auto& limit = quota->limits[kind])
        text += fmt::format(" {}={}", security::kQuotaKeys[kind], *limit);
    }
    text += '\n';
  }
  return text;
}

}  // namespace millrace::cli
