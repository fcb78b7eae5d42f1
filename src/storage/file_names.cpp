#include "storage/file_names.h"

#include <charconv>

namespace millrace::storage {

std::string segment_path(const std::string& folder, Offset base, std::string_view suffix) {
  return fmt::format("{}/{:020}{}", folder, base.value, suffix);
}

std::string checkpoint_path(const std::string& folder) {
  return fmt::format("{}/{}", folder, kCheckpointName);
}

std::optional<Offset> parse_segment_name(std::string_view name, std::string_view suffix) {
  constexpr size_t kDigits = 20;
  if (name.size() != kDigits + suffix.size() || !name.ends_with(suffix) || name.front() != '0') return {};
  Offset base;
  const std::string_view digits = name.substr(0, kDigits);
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), base.value);
  if (error != std::errc() || stop != digits.data() + digits.size()) return {};
  return base;
}

}  // namespace millrace::storage
