#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "http/message.h"
#include "json/json.h"

namespace millrace::http::api {

// One value among a call's arguments, which must outlive it. Reading it as what it is not gives a harmless
// value and notes a fault, so a handler reads all that it needs and then looks at Arguments::fault() once.
class Argument {
 public:
  Argument(const json::Json* value, std::string name, std::optional<Failure>& fault)
      : value_(value), name_(std::move(name)), fault_(&fault) {}

  // Or left out.
  bool is_null() const { return value_ == nullptr || value_->is_null(); }

  // By default, as much as a string of Kafka's protocol can hold.
  std::string text(size_t longest = INT16_MAX) const;
  // The same, and not empty.
  std::string name() const;
  // A JSON number, or one in decimal text.
  int64_t number(int64_t min, int64_t max) const;
  int32_t partition() const { return static_cast<int32_t>(number(0, INT32_MAX)); }
  int64_t offset() const { return number(0, INT64_MAX); }
  // From base64.
  std::optional<Bytes> bytes_or_null() const;

  // Null stands for false, and for an empty list or object.
  bool flag() const;
  std::vector<Argument> items(size_t most) const;
  std::vector<std::pair<std::string, Argument>> members(size_t most) const;
  // A list of exactly this size.
  std::vector<Argument> tuple(size_t size) const;

  // `wanted` completes "must be".
  void reject(std::string_view wanted) const;

 private:
  const json::Json* value_;
  std::string name_;
  std::optional<Failure>* fault_;
};

// A POST's body, or else the query.
class Arguments {
 public:
  explicit Arguments(const Request& request);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  Argument operator[](std::string_view name) const {
    return {values_.if_contains(name), std::string(name), fault_};
  }
  // The first that was found.
  const std::optional<Failure>& fault() const { return fault_; }

 private:
  json::JsonObject values_;
  mutable std::optional<Failure> fault_;
};

}  // namespace millrace::http::api
