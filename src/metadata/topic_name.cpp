#include "metadata/topic_name.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::metadata {
namespace {

bool is_legal(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '_' ||
         c == '-';
}

}  // namespace

Result<> check_topic_name(std::string_view name) {
  if (name.empty()) return fail(Errc::invalid_topic, "A topic name cannot be empty.");
  if (name == "." || name == "..") return fail(Errc::invalid_topic, "A topic cannot be named '{}'.", name);
  if (name.size() > kMaxTopicNameLength) {
    return fail(Errc::invalid_topic, "A topic name may have {} characters; this one has {}.",
                kMaxTopicNameLength, name.size());
  }
  if (!std::all_of(name.begin(), name.end(), is_legal)) {
    return fail(Errc::invalid_topic,
                "Topic name '{}' is invalid: use only ASCII letters, digits, '.', '_' and '-'.",
                log::printable(name));
  }
  return {};
}

}  // namespace millrace::metadata
