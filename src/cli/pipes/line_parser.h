#pragma once

#include <millrace/producer.h>

#include "cli/pipes/key_type.h"
#include "cli/pipes/record_json.h"

namespace millrace::cli {

// Makes a record of each line of input.
class LineParser {
 public:
  struct Rules {
    std::string topic;
    bool json = false;
    std::optional<std::string> key;  // For lines that have none.
    std::optional<std::string> key_separator;
    const KeyType* key_type = nullptr;
    std::vector<OwnedHeader> headers;  // After the line's own.
    std::optional<int32_t> partition;  // Wins over the line's own.
    bool repartition = false;
    bool empty_is_null = false;
  };

  explicit LineParser(Rules rules) : rules_(std::move(rules)) {}
  LineParser(const LineParser&) = delete;

  // Spaces alone are a value, but not where a line must have a key or be JSON.
  bool is_blank(std::string_view line) const;
  // The record lasts as long as the line, and until the next call.
  Result<const Record*> parse(std::string_view line);

 private:
  Result<> take_text(std::string_view line);
  Result<> take_json(std::string_view line);
  void add_headers(const std::vector<OwnedHeader>& headers);

  const Rules rules_;
  Record record_{.topic = rules_.topic};
  JsonRecord json_;
  std::string encoded_key_;
};

}  // namespace millrace::cli
