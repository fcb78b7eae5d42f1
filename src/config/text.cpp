#include "config/text.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"

namespace millrace::config {
namespace {

constexpr size_t kLongestEcho = 100;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string shift_letters(std::string_view text, char from, char to) {
  std::string shifted(text);
  for (char& letter : shifted) {
    if (letter >= from && letter < from + 26) letter = static_cast<char>(letter - from + to);
  }
  return shifted;
}

// Two lines that ran together bring the second's secret into the first's value.
size_t start_of_secret(std::string_view text) {
  size_t first = std::string_view::npos;
  for (const std::string_view mark : {"password=", "jaas.config=", "initial.users=", "zookeeper.digest="}) {
    if (text.contains(mark)) first = std::min(first, text.find(mark) + mark.size());
  }
  return first;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\f\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string lowercase(std::string_view text) { return shift_letters(text, 'A', 'a'); }
std::string uppercase(std::string_view text) { return shift_letters(text, 'a', 'A'); }

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (const auto item = trim(text.substr(start, end - start)); !item.empty()) items.push_back(item);
    start = end + 1;
  }
  return items;
}

std::string in_quotes(std::string_view text) {
  if (is_pem(text)) return "PEM text";
  const size_t shown = std::min(kLongestEcho, start_of_secret(text));
  return fmt::format("'{}{}'", log::printable(text.substr(0, shown)), text.size() > shown ? "..." : "");
}

std::string_view nearest(std::string_view name, const std::vector<std::string_view>& candidates) {
  if (name.size() > kLongestEcho) return {};
  const std::string wanted = lowercase(name);
  std::string_view best;
  size_t best_distance = name.size() * 2 / 5 + 1;
  for (const std::string_view candidate : candidates) {
    if (const size_t distance = edit_distance(wanted, candidate); distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view suggestion) {
  return suggestion.empty() ? "" : fmt::format("; did you mean {}?", suggestion);
}

}  // namespace millrace::config
