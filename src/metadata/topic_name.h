#pragma once

#include <cstddef>
#include <string_view>

#include "base/result.h"

namespace millrace::metadata {

inline constexpr size_t kMaxTopicNameLength = 249;

// Errc::invalid_topic unless Kafka allows the name. One that passes is safe as part of a file name.
Result<> check_topic_name(std::string_view name);

}  // namespace millrace::metadata
