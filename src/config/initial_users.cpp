#include "config/initial_users.h"

#include <algorithm>
#include <optional>

#include "config/credentials.h"
#include "config/text.h"

namespace millrace::config {
namespace {

// Takes the text before the first of `marks`, and leaves the mark.
std::string_view take_until(std::string_view& text, std::string_view marks) {
  const std::string_view taken = text.substr(0, text.find_first_of(marks));
  text.remove_prefix(taken.size());
  return taken;
}

bool take(std::string_view& text, char mark) {
  text = trim(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<std::string_view> take_value(std::string_view& text) {
  if (!take(text, '"')) return trim(take_until(text, ",]"));
  const std::string_view value = take_until(text, "\"");
  return take(text, '"') ? std::optional(value) : std::nullopt;
}

std::optional<Login> take_user(std::string_view& text) {
  const auto mechanism = parse_mechanism("", take_until(text, "="));
  if (!mechanism || *mechanism == Mechanism::plain || !take(text, '=') || !take(text, '['))
    return std::nullopt;
  Login user{*mechanism};
  do {
    const std::string_view field = trim(take_until(text, "="));
    const auto value = take(text, '=') ? take_value(text) : std::nullopt;
    std::string& target = field == "name" ? user.user : user.password;
    if (!value || (field != "name" && field != "password") || !target.empty()) return std::nullopt;
    target = *value;
  } while (take(text, ','));
  if (!take(text, ']') || user.user.empty() || user.password.empty()) return std::nullopt;
  return user;
}

}  // namespace

Result<std::vector<Login>> parse_initial_users(std::string_view text) {
  std::vector<Login> users;
  while (!trim(text).empty()) {
    auto user = take_user(text);
    if (!user) {
      return fail(Errc::invalid_config,
                  "user number {} of sasl.initial.users must be SCRAM-SHA-256=[name=...,password=...] or the "
                  "same with SCRAM-SHA-512, with no other field, and with double quotes around a value that "
                  "has , or ]",
                  users.size() + 1);
    }
    const auto is_same = [&](const Login& other) {
      return other.user == user->user && other.mechanism == user->mechanism;
    };
    if (std::ranges::any_of(users, is_same)) {
      return fail(Errc::invalid_config, "sasl.initial.users has {} twice for {}; remove one of them",
                  in_quotes(user->user), name(user->mechanism));
    }
    users.push_back(std::move(*user));
    if (!take(text, ',')) take(text, ';');
  }
  return users;
}

}  // namespace millrace::config
