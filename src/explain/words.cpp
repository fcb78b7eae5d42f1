#include "explain/words.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "config/text.h"

namespace millrace::explain {

std::string amount(int64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3)
    digits.insert(digits.begin() + at, ',');
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string span(int64_t millis) {
  static constexpr std::pair<int64_t, std::string_view> kUnits[] = {
      {86'400'000, "day"}, {3'600'000, "hour"}, {60'000, "minute"}, {1000, "second"}};
  for (const auto& [size, unit] : kUnits) {
    // Rounding 90 minutes to hours would be a third out.
    if (millis >= 2 * size || millis == size)
      return amount(millis / size + (millis % size >= size / 2 ? 1 : 0), unit);
  }
  return fmt::format("{} ms", millis);
}

std::string volume(int64_t bytes) {
  if (bytes < 1024) return amount(bytes, "byte");
  constexpr std::string_view kPrefixes = "KMGTPE";
  double scaled = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; scaled >= 999.5; ++prefix) scaled /= 1024;
  return fmt::format("{:.3g} {}iB", scaled, kPrefixes[prefix]);
}

std::string listed(const std::vector<std::string>& items) {
  constexpr size_t kLongest = 8;
  std::string text;
  for (size_t index = 0; index < items.size(); ++index) {
    if (index == kLongest) return fmt::format("{} and {} more", text, items.size() - index);
    if (index > 0) text += index + 1 == items.size() ? " and " : ", ";
    text += items[index];
  }
  return text;
}

std::string numbered(std::string_view noun, const std::vector<int32_t>& numbers) {
  std::vector<std::string> items;
  items.reserve(numbers.size());
  for (const int32_t number : numbers) items.push_back(std::to_string(number));
  return fmt::format("{}{} {}", noun, numbers.size() == 1 ? "" : "s", listed(items));
}

std::string named(const std::vector<TopicPartition>& partitions) {
  std::vector<std::string> topics;
  for (auto next = partitions.begin(); next != partitions.end();) {
    const std::string& topic = next->topic;
    std::vector<int32_t> numbers;
    for (; next != partitions.end() && next->topic == topic; ++next) numbers.push_back(next->partition);
    topics.push_back(fmt::format("{} of {}", numbered("partition", numbers), config::in_quotes(topic)));
  }
  return listed(topics);
}

std::string capitalised(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string ended(const std::string& text) { return text.ends_with('?') ? text : text + '.'; }

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("._-:/").contains(letter);
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

}  // namespace millrace::explain
