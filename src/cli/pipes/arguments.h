#pragma once

#include <millrace/admin.h>

#include "base/result.h"
#include "cli/kit/command.h"
#include "cli/pipes/key_type.h"

// What produce, consume and perf take alike.
namespace millrace::cli {

template <typename T>
T or_usage_error(Result<T> parsed) {
  if (!parsed) throw kit::UsageError(parsed.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*parsed);
}

kit::Argument add_key_type(kit::Command& command, const KeyType*& target, const std::string& help);

kit::Argument add_number(kit::Command& command, const std::string& names, std::optional<int64_t>& target,
                         int64_t least, const std::string& help);

// Throws if there is no such topic, and names the one that may have been meant.
int32_t count_partitions(Admin& admin, const std::string& topic);

// Why `partition` cannot be used, if it is not below `count`.
Result<> check_partition(const std::string& topic, int64_t partition, int32_t count);

}  // namespace millrace::cli
