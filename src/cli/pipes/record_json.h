#pragma once

#include <optional>
#include <string>
#include <vector>

#include <millrace/consumer.h>

#include "base/result.h"

// A record as a line of JSON. Bytes that are not UTF-8 go under the field's name with "_hex" after it.
namespace millrace::cli {

struct OwnedHeader {
  std::string key;
  std::optional<std::string> value;

  bool operator==(const OwnedHeader&) const = default;
};

struct JsonRecord {
  bool has_key = false;  // Even a null one.
  bool key_was_hex = false;
  std::optional<std::string> key;
  std::optional<std::string> value;
  std::vector<OwnedHeader> headers;
  std::optional<int32_t> partition;
  std::optional<int64_t> timestamp;
};

// With its newline.
void append_json_record(std::string& out, const ConsumedRecord& record);

// A key or value that is neither a string nor null stands for its own JSON text, exactly as written.
Result<JsonRecord> parse_json_record(std::string_view line);

}  // namespace millrace::cli
