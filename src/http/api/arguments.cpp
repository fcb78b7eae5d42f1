#include "http/api/arguments.h"

#include <boost/json/parse.hpp>

#include "config/text.h"
#include "config/value.h"
#include "security/scram_text.h"

namespace millrace::http::api {

void Argument::reject(std::string_view wanted) const {
  if (!*fault_) *fault_ = refuse(Status::bad_request, "BAD_ARGUMENT", "{} must be {}", name_, wanted).error();
}

std::string Argument::text(size_t longest) const {
  if (!is_null() && value_->is_string() && value_->get_string().size() <= longest)
    return std::string(value_->get_string());
  reject(fmt::format("text of at most {} bytes", longest));
  return "";
}

std::string Argument::name() const {
  if (is_null() || *value_ == "") reject("given");
  return text();
}

int64_t Argument::number(int64_t min, int64_t max) const {
  std::optional<int64_t> number;
  if (!is_null() && value_->is_int64()) number = value_->get_int64();
  if (!is_null() && value_->is_string()) number = config::parse_integer(value_->get_string());
  if (number && *number >= min && *number <= max) return *number;
  reject(fmt::format("a whole number from {} to {}", min, max));
  return min;
}

std::optional<Bytes> Argument::bytes_or_null() const {
  if (is_null()) return std::nullopt;
  if (*value_ == "") return Bytes();
  auto bytes = value_->is_string() ? security::scram::from_base64(value_->get_string()) : std::nullopt;
  if (!bytes) reject("base64 with padding, or null");
  return bytes;
}

bool Argument::flag() const {
  if (!is_null() && !value_->is_bool()) reject("true or false");
  return !is_null() && value_->is_bool() && value_->get_bool();
}

std::vector<Argument> Argument::items(size_t most) const {
  std::vector<Argument> items;
  if (is_null()) return items;
  if (!value_->is_array() || value_->get_array().size() > most) {
    reject(fmt::format("a list of at most {}", most));
    return items;
  }
  for (const json::Json& item : value_->get_array())
    items.emplace_back(&item, fmt::format("{}[{}]", name_, items.size()), *fault_);
  return items;
}

std::vector<std::pair<std::string, Argument>> Argument::members(size_t most) const {
  std::vector<std::pair<std::string, Argument>> members;
  if (is_null()) return members;
  if (!value_->is_object() || value_->get_object().size() > most) {
    reject(fmt::format("an object of at most {} members", most));
    return members;
  }
  for (const auto& member : value_->get_object()) {
    if (member.key().size() > INT16_MAX) reject("an object with shorter names");
    members.emplace_back(
        member.key(),
        Argument(&member.value(), fmt::format("{}[{}]", name_, config::in_quotes(member.key())), *fault_));
  }
  return members;
}

std::vector<Argument> Argument::tuple(size_t size) const {
  if (!is_null() && value_->is_array() && value_->get_array().size() == size) return items(size);
  reject(fmt::format("a list of {}", size));
  return {size, Argument(nullptr, name_, *fault_)};
}

Arguments::Arguments(const Request& request) {
  if (request.method != "POST") {
    for (const auto& [name, value] : request.query) values_[name] = value;
    return;
  }
  boost::json::error_code error;
  json::Json body = boost::json::parse(request.body, error);
  if (body.is_object()) {
    values_ = std::move(body.get_object());
  } else {
    fault_ = refuse(Status::bad_request, "NOT_JSON", "the body must be a JSON object{}",
                    error ? ": " + error.message() : "")
                 .error();
  }
}

}  // namespace millrace::http::api
