#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::security {

// ssl.principal.mapping.rules: turns a certificate's subject into a user's name. Any thread.
class PrincipalRules {
 public:
  // Errc::invalid_config names the rule and what is wrong with it.
  static Result<PrincipalRules> parse(std::string_view text);

  // Without "User:". Errc::authentication_failed if no rule matches.
  Result<std::string> user_of(std::string_view subject) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace millrace::security
