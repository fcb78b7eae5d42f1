#pragma once

#include <string>
#include <vector>

#include <millrace/consumer.h>

#include "base/result.h"
#include "cli/pipes/key_type.h"

namespace millrace::cli {

// A format string in kcat's style, such as "%p %k %s\n".
class RecordFormat {
 public:
  struct Rules {
    const KeyType* key_type = nullptr;
    bool printable = false;  // Spells out the control characters of records, but not those of the format.
  };

  static Result<RecordFormat> parse(std::string_view format, Rules rules);

  // Fails for a key that is not of its type, and may then have appended part of the record.
  Result<> append(std::string& out, const ConsumedRecord& record) const;

 private:
  struct Part {
    std::string text;
    char field = 0;  // Comes after the text.
  };

  Result<> append_field(std::string& out, char field, const ConsumedRecord& record) const;
  void append_bytes(std::string& out, std::string_view bytes) const;

  Rules rules_;
  std::vector<Part> parts_;
};

}  // namespace millrace::cli
