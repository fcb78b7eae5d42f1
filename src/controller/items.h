#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "controller/requests.h"

// What the decisions on a request's list of items have in common.
namespace millrace::controller {

// A client's text, fit for a message.
inline std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 255;
  return fmt::format("'{}{}'", log::printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

template <typename T>
Outcomes<T> refuse_all(size_t items, const Error& error) {
  return Outcomes<T>(items, fail(error));
}

// Calls `decide` for each item, but refuses all those that share a key: no order among them is right.
template <typename T, typename Item, typename KeyOf, typename Decide>
Outcomes<T> decide_each(const std::vector<Item>& items, KeyOf key_of, Decide decide) {
  std::map<std::invoke_result_t<KeyOf, const Item&>, size_t> uses;
  for (const Item& item : items) ++uses[key_of(item)];
  Outcomes<T> outcomes;
  outcomes.reserve(items.size());
  for (const Item& item : items) {
    if (uses[key_of(item)] == 1) {
      outcomes.push_back(decide(item));
    } else {
      outcomes.push_back(fail(Errc::invalid_request, "The request names this more than once."));
    }
  }
  return outcomes;
}

inline std::unexpected<Error> unknown_topic(std::string_view name) {
  return fail(Errc::unknown_topic, "Topic {} does not exist.", in_quotes(name));
}

}  // namespace millrace::controller
