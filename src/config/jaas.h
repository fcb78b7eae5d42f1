#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::config {

// One login module, as in `org.apache...PlainLoginModule required username="ann" password="...";`
struct JaasModule {
  std::string name;
  std::map<std::string, std::string> options;
};

// The value of sasl.jaas.config. An error never quotes it, since it holds passwords.
Result<JaasModule> parse_jaas(std::string_view text);

}  // namespace millrace::config
