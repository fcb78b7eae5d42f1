#include "cli/kit/units.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

#include <fmt/format.h>

#include "cli/kit/command.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::cli::kit {
namespace {

struct Unit {
  int64_t worth;
  std::array<std::string_view, 5> names;  // The first is the one that is printed.
};

constexpr int64_t kSecond = 1000;
constexpr int64_t kMinute = 60 * kSecond;
constexpr int64_t kHour = 60 * kMinute;
constexpr int64_t kDay = 24 * kHour;

// Largest first. Weeks are read but never printed.
constexpr Unit kDurationUnits[] = {{7 * kDay, {"w", "week", "weeks"}},
                                   {kDay, {"d", "day", "days"}},
                                   {kHour, {"h", "hr", "hour", "hours"}},
                                   {kMinute, {"m", "min", "mins", "minute", "minutes"}},
                                   {kSecond, {"s", "sec", "secs", "second", "seconds"}},
                                   {1, {"ms"}}};
constexpr auto kPrintedDurationUnits = std::span(kDurationUnits).subspan<1>();
constexpr Unit kSizeUnits[] = {{int64_t{1} << 40, {"TiB", "Ti", "T"}},
                               {1'000'000'000'000, {"TB"}},
                               {1 << 30, {"GiB", "Gi", "G"}},
                               {1'000'000'000, {"GB"}},
                               {1 << 20, {"MiB", "Mi", "M"}},
                               {1'000'000, {"MB"}},
                               {1 << 10, {"KiB", "Ki", "K"}},
                               {1'000, {"KB"}},
                               {1, {"B", "byte", "bytes"}}};

constexpr std::string_view kDigits = "0123456789";

// Takes the characters of `set` from the front of `text`.
std::string_view take_all(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text.remove_prefix(taken.size());
  return taken;
}

bool take_one(std::string_view& text, std::string_view set) {
  if (text.empty() || !set.contains(text.front())) return false;
  text.remove_prefix(1);
  return true;
}

const Unit* find_unit(std::span<const Unit> units, std::string_view word) {
  for (const Unit& unit : units) {
    for (const std::string_view name : unit.names) {
      if (!name.empty() && config::lowercase(name) == config::lowercase(word)) return &unit;
    }
  }
  return nullptr;
}

// Takes a number and its unit, such as "1.5 h", from the front of `text`.
std::optional<int64_t> take_amount(std::string_view& text, std::span<const Unit> units) {
  const std::optional<int64_t> whole = config::parse_integer(take_all(text, kDigits));
  const std::string_view fraction = take_one(text, ".") ? take_all(text, kDigits) : "0";
  take_all(text, " ");
  const std::string_view word = text.substr(0, text.find_first_of(" 0123456789"));
  text.remove_prefix(word.size());
  take_all(text, " ");
  const Unit* unit = find_unit(units, word);
  if (!whole || fraction.empty() || unit == nullptr || *whole >= INT64_MAX / unit->worth) return std::nullopt;

  int64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit)
    part = (part + (*digit - '0') * unit->worth) / 10;
  return *whole * unit->worth + part;
}

std::optional<int64_t> whole_number(std::string_view text) {
  return text.find_first_not_of(kDigits) == std::string_view::npos ? config::parse_integer(text)
                                                                   : std::nullopt;
}

std::optional<int64_t> duration_with_units(std::string_view text) {
  // It may mean months.
  if (text.ends_with('M')) return std::nullopt;
  int64_t total = 0;
  do {
    const std::optional<int64_t> amount = take_amount(text, kDurationUnits);
    if (!amount || *amount > INT64_MAX - total) return std::nullopt;
    total += *amount;
  } while (!text.empty());
  return total;
}

// Reads ISO 8601. After the first mistake every field is zero, and the result is nothing.
class DateReader {
 public:
  explicit DateReader(std::string_view text) : rest_(text) {}

  std::optional<int64_t> read() {
    int64_t millis = date();
    if (take_one(rest_, "Tt ")) {
      millis += time_of_day();
      millis -= zone();
    }
    return sound_ && rest_.empty() ? std::optional(millis) : std::nullopt;
  }

 private:
  int64_t date() {
    const std::chrono::year year(field("", 4, 9999));
    const std::chrono::month month(field("-", 2, 12));
    const std::chrono::year_month_day day(year, month, std::chrono::day(field("-", 2, 31)));
    sound_ = sound_ && day.ok();
    return sound_ ? std::chrono::sys_days(day).time_since_epoch().count() * kDay : 0;
  }

  int64_t time_of_day() {
    int64_t millis = field("", 2, 23) * kHour;
    millis += field(":", 2, 59) * kMinute;
    if (!rest_.starts_with(':')) return millis;
    millis += field(":", 2, 59) * kSecond;
    if (!take_one(rest_, ".,")) return millis;
    return millis + whole_number(fmt::format("{:0<3.3}", take_all(rest_, kDigits))).value_or(0);
  }

  int64_t zone() {
    take_all(rest_, " ");
    const int64_t sign = rest_.starts_with('-') ? -1 : 1;
    if (take_one(rest_, "Zz") || !take_one(rest_, "+-")) return 0;
    const int64_t hours = field("", 2, 23) * kHour;
    if (rest_.empty()) return sign * hours;
    take_one(rest_, ":");
    return sign * (hours + field("", 2, 59) * kMinute);
  }

  int field(std::string_view separator, size_t digits, int most) {
    sound_ = sound_ && (separator.empty() || take_one(rest_, separator)) && rest_.size() >= digits;
    const int64_t value = sound_ ? whole_number(rest_.substr(0, digits)).value_or(INT32_MAX) : 0;
    sound_ = sound_ && value <= most;
    if (!sound_) return 0;
    rest_.remove_prefix(digits);
    return static_cast<int>(value);
  }

  std::string_view rest_;
  bool sound_ = true;
};

bool names_duration(std::string_view name) { return name.ends_with(".ms"); }

bool names_size(std::string_view name) {
  return name.ends_with(".bytes") || name.ends_with(".size") || name.ends_with(".memory");
}

}  // namespace

int64_t parse_size(std::string_view text) {
  std::string_view rest = config::trim(text);
  if (const auto bytes = whole_number(rest)) return *bytes;
  if (const auto bytes = take_amount(rest, kSizeUnits); bytes && rest.empty()) return *bytes;
  throw UsageError(config::in_quotes(text) + " is not a size such as 512, 64KiB or 1.5GB");
}

int64_t parse_duration(std::string_view text) {
  if (const auto millis = whole_number(config::trim(text))) return *millis;
  if (const auto millis = duration_with_units(config::trim(text))) return *millis;
  throw UsageError(config::in_quotes(text) + " is not a duration such as 250ms, 30s, 5m, 1.5h or 7d");
}

int64_t parse_time(std::string_view text, int64_t now) {
  std::string_view rest = config::trim(text);
  if (config::lowercase(rest) == "now") return now;
  if (const auto millis = whole_number(rest)) {
    // As milliseconds, ten digits would be early in 1970.
    if (rest.size() != 10) return *millis;
    throw UsageError(fmt::format("{0} looks like seconds since 1970; in milliseconds that is {0}000", rest));
  }
  // Negative times stand for the ends of a partition.
  if (const auto millis = DateReader(rest).read()) return std::max<int64_t>(*millis, 0);
  if (!take_one(rest, "-") && config::lowercase(rest).ends_with("ago")) rest.remove_suffix(3);
  if (const auto ago = duration_with_units(config::trim(rest))) return std::max<int64_t>(now - *ago, 0);
  throw UsageError(config::in_quotes(text) +
                   " is not a time such as 2026-03-01T12:30Z, 2h (ago) or milliseconds since 1970");
}

std::string plain_value(std::string_view name, std::string_view value) {
  if (config::parse_integer(config::trim(value))) return std::string(value);
  try {
    if (names_duration(name)) return fmt::to_string(parse_duration(value));
    if (names_size(name)) return fmt::to_string(parse_size(value));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
  return std::string(value);
}

std::string human_value(std::string_view name, std::string_view value) {
  const int64_t number = whole_number(value).value_or(0);
  if (number == 0 || !(names_duration(name) || names_size(name))) return "";
  for (const Unit& unit : names_size(name) ? std::span<const Unit>(kSizeUnits) : kPrintedDurationUnits) {
    if (unit.worth > 1 && number % unit.worth == 0)
      return fmt::format("{}{}", number / unit.worth, unit.names[0]);
  }
  return "";
}

std::string size_text(int64_t bytes) {
  for (const Unit& unit : kSizeUnits) {
    if (unit.names[0].ends_with("iB") && bytes >= unit.worth)
      return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(unit.worth),
                         unit.names[0]);
  }
  return fmt::format("{} B", bytes);
}

std::string duration_text(int64_t millis) {
  for (size_t i = 0; i + 1 < kPrintedDurationUnits.size(); ++i) {
    const Unit& large = kPrintedDurationUnits[i];
    const Unit& small = kPrintedDurationUnits[i + 1];
    if (millis < large.worth) continue;
    const std::string first = fmt::format("{}{}", millis / large.worth, large.names[0]);
    const int64_t rest = millis % large.worth / small.worth;
    return rest == 0 || small.worth == 1 ? first : fmt::format("{} {}{}", first, rest, small.names[0]);
  }
  return fmt::format("{}ms", millis);
}

std::string time_text(int64_t millis) {
  constexpr int64_t kYear10000 = 253'402'300'800'000;
  if (millis < 0 || millis >= kYear10000) return fmt::to_string(millis);
  const std::chrono::year_month_day day(std::chrono::sys_days(std::chrono::days(millis / kDay)));
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()),
                     millis % kDay / kHour, millis % kHour / kMinute, millis % kMinute / kSecond,
                     millis % kSecond);
}

int64_t now_millis() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

}  // namespace millrace::cli::kit
