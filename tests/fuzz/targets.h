#pragma once

#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace millrace::fuzz {

// A finding is a sanitizer's report or a failed MILLRACE_CHECK, in the product or in `run`.
struct Target {
  std::string_view name;
  void (*run)(ByteView input);  // Never given an empty input.
  std::vector<Bytes> (*seeds)();
};

// Each is defined in the file of its name.
Target messages_target();
Target broker_target();
Target batches_target();
Target sasl_target();
Target http_target();
Target settings_target();
Target stored_target();

// An input of several parts has this between them, which survives insertions as a length would not.
inline constexpr std::string_view kSeparator = "\xfe\xed\xfa\xce";
std::vector<ByteView> parts_of(ByteView input);
Bytes joined(uint8_t first_byte, const std::vector<Bytes>& parts);

}  // namespace millrace::fuzz
