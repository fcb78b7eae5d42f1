#include "http/api/api.h"

#include <algorithm>
#include <array>

namespace millrace::http::api {

const Call* find_call(std::string_view name) {
  static constexpr std::array kCalls{
      Call{"cluster", false, describe_cluster},
      Call{"traffic", false, describe_traffic},
      Call{"storage", false, describe_storage},
      Call{"topic", false, describe_topic},
      Call{"configs", false, describe_configs},
      Call{"offsets", false, find_offsets},
      Call{"groups", false, list_groups},
      Call{"group", false, describe_group},
      Call{"explain/topic", false, explain_topic, true},
      Call{"explain/group", false, explain_group, true},
      Call{"create-topic", true, create_topic},
      Call{"scan", true, scan, true},
      Call{"produce", true, produce},
      Call{"reset-group", true, reset_group},
  };
  const auto* found = std::ranges::find(kCalls, name, &Call::name);
  return found == kCalls.end() ? nullptr : found;
}

}  // namespace millrace::http::api
