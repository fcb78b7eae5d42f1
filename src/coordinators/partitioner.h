#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::coordinators {

// Java's String.hashCode() of UTF-8 text. Bytes that are not UTF-8 count as U+FFFD.
int32_t java_hash(std::string_view text);

// The partition in which Kafka keeps the state of a group or a transactional id.
int32_t partition_for(std::string_view key, int32_t partition_count);

}  // namespace millrace::coordinators
