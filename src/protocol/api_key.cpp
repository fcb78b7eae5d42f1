#include "protocol/api_key.h"

namespace millrace::protocol {

std::string_view name(ApiKey key) {
  switch (key) {
#define MILLRACE_CASE(name, key, text) \
  case ApiKey::name:                   \
    return text;
    MILLRACE_API_KEYS(MILLRACE_CASE)
    MILLRACE_PRIVATE_API_KEYS(MILLRACE_CASE)
#undef MILLRACE_CASE
  }
  return "Unknown";
}

}  // namespace millrace::protocol
