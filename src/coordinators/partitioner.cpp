#include "coordinators/partitioner.h"

#include <array>
#include <bit>
#include <cstdlib>

namespace millrace::coordinators {
namespace {

constexpr uint32_t kReplacement = 0xFFFD;

// Removes the first character from `text`, which is not empty.
uint32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  const int length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length > 4) return kReplacement;

  uint32_t point = lead & (0x7FU >> length);
  for (int taken = 1; taken < length; ++taken) {
    if (text.empty() || (text.front() & 0xC0) != 0x80) return kReplacement;
    point = point << 6 | (text.front() & 0x3FU);
    text.remove_prefix(1);
  }
  constexpr std::array<uint32_t, 3> kLeast{0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point < kLeast[length - 2] || point > 0x10FFFF || surrogate ? kReplacement : point;
}

}  // namespace

int32_t java_hash(std::string_view text) {
  uint32_t hash = 0;
  while (!text.empty()) {
    uint32_t unit = take_code_point(text);
    if (unit > 0xFFFF) {
      hash = hash * 31 + 0xD800 + ((unit - 0x10000) >> 10);
      unit = 0xDC00 + (unit & 0x3FF);
    }
    hash = hash * 31 + unit;
  }
  return static_cast<int32_t>(hash);
}

int32_t partition_for(std::string_view key, int32_t partition_count) {
  const int32_t hash = java_hash(key);
  return (hash == INT32_MIN ? 0 : std::abs(hash)) % partition_count;
}

}  // namespace millrace::coordinators
