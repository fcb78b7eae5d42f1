#pragma once

#include <algorithm>
#include <string_view>
#include <type_traits>
#include <vector>

#include "config/broker_config.h"
#include "config/table.h"

// What the files that hold the table's rows write them with.
namespace millrace::config::rows {

inline constexpr const char* kNone = nullptr;
inline constexpr int64_t kMiB = 1 << 20;

inline Domain boolean() { return {.type = Type::boolean}; }
inline Domain int16(int64_t min) { return {.type = Type::int16, .min = min, .max = INT16_MAX}; }
inline Domain int32(int64_t min, int64_t max = INT32_MAX) {
  return {.type = Type::int32, .min = min, .max = max};
}
inline Domain int64(int64_t min) { return {.type = Type::int64, .min = min, .max = INT64_MAX}; }
inline Domain text() { return {.shape = "a line of text"}; }
inline Domain one_of(std::vector<std::string_view> choices) { return {.choices = std::move(choices)}; }
inline Domain list(std::string_view shape) { return {.type = Type::list, .shape = shape}; }
inline Domain secret(std::string_view shape) { return {.type = Type::password, .shape = shape}; }

inline Domain without_zero(Domain domain) {
  domain.excludes_zero = true;
  return domain;
}

// An enum's choices are listed in the order of its enumerators.
template <auto Field, typename Config>
void store(Config& config, const Value& value) {
  auto& field = config.*Field;
  using Stored = std::remove_reference_t<decltype(field)>;
  if constexpr (std::is_same_v<Stored, BrokerId>) {
    field = BrokerId(static_cast<int32_t>(value.number));
  } else if constexpr (std::is_same_v<Stored, double>) {
    field = value.real;
  } else if constexpr (std::is_scalar_v<Stored>) {
    field = static_cast<Stored>(value.number);
  } else if (!value.text.empty()) {
    field = value.text;
  }
}

inline Setting broker(const char* name, Domain domain, const char* default_value, const char* help,
                      void (*to_broker)(BrokerConfig&, const Value&) = nullptr) {
  Setting setting{.name = name, .domain = std::move(domain), .help = help, .to_broker = to_broker};
  if (default_value != nullptr) setting.default_value = default_value;
  return setting;
}

// An empty value counts as none, since templates leave these blank.
inline std::vector<Setting> blank_is_unset(std::vector<Setting> rows) {
  for (Setting& row : rows) row.blank_is_unset = true;
  return rows;
}

// Sorted by name.
inline std::vector<Setting> merged(std::initializer_list<std::vector<Setting>> parts) {
  std::vector<Setting> table;
  for (const auto& part : parts) table.insert(table.end(), part.begin(), part.end());
  std::ranges::sort(table, {}, &Setting::name);
  return table;
}

std::vector<Setting> topic_rows();
std::vector<Setting> operation_rows();
std::vector<Setting> security_rows();
std::vector<Setting> limit_rows();

}  // namespace millrace::config::rows
