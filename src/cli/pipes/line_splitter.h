#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::cli {

// Cuts a stream into lines, however it arrives, and holds at most one line and one piece.
class LineSplitter {
 public:
  struct Rules {
    std::string delimiter = "\n";
    size_t longest = 0;
    // Unless this is set, a byte order mark, a carriage return before a newline and empty lines are left out.
    bool exact = false;
  };

  explicit LineSplitter(Rules rules) : rules_(std::move(rules)) {}

  void feed(std::string_view piece);
  // What is left counts as a line.
  void end() { ended_ = true; }

  // The line lasts until the next feed(). Nothing if more must come first. Fails with batch_too_large for
  // one that is too long.
  Result<std::optional<std::string_view>> next();

  // Of the line that next() gave or refused, from 1.
  int64_t number() const { return number_; }
  int64_t empty_lines() const { return empty_lines_; }

 private:
  std::optional<std::string_view> cut();

  const Rules rules_;
  std::string held_;
  size_t start_ = 0;     // Of the next line.
  size_t searched_ = 0;  // No delimiter begins between `start_` and here.
  bool ended_ = false;
  int64_t number_ = 0;
  int64_t empty_lines_ = 0;
};

}  // namespace millrace::cli
