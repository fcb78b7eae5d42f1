#include "config/value.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include <fmt/format.h>

#include "config/text.h"

namespace millrace::config {
namespace {

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || stop != text.end()) return std::nullopt;
  return number;
}

std::optional<Value> parse_choice(const std::vector<std::string_view>& choices, std::string_view text) {
  const std::string wanted = lowercase(text);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (lowercase(choices[i]) == wanted) return Value{std::string(choices[i]), static_cast<int64_t>(i)};
  }
  return std::nullopt;
}

std::optional<Value> parse_text(const Domain& domain, std::string_view text) {
  if (!domain.choices.empty()) return parse_choice(domain.choices, text);
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; })) return std::nullopt;
  if (domain.accepts_item != nullptr && !domain.accepts_item(text)) return std::nullopt;
  return Value{std::string(text)};
}

std::optional<Value> parse_list(const Domain& domain, std::string_view text) {
  Value list;
  for (const std::string_view item : split_list(text)) {
    const auto value = parse_text(domain, item);
    if (!value) return std::nullopt;
    if (!domain.choices.empty()) {
      const int64_t bit = int64_t{1} << value->number;
      if ((list.number & bit) != 0) continue;
      list.number |= bit;
    }
    if (!list.text.empty()) list.text += ',';
    list.text += value->text;
  }
  return list;
}

std::optional<Value> parse_whole(const Domain& domain, std::string_view text) {
  const auto number = parse_integer(text);
  if (!number || *number < domain.min || *number > domain.max) return std::nullopt;
  if (domain.excludes_zero && *number == 0) return std::nullopt;
  return Value{fmt::to_string(*number), *number};
}

std::optional<Value> parse_real(const Domain& domain, std::string_view text) {
  const auto number = parse_number<double>(text);
  const double max =
      domain.max == INT64_MAX ? std::numeric_limits<double>::max() : static_cast<double>(domain.max);
  const bool in_range = number && *number >= static_cast<double>(domain.min) && *number <= max;
  if (!in_range) return std::nullopt;
  return Value{.text = std::string(text), .real = *number};
}

std::string allowed_integers(const Domain& domain) {
  const int64_t min = domain.excludes_zero ? 1 : domain.min;
  const std::string range = domain.max == INT64_MAX
                                ? fmt::format("an integer from {} to 2^63-1", min)
                                : fmt::format("an integer from {} to {}", min, domain.max);
  return domain.excludes_zero ? fmt::format("{} or {}", domain.min, range) : range;
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view text) { return parse_number<int64_t>(text); }

std::optional<Value> parse_value(const Domain& domain, std::string_view text) {
  // A secret is never sent, and a list of certificates may be long.
  if (text.size() > kLongestValue && domain.type != Type::password) return std::nullopt;
  text = trim(text);
  switch (domain.type) {
    case Type::password:
      if (domain.accepts_item != nullptr && !domain.accepts_item(text)) return std::nullopt;
      return Value{std::string(text)};
    case Type::boolean:
      return parse_choice({"false", "true"}, text);
    case Type::string:
      return parse_text(domain, text);
    case Type::list:
      return parse_list(domain, text);
    case Type::real:
      return parse_real(domain, text);
    default:
      return parse_whole(domain, text);
  }
}

std::string allowed_values(const Domain& domain) {
  switch (domain.type) {
    case Type::boolean:
      return "true or false";
    case Type::string:
    case Type::password:
    case Type::list:
      if (domain.choices.empty()) return std::string(domain.shape);
      return fmt::format("{} of {}", domain.type == Type::list ? "a list" : "one",
                         fmt::join(domain.choices, ", "));
    case Type::real:
      if (domain.max == INT64_MAX) return fmt::format("a number of at least {}", domain.min);
      return fmt::format("a number from {} to {}", domain.min, domain.max);
    default:
      return allowed_integers(domain);
  }
}

}  // namespace millrace::config
