#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/value.hpp>

// json.cpp holds Boost.JSON's compiled part, parser included: no other file may include <boost/json/src.hpp>.
namespace millrace::json {

using Json = boost::json::value;
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;

// On one line, and safe for a terminal: every control character is escaped. Bytes that are not UTF-8 become
// U+FFFD, so encode data that must survive.
std::string json_text(const Json& value);

// The same for one string, quotes included, without building a value. Any thread.
void append_json_string(std::string& out, std::string_view text);

bool is_utf8(std::string_view text);

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace millrace::json
